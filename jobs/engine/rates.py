"""Rates: at most so many starts in any window, across all workers.

A claim counts its items as starting at the last moment that they could. The worker then confirms which
did start and when, which frees the rest of the allowance.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from datetime import UTC, datetime, timedelta
from time import monotonic
from typing import NamedTuple

from jobs.core.work import Batch, Rate, Work
from jobs.db import sql
from jobs.models import RateUse

# The key under which a handler's own rate is counted.
WHOLE_HANDLER = ""
# Between the worker's reading of the clock and the handler's first line.
MARGIN_SECONDS = 0.005
# Starts are counted in this many steps of a window, which bounds the rows of one rate.
STEPS = 1_000
# Starts by handler, key, and when they stop counting.
Uses = Counter[tuple[str, str, datetime]]


class Use(NamedTuple):
    starts: int
    # When the earliest of them stops counting.
    frees_at: datetime


def used(handler: str, keys: Collection[str], now: datetime) -> dict[str, Use]:
    """The starts that still count, for each of these keys that has any."""
    listed, param = sql.text_list(keys)
    statement = f"""
        SELECT key, sum(count), {sql.time("min(expires)")} FROM jobs_rateuse
        WHERE handler = %s AND key {sql.any_of(listed)} AND expires > %s AND count > 0 GROUP BY key
    """
    rows = sql.select(tuple[str, int, datetime], statement, [handler, param, now])
    return {key: Use(starts, frees_at) for key, starts, frees_at in rows}


def reserve(batch: Batch) -> None:
    _add(_reserved(batch))


def confirm(batch: Batch, started: Iterable[Work], latest_start: float) -> None:
    """Say, once, which of a batch's items started. `latest_start` is in seconds after the claim."""
    ago = monotonic() - batch.origin - latest_start - MARGIN_SECONDS
    with sql.atomic() as now:
        changes = _uses(batch, started, now - timedelta(seconds=ago))
        changes.subtract(_reserved(batch))
        _add(changes)


def forget_expired(now: datetime) -> None:
    """Rows stay a minute longer, so that a late confirmation finds what it takes back."""
    RateUse.objects.filter(expires__lt=now - timedelta(minutes=1)).delete()


def _reserved(batch: Batch) -> Uses:
    return _uses(batch, batch.work, batch.claimed + timedelta(seconds=batch.rated_until))


def _uses(batch: Batch, started: Iterable[Work], at: datetime) -> Uses:
    uses: Uses = Counter()
    for (handler, key), starts in Counter((work.handler, work.concurrency_key) for work in started).items():
        if limits := batch.rated.get(handler):
            if limits.rate:
                uses[handler, WHOLE_HANDLER, _expiry(limits.rate, at)] += starts
            if limits.key_rate and key:
                uses[handler, key, _expiry(limits.key_rate, at)] += starts
    return uses


def _expiry(rate: Rate, at: datetime) -> datetime:
    step = rate.seconds / STEPS
    return datetime.fromtimestamp(math.ceil((at.timestamp() + rate.seconds) / step) * step, UTC)


def _add(uses: Uses) -> None:
    # In one order, so that two workers cannot deadlock.
    rows = [
        {"handler": handler, "key": key, "expires": expires, "count": starts}
        for (handler, key, expires), starts in sorted(uses.items())
        if starts
    ]
    sql.add_up(RateUse, rows, "count")
