"""Each handler's throughput, failures, run time and wait. They outlive the jobs, in a bounded size."""

import math
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from jobs.core import values
from jobs.errors import InvalidInput
from jobs.models.counts import HandlerStats
from jobs.stats import executions
from jobs.stats.executions import Figures
from jobs.stats.histogram import Histogram

WINDOWS = ("1h", "1d", "1w")
_LENGTHS = dict(zip(WINDOWS, executions.PERIODS, strict=True))
_LENGTHS |= {"24h": _LENGTHS["1d"], "7d": _LENGTHS["1w"]}
# In seconds. Each is also a bound of the stored buckets, so the counts are exact.
PROMETHEUS_BOUNDS = (
    *(0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0),
    *(30.0, 60.0, 120.0, 300.0, 600.0, 1_800.0, 3_600.0, 10_000.0, math.inf),
)


class Percentiles(NamedTuple):
    p50: float | None = None
    p95: float | None = None
    p99: float | None = None


class Point(NamedTuple):
    start: datetime
    succeeded: int
    failed: int
    mean_run_ms: float | None


class Summary(NamedTuple):
    name: str
    succeeded: int
    failed: int
    per_minute: float
    run_ms: Percentiles
    wait_ms: Percentiles
    series: list[Point]

    @property
    def failure_rate(self) -> float:
        return self.failed / (self.succeeded + self.failed) if self.failed else 0.0


class Cumulative(NamedTuple):
    # Each upper bound in seconds, with the number of durations that are no longer.
    buckets: list[tuple[float, int]]
    count: int  # type: ignore[assignment]
    sum: float


class Timings(NamedTuple):
    queue: str
    handler: str
    run: Cumulative
    wait: Cumulative


def summary(window: str = "1h", now: datetime | None = None) -> list[Summary]:
    """The handlers that ended an execution in the window, which reaches back to the start of a period."""
    if not isinstance(window, str) or window not in _LENGTHS:
        raise InvalidInput(f"window must be one of {', '.join(WINDOWS)}, not {values.shown(window)}.")
    now = now or datetime.now(UTC)
    period = executions.PERIODS[_LENGTHS[window]]
    step = timedelta(seconds=period)
    since = executions.start_of(period, now - _LENGTHS[window])
    starts = [since + step * number for number in range((now - since) // step + 1)]
    periods: dict[str, dict[int, Figures]] = defaultdict(dict)
    for (_, handler, start), figures in executions.read(period, since):
        # The database's clock may be a little ahead of this one. Further ahead, it was wrong.
        if start <= now + step:
            stored = periods[handler].setdefault(min((start - since) // step, len(starts) - 1), figures)
            if stored is not figures:
                stored.add(figures)
    minutes = (now - since) / timedelta(minutes=1)
    return [_summary(name, periods[name], starts, minutes) for name in sorted(periods)]


def _summary(name: str, periods: dict[int, Figures], starts: list[datetime], minutes: float) -> Summary:
    total = Figures()
    series = [Point(start, 0, 0, None) for start in starts]
    for number, figures in periods.items():
        total.add(figures)
        timed = figures.run.count
        mean = round(figures.run.seconds * 1000 / timed, 3) if timed else None
        series[number] = Point(starts[number], figures.succeeded, figures.failed, mean)
    per_minute = (total.succeeded + total.failed) / minutes
    run, wait = _percentiles(total.run), _percentiles(total.wait)
    return Summary(name, total.succeeded, total.failed, per_minute, run, wait, series)


def _percentiles(durations: Histogram) -> Percentiles:
    if not durations.counts:
        return Percentiles()
    return Percentiles(*(round(seconds * 1000, 3) for seconds in durations.percentiles(50, 95, 99)))


def histograms() -> list[Timings]:
    """Of every execution that ever ended here, by queue and handler."""
    lanes: dict[tuple[str, str], Figures] = defaultdict(Figures)
    for (queue, handler, _), figures in executions.read(HandlerStats.LIFETIME):
        lanes[queue, handler].add(figures)
    return [
        Timings(*lane, _cumulative(lanes[lane].run), _cumulative(lanes[lane].wait)) for lane in sorted(lanes)
    ]


def _cumulative(durations: Histogram) -> Cumulative:
    counts = durations.counts_up_to(PROMETHEUS_BOUNDS)
    return Cumulative(list(zip(PROMETHEUS_BOUNDS, counts, strict=True)), counts[-1], durations.seconds)
