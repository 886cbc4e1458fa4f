"""Times counted in buckets that start on a zone's round hours, days, weeks or months."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import count, islice, pairwise
from typing import NamedTuple

from dateutil.relativedelta import SU, relativedelta

MOST_BUCKETS = 60
_SECONDS = (1, 5, 15, 30, 60, 300, 600, 900, 1800, 3600)
_STEPS = (
    *(relativedelta(hours=hours) for hours in (3, 6, 12)),
    *(relativedelta(days=days) for days in (1, 2, 7)),
    *(relativedelta(months=months) for months in (1, 3, 12, 120, 2400)),
)
# Buckets are laid out between these, so that a zone's offset or a long step cannot overflow.
_EARLIEST, _LATEST = datetime(2, 1, 1, tzinfo=UTC), datetime(9700, 1, 1, tzinfo=UTC)


class Bucket(NamedTuple):
    start: datetime
    # Not itself in the bucket.
    end: datetime
    count: int  # type: ignore[assignment]


def of(times: Sequence[datetime], weight: int, zone: tzinfo, most: int = MOST_BUCKETS) -> list[Bucket]:
    """The narrowest buckets, `most` at most, from the first of these UTC times to the last."""
    if not times:
        return []
    ordered = sorted(times)
    first, last = (min(max(moment, _EARLIEST), _LATEST) for moment in (ordered[0], ordered[-1]))
    for starts in _ways_to_cut(first.astimezone(zone)):
        edges = []
        for edge in islice(starts, most + 1):
            edges.append(edge)
            if edge > last:
                break
        if edges[-1] > last:
            break
    places = [0, *(bisect_left(ordered, edge) for edge in edges[1:-1]), len(ordered)]
    return [
        Bucket(start, end, (past - before) * weight)
        for (start, end), (before, past) in zip(pairwise(edges), pairwise(places), strict=True)
        if start < end
    ]


def _ways_to_cut(first: datetime) -> Iterator[Iterator[datetime]]:
    for seconds in _SECONDS:
        yield _elapsing(first, timedelta(seconds=seconds))
    for step in _STEPS:
        yield _on_the_calendar(first, step)


def _elapsing(first: datetime, step: timedelta) -> Iterator[datetime]:
    """Up to an hour, each bucket is as long as the next, also when the clocks change."""
    past_the_hour = timedelta(minutes=first.minute, seconds=first.second, microseconds=first.microsecond)
    start = first.astimezone(UTC) - past_the_hour % step
    return (start + step * number for number in count())


def _on_the_calendar(first: datetime, step: relativedelta) -> Iterator[datetime]:
    hour = first.hour - first.hour % step.hours if step.hours else 0
    start = first.replace(hour=hour, minute=0, second=0, microsecond=0, fold=0)
    if step.days == 7:
        start += relativedelta(weekday=SU(-1))
    elif step.months or step.years:
        start = start.replace(month=first.month - (first.month - 1) % (step.months or 12), day=1)
    return ((start + step * number).astimezone(UTC) for number in count())
