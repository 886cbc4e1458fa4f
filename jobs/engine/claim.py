"""Takes ready work for a worker, within its room and each handler's limits.

Ready items are indexed by lane. So a backlog that a worker may not take (paused, unserved, unregistered,
at its concurrency limit or past its rate) costs it one index probe, whatever its size.
"""

from collections.abc import Callable, Collection
from datetime import datetime
from time import monotonic

from django.db import Error

from jobs.core.work import START_WITHIN_SECONDS, Batch, HandlerLimits, Room
from jobs.db import sql
from jobs.db.errors import is_contention, is_sqlite_busy
from jobs.engine import holding, keys, leases
from jobs.engine.claiming.limits import LOST_RACE_SECONDS, Limiter
from jobs.engine.claiming.ordering import Order, Picker
from jobs.engine.claiming.survey import Ration, Survey
from jobs.stats import pending
from jobs.stats.lanes import Lane

__all__ = ["MAX_BATCH", "Claimer", "Order"]

MAX_BATCH = 1_000
# A drain of large batches looks for new lanes this often; after a small batch it always looks.
REUSE_LANES_SECONDS, LARGE_BATCH = 0.1, 20
RoomFor = Callable[[str], Room | None]


class Claimer:
    """One worker's claims. `limits` has an entry for each handler that it can run."""

    def __init__(
        self, worker: str, queues: Collection[str] | None, limits: HandlerLimits, order: Order = "priority"
    ) -> None:
        self.worker = worker
        self.queues = queues
        self.limits = limits
        # Handlers that this worker has seen work for, and does not have.
        self.unknown_handlers: set[str] = set()
        self._survey = Survey(self._serves)
        self._picker = Picker(queues or (), order)
        self._limiter = Limiter()
        self._key_checks = Ration()
        self._survey_expires = self._round_trip = 0.0

    @property
    def retry_at(self) -> float:
        """By `time.monotonic`: when work that a claim could not take is worth another try."""
        return self._limiter.retry_at

    def can_take(self, queue: str, handler: str) -> bool:
        return handler in self.limits and (self.queues is None or queue in self.queues)

    def has_work(self) -> bool:
        """Whether a claim is worth trying. It only reads."""
        with sql.indexed_reads():
            self._survey.refresh(self._round_trip)
            return bool(self._survey.with_work()) or pending.key_checks(self.limits)

    def claim(self, room_for: RoomFor, most: int = MAX_BATCH) -> Batch | None:
        """A batch whose `start_by` has already passed must be handed back."""
        self._limiter.begin_claim()
        asked_at = monotonic()
        expires, self._survey_expires = self._survey_expires, 0.0
        is_stale = asked_at > expires
        # An idle worker must not take SQLite's write lock.
        if is_stale and sql.has_one_writer() and not self.has_work():
            return None
        try:
            with sql.atomic(lock_wait_ms=keys.LOCK_WAIT_MS) as now:
                origin = monotonic()
                self._round_trip = (origin - asked_at) / 2
                if is_stale or not (batch := self._lease(room_for, most, now, origin)):
                    self._look_again(now)
                    expires = origin + REUSE_LANES_SECONDS
                    batch = self._lease(room_for, most, now, origin)
                if batch is None:
                    return None
                self._limiter.reserve(batch, self.limits, asked_at)
        except Error as error:
            if is_sqlite_busy(error) or not is_contention(error):
                raise
            self._limiter.retry_in(LOST_RACE_SECONDS)
            return None
        if len(batch.work) >= LARGE_BATCH:
            self._survey_expires = expires
        self._picker.served(batch.work[0].queue)
        # A claim that was held up may have been cancelled since.
        is_revoked = monotonic() > asked_at + START_WITHIN_SECONDS and leases.revoked([batch])
        batch.start_by = 0 if is_revoked else min(batch.start_by, monotonic() + START_WITHIN_SECONDS)
        return batch

    def _serves(self, lane: Lane) -> bool:
        if lane.handler not in self.limits and (self.queues is None or lane.queue in self.queues):
            self.unknown_handlers.add(lane.handler)
        return self.can_take(lane.queue, lane.handler)

    def _look_again(self, now: datetime) -> None:
        if self._key_checks.allows:
            with self._key_checks.spending(self._round_trip):
                checks = keys.take_checks(self.limits, now)
            keys.review(set(checks), now, self.limits)
            if checks:  # The time went on work, not on reading dead rows.
                self._key_checks = Ration()
            if len(checks) == keys.CHECKS_PER_ROUND:
                self._limiter.retry_in(0)
        self._survey.refresh(self._round_trip)

    def _lease(self, room_for: RoomFor, most: int, now: datetime, origin: float) -> Batch | None:
        lanes = self._survey.with_work()
        offered = {
            handler: room for handler in {lane.handler for lane in lanes} if (room := room_for(handler))
        }
        if most < 1 or not (rooms := self._limiter.allowed(offered, self.limits, now)):
            return None
        chosen = self._picker.pick(lanes, rooms, most)
        if not chosen and self._survey.is_exact:
            self._limiter.retry_in(LOST_RACE_SECONDS)
        ids = self._limiter.within_key_rates(chosen, self.limits, now)
        return holding.lease(ids, self.worker, now, origin) if ids else None
