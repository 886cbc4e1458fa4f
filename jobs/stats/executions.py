"""The stored figures of executions that have ended: appended for each batch, then folded into periods."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from jobs.core.work import Ending
from jobs.db import folding, sql
from jobs.models.counts import EndedBatch, HandlerStats, Throughput
from jobs.stats import histogram
from jobs.stats.histogram import Histogram

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# For each window, the seconds that one row covers. Each divides the next.
PERIODS = {timedelta(hours=1): 120, timedelta(days=1): 3_600, timedelta(weeks=1): 21_600}
_COLUMNS = "queue, handler, {start}, succeeded, failed, run, wait"
# A queue, a handler and the start of a period.
Key = tuple[str, str, datetime]


@dataclass(slots=True)
class Figures:
    succeeded: int = 0
    failed: int = 0
    run: Histogram = field(default_factory=Histogram)
    wait: Histogram = field(default_factory=Histogram)

    def add(self, other: "Figures") -> None:
        self.succeeded += other.succeeded
        self.failed += other.failed
        self.run.add(other.run)
        self.wait.add(other.wait)

    def columns(self) -> sql.Row:
        run, wait = sql.to_json(self.run), sql.to_json(self.wait)
        return {"succeeded": self.succeeded, "failed": self.failed, "run": run, "wait": wait}


def record(endings: Sequence[Ending], now: datetime) -> None:
    lanes = defaultdict(list)
    for ending in endings:
        lanes[ending.queue, ending.handler].append(ending)
    rows = []
    for (queue, handler), alike in lanes.items():
        succeeded = sum([ending.succeeded for ending in alike])
        run = _timed([ending.run_seconds for ending in alike])
        wait = _timed([ending.wait_seconds for ending in alike])
        figures = Figures(succeeded, len(alike) - succeeded, run, wait)
        rows.append({"queue": queue, "handler": handler} | figures.columns())
    sql.insert(sql.Rows(EndedBatch, rows, {"start": now}))


def _timed(durations: Sequence[float | None]) -> Histogram:
    # Two clocks can make a short duration negative.
    return Histogram.of([seconds if seconds > 0 else 0 for seconds in durations if seconds is not None])


def read(period: int, since: datetime = EPOCH) -> Iterator[tuple[Key, Figures]]:
    """The rows of one period length, and the batches not yet folded. One statement counts each once."""
    statement = f"""
        SELECT {_columns()} FROM jobs_handlerstats WHERE period = %s AND start >= %s
        UNION ALL SELECT {_columns()} FROM {unfolded()} AND start >= %s
    """
    return _decoded(sql.run(statement, [period, since, since]))


def unfolded() -> str:
    return folding.live_rows("jobs_endedbatch")


def start_of(period: int, moment: datetime) -> datetime:
    if period == HandlerStats.LIFETIME:
        return EPOCH
    return moment - (moment - EPOCH) % timedelta(seconds=period)


def fold(now: datetime) -> None:
    """Call inside a transaction, under the lock that keeps other folds out."""
    minutes = _regrouped(_decoded(folding.take_rows("jobs_endedbatch", _columns())), 60, by_queue=True)
    if not minutes:
        return
    _add_to_stored(HandlerStats.LIFETIME, _regrouped(minutes.items(), HandlerStats.LIFETIME, by_queue=True))
    periods = minutes
    for window, period in PERIODS.items():
        periods = _regrouped(periods.items(), period)
        _add_to_stored(period, periods)
        oldest = start_of(period, now - window)
        sql.run("DELETE FROM jobs_handlerstats WHERE period = %s AND start < %s", [period, oldest])
    throughput = [
        {"minute": minute, "succeeded": figures.succeeded, "failed": figures.failed}
        for (_, _, minute), figures in minutes.items()
    ]
    sql.insert(sql.Rows(Throughput, throughput))
    folding.add_up("jobs_throughput", "minute", ("succeeded", "failed"))
    oldest = now - timedelta(hours=25)
    sql.run(f"DELETE FROM {folding.live_rows('jobs_throughput')} AND minute < %s", [oldest])


def _regrouped(
    rows: Iterable[tuple[Key, Figures]], period: int, by_queue: bool = False
) -> dict[Key, Figures]:
    groups: dict[Key, Figures] = defaultdict(Figures)
    for (queue, handler, start), figures in rows:
        groups[queue if by_queue else "", handler, start_of(period, start)].add(figures)
    return groups


def _add_to_stored(period: int, additions: dict[Key, Figures]) -> None:
    since = min(start for _, _, start in additions)
    statement = f"SELECT id, {_columns()} FROM jobs_handlerstats WHERE period = %s AND start >= %s"
    rows = sql.run(statement, [period, since])
    new, changed = dict(additions), []
    for row, (key, figures) in zip(rows, _decoded(row[1:] for row in rows), strict=True):
        if key in new:
            figures.add(new.pop(key))
            changed.append({"id": row[0]} | figures.columns())
    sql.update(HandlerStats, changed)
    added = [
        {"queue": queue, "handler": handler, "start": start} | figures.columns()
        for (queue, handler, start), figures in new.items()
    ]
    sql.insert(sql.Rows(HandlerStats, added, {"period": period}))


def _columns() -> str:
    return _COLUMNS.format(start=sql.time("start"))


def _decoded(rows: Iterable[Sequence[Any]]) -> Iterator[tuple[Key, Figures]]:
    for queue, handler, start, succeeded, failed, run, wait in rows:
        moment = datetime.fromisoformat(start) if isinstance(start, str) else start.astimezone(UTC)
        yield (
            (queue, handler, moment),
            Figures(succeeded, failed, histogram.decode(run), histogram.decode(wait)),
        )
