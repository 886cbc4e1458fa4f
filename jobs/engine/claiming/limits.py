"""Holds a worker's claims to each handler's concurrency, rate and key rate."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from time import monotonic
from uuid import UUID

from jobs.core.work import START_WITHIN_SECONDS, Batch, HandlerLimits, Limits, Rate, Room
from jobs.db import sql
from jobs.engine import holding, keys, rates
from jobs.engine.claiming.choosing import Candidate

# After work was seen and none was got, because another worker was looking at it.
LOST_RACE_SECONDS = 0.02
FORGET_RATES_SECONDS = 60


class Limiter:
    def __init__(self) -> None:
        # The monotonic times at which work that was passed over is worth another try, as a heap.
        self._retries: list[float] = []
        self._forget_rates_at = 0.0

    @property
    def retry_at(self) -> float:
        return self._retries[0] if self._retries else math.inf

    def retry_in(self, seconds: float) -> None:
        heapq.heappush(self._retries, monotonic() + seconds)

    def begin_claim(self) -> None:
        now = monotonic()
        while self._retries and self._retries[0] <= now:
            heapq.heappop(self._retries)

    def allowed(self, rooms: Mapping[str, Room], limits: HandlerLimits, now: datetime) -> dict[str, Room]:
        """The rooms, shrunk to what each handler may still start."""
        shrunk = {
            handler: self._shrunk(handler, room, limits[handler], now) for handler, room in rooms.items()
        }
        return {handler: room for handler, room in shrunk.items() if room.items > 0}

    def _shrunk(self, handler: str, room: Room, limits: Limits, now: datetime) -> Room:
        if not (limits.concurrency or limits.rate or limits.key_rate):
            return room
        # Waiting for another worker's lock would hold up every other handler too.
        if not sql.try_lock(f"jobs limits {handler}"):
            self.retry_in(LOST_RACE_SECONDS)
            return Room(0)
        if limits.concurrency:
            # An item that waited in a batch would hold a place for nothing, so those are claimed alone.
            free = limits.concurrency - holding.leased_count(handler)
            room = Room(min(room.items, free), room.share and 1, room.suspects)
        if limits.rate:
            use = rates.used(handler, [rates.WHOLE_HANDLER], now).get(rates.WHOLE_HANDLER, rates.Use(0, now))
            room = room._replace(items=min(room.items, limits.rate.count - use.starts))
            if use.starts >= limits.rate.count:
                # A worker may yet confirm its starts, and so free the rate sooner. So look again halfway.
                wait = (use.frees_at - now).total_seconds()
                self._retry_once(wait / 2 if wait > 2 * START_WITHIN_SECONDS else wait)
        return room

    def _retry_once(self, seconds: float) -> None:
        """A spent rate is met again at every claim, and must not fill the heap."""
        if monotonic() + seconds < self.retry_at:
            self.retry_in(seconds)

    def within_key_rates(
        self, chosen: Sequence[tuple[str, Candidate]], limits: HandlerLimits, now: datetime
    ) -> list[UUID]:
        """The ids to lease. An item whose key has spent its rate goes back to its line."""
        keyed: dict[tuple[str, Rate], list[tuple[str, UUID]]] = defaultdict(list)
        for handler, item in chosen:
            if item.concurrency_key and (rate := limits[handler].key_rate):
                keyed[handler, rate].append((item.concurrency_key, item.id))
        refused: set[UUID] = set()
        until: dict[keys.Key, datetime] = {}
        for (handler, rate), own in keyed.items():
            used = rates.used(handler, {key for key, _ in own}, now)
            starts = Counter({key: use.starts for key, use in used.items()})
            for key, id in own:
                starts[key] += 1
                if starts[key] > rate.count:
                    refused.add(id)
                    until[handler, key] = used[key].frees_at if key in used else now
        if not refused:
            return [item.id for _, item in chosen]
        keys.send_back(refused, until)
        for moment in {now, *until.values()}:
            self.retry_in((moment - now).total_seconds())
        return [item.id for _, item in chosen if item.id not in refused]

    def reserve(self, batch: Batch, limits: HandlerLimits, asked_at: float) -> None:
        """Count a batch against its handlers' rates, if they have any, and set how late it may start."""
        handlers = {work.handler for work in batch.work}
        batch.rated = {name: limits[name] for name in handlers if limits[name].rate or limits[name].key_rate}
        if not batch.rated:
            return
        # The rest of a claim takes no longer than the part that is done, however far away the database is.
        elapsed = monotonic() - asked_at
        batch.rated_until = elapsed + max(elapsed, LOST_RACE_SECONDS) + START_WITHIN_SECONDS
        batch.start_by = asked_at + batch.rated_until
        rates.reserve(batch)
        if monotonic() > self._forget_rates_at and sql.try_lock("jobs forget rates"):
            self._forget_rates_at = monotonic() + FORGET_RATES_SECONDS
            rates.forget_expired(batch.claimed)
