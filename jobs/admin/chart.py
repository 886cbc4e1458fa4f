"""Completions and failures over the last hour and day, as bars for an SVG that is 100 units high."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from itertools import count
from typing import Any

from django.utils import timezone

from jobs.stats import counts

MINUTE = timedelta(minutes=1)
# The title, the minutes in a bar and the number of bars.
CHARTS = (("Last hour", 1, 60), ("Last day", 30, 48))
# So that one failure shows beside a million completions.
LEAST_HEIGHT = 2


def charts() -> list[dict[str, Any]]:
    now = timezone.now()
    minutes = counts.throughput(now - timedelta(days=1))
    return [_chart(title, minutes, now, width * MINUTE, bars) for title, width, bars in CHARTS]


def _chart(
    title: str, minutes: Mapping[datetime, counts.Lifetime], now: datetime, width: timedelta, bars: int
) -> dict[str, Any]:
    start = now - timedelta(seconds=now.timestamp() % width.total_seconds()) - (bars - 1) * width
    start = (start + MINUTE / 2).replace(second=0, microsecond=0)
    completed, failed = [0] * bars, [0] * bars
    for minute, ended in minutes.items():
        if 0 <= (index := (minute - start) // width) < bars:
            completed[index] += ended.completed
            failed[index] += ended.failed
    top = _round_up(max(map(sum, zip(completed, failed, strict=True))))
    times = [f"{timezone.localtime(start + index * width):%H:%M}" for index in range(bars)]
    return {
        "title": title,
        "unit": "minute" if width == MINUTE else f"{width // MINUTE} minutes",
        "width": str(bars),
        "scale": [top, top // 2, 0],
        "times": [*times[:: bars // 4], "now"],
        "completed": sum(completed),
        "failed": sum(failed),
        "bars": [
            _bar(index, times[index], completed[index], failed[index], top)
            for index in range(bars)
            if completed[index] or failed[index]
        ],
    }


def _round_up(peak: int) -> int:
    tops = (step * 10**power for power in count() for step in (2, 3, 4, 6, 8, 10))
    return next(top for top in tops if top >= peak and top % 2 == 0)


def _bar(index: int, time: str, completed: int, failed: int, top: int) -> dict[str, str]:
    good, bad = (ended and max(LEAST_HEIGHT, 100 * ended / top) for ended in (completed, failed))
    return {
        "label": f"{time}: {completed:,} completed, {failed:,} failed",
        "failed": f"M{index + 0.12} 100v-{bad:.1f}h.76v{bad:.1f}z",
        "completed": f"M{index + 0.12} {100 - bad:.1f}v-{good:.1f}h.76v{good:.1f}z",
    }
