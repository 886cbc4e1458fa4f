"""Bar charts, for an SVG that is 100 units high and one unit a bar wide."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from html import escape
from itertools import count
from typing import NamedTuple

from django.utils import timezone
from django.utils.safestring import SafeString

from jobs.admin import wording
from jobs.stats import counts

MINUTE = timedelta(minutes=1)
# The title, the minutes in a bar and the number of bars.
CHARTS = (("Last hour", 1, 60), ("Last day", 30, 48))
# So that one failure shows beside a million completions.
LEAST_HEIGHT = 2


class Chart(NamedTuple):
    title: str
    unit: str
    width: int
    scale: list[int]
    times: list[str]
    completed: int
    failed: int
    bars: SafeString


def charts() -> list[Chart]:
    now = timezone.now()
    minutes = counts.throughput(now - timedelta(days=1))
    return [_chart(title, minutes, now, width * MINUTE, bars) for title, width, bars in CHARTS]


def _chart(
    title: str, minutes: Mapping[datetime, counts.Lifetime], now: datetime, width: timedelta, size: int
) -> Chart:
    start = now - timedelta(seconds=now.timestamp() % width.total_seconds()) - (size - 1) * width
    start = (start + MINUTE / 2).replace(second=0, microsecond=0)
    completed, failed = [0] * size, [0] * size
    for minute, ended in minutes.items():
        if 0 <= (index := (minute - start) // width) < size:
            completed[index] += ended.completed
            failed[index] += ended.failed
    top = round_up(max(map(sum, zip(completed, failed, strict=True))))
    times = time_labels([start + index * width for index in range(size)], "%H:%M")
    unit = "minute" if width == MINUTE else f"{width // MINUTE} minutes"
    axis, drawn = [*times[:: size // 4], "now"], bars(times, completed, failed, top)
    return Chart(title, unit, size, [top, top // 2, 0], axis, sum(completed), sum(failed), drawn)


def time_labels(moments: Sequence[datetime], format: str) -> list[str]:
    """In the zone shown. Across a clock change each names its zone, since an hour may then come twice."""
    zone = timezone.get_current_timezone()
    local = [moment.astimezone(zone) for moment in moments]
    if len({moment.utcoffset() for moment in local}) > 1:
        format += " %Z"
    return [moment.strftime(format) for moment in local]


def round_up(peak: int) -> int:
    tops = (step * 10**power for power in count() for step in (2, 3, 4, 6, 8, 10))
    return next(top for top in tops if top >= peak and top % 2 == 0)


def bars(times: Sequence[str], completed: Sequence[int], failed: Sequence[int], top: int) -> SafeString:
    """Completions stacked on failures. A page has hundreds of bars, which a template would render slowly."""
    return SafeString(
        "".join(
            f"<g><title>{escape(time)}: {good:,} completed, {bad:,} failed</title>"
            f'<path data-tone="completed" d="{column(index, height(good, top), base=height(bad, top))}"/>'
            f'<path data-tone="failed" d="{column(index, height(bad, top))}"/></g>'
            for index, (time, good, bad) in enumerate(zip(times, completed, failed, strict=True))
            if good or bad
        )
    )


def time_bars(times: Sequence[str], milliseconds: Sequence[float | None]) -> SafeString:
    top = max(filter(None, milliseconds), default=0)
    return SafeString(
        "".join(
            f'<path d="{column(index, height(mean, top))}">'
            f"<title>{escape(time)}: {wording.estimate(mean)} on average</title></path>"
            for index, (time, mean) in enumerate(zip(times, milliseconds, strict=True))
            if mean
        )
    )


def height(value: float, top: float) -> float:
    return value and max(LEAST_HEIGHT, 100 * value / top)


def column(index: int, height: float, base: float = 0) -> str:
    return f"M{index + 0.12:.2f} {100 - base:.1f}v-{height:.1f}h.76v{height:.1f}z"
