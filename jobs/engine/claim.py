"""Takes ready work for a worker, within its room and each handler's limits.

Ready items are indexed by lane. So a backlog that a worker may not take (paused, unserved, unregistered,
at its concurrency limit or past its rate) costs it one index probe, whatever its size.
"""

import heapq
import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from time import monotonic
from typing import Literal
from uuid import UUID

from django.db import Error

from jobs.core.states import FAILED, NOT_READY, READY, SCHEDULED
from jobs.core.work import START_WITHIN_SECONDS, Batch, HandlerLimits, Report, Room
from jobs.db import sql
from jobs.db.errors import is_contention, is_sqlite_busy
from jobs.engine import holding, keys, leases, operate, rates
from jobs.engine.choosing import Candidate, Choice
from jobs.engine.locks import current_states, lock_jobs
from jobs.engine.settle import settle
from jobs.engine.survey import Cursor, Ration, Survey
from jobs.errors import NotFound, Refused
from jobs.models import WorkItem
from jobs.stats import pending
from jobs.stats.lanes import Lane

MAX_BATCH = 1_000
# A drain of large batches looks for new lanes this often; after a small batch it always looks.
REUSE_LANES_SECONDS, LARGE_BATCH = 0.1, 20
# After work was seen and none was got, because another worker was looking at it.
LOST_RACE_SECONDS = 0.02
Order = Literal["priority", "listed", "round_robin", "random"]
RoomFor = Callable[[str], Room | None]


class Claimer:
    """One worker's claims. `limits` has an entry for each handler that it can run.

    With an `order` other than "priority", its queues come one before another, as in RQ's dequeue strategies.
    """

    def __init__(
        self, worker: str, queues: Collection[str] | None, limits: HandlerLimits, order: Order = "priority"
    ) -> None:
        self.worker = worker
        self.queues = queues
        self.limits = limits
        self.order = order
        # By `time.monotonic`: when work that the last claim could not take is worth another try.
        self.retry_at = math.inf
        # Handlers that this worker has seen work for, and does not have.
        self.unknown_handlers: set[str] = set()
        self._survey = Survey(self._serves)
        self._survey_expires = self._forget_rates_at = 0.0
        self._key_checks = Ration()
        self._places: dict[str, float] = {queue: place for place, queue in enumerate(queues or ())}
        self._lanes_used = 1
        self._turns = 0
        self._round_trip = 0.0
        # When the keys that this worker found past their rates may go on.
        self._keys_freed: list[float] = []

    def can_take(self, queue: str, handler: str) -> bool:
        return handler in self.limits and (self.queues is None or queue in self.queues)

    def has_work(self) -> bool:
        """Whether a claim is worth trying. It only reads."""
        with sql.indexed_reads():
            self._survey.refresh(self._round_trip)
            return bool(self._survey.with_work()) or pending.key_checks(self.limits)

    def claim(self, room_for: RoomFor, most: int = MAX_BATCH) -> Batch | None:
        asked_at = monotonic()
        while self._keys_freed and self._keys_freed[0] < asked_at:
            heapq.heappop(self._keys_freed)
        self.retry_at = self._keys_freed[0] if self._keys_freed else math.inf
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
        except Error as error:
            if is_sqlite_busy(error) or not is_contention(error):
                raise
            self._retry_in(LOST_RACE_SECONDS)
            return None
        if batch is None:
            return None
        if len(batch.work) >= LARGE_BATCH:
            self._survey_expires = expires
        if self.order == "round_robin":
            self._places[batch.work[0].queue] = max(self._places.values(), default=0) + 1
        return self._if_still_ours(batch, asked_at)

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
                self._retry_in(0)
        self._survey.refresh(self._round_trip)

    def _retry_in(self, seconds: float) -> None:
        self.retry_at = min(self.retry_at, monotonic() + seconds)

    def _lease(self, room_for: RoomFor, most: int, now: datetime, origin: float) -> Batch | None:
        handlers = {lane.handler for lane in self._survey.with_work()}
        rooms = {handler: room for handler in handlers if (room := room_for(handler)) and room.items > 0}
        if not rooms or most < 1:
            return None
        self._apply_limits(rooms, now)
        chosen = self._within_key_rates(self._choose(rooms, most), now)
        if not chosen or not (batch := holding.lease(chosen, self.worker, now, origin)):
            return None
        rated = {handler for handler in rooms if self.limits[handler].rate or self.limits[handler].key_rate}
        if rated and (rated := rated.intersection(work.handler for work in batch.work)):
            batch.rated = {handler: self.limits[handler] for handler in rated}
            self._reserve_rates(batch)
        return batch

    def _if_still_ours(self, batch: Batch, asked_at: float) -> Batch | None:
        """A claim that was held up may have been cancelled since, or be too late for the rate it reserved."""
        is_late = monotonic() > asked_at + START_WITHIN_SECONDS
        is_spoiled = is_late and (leases.revoked([batch]) or batch.rated)
        batch.start_by = 0 if is_spoiled else monotonic() + START_WITHIN_SECONDS
        if not is_spoiled or settle([Report(batch, work, None) for work in batch.work], self.limits).deferred:
            return batch
        if batch.rated:
            rates.confirm(batch, [], 0)
        self._retry_in(0)
        return None

    def _apply_limits(self, rooms: dict[str, Room], now: datetime) -> None:
        """Shrink each room to what its handler's concurrency and rate still allow."""
        for handler, room in list(rooms.items()):
            limits = self.limits[handler]
            if not (limits.concurrency or limits.rate or limits.key_rate):
                continue
            # Waiting for another worker's lock would hold up every other handler too.
            if not sql.try_lock(f"jobs limits {handler}"):
                self._retry_in(LOST_RACE_SECONDS)
                del rooms[handler]
                continue
            if limits.concurrency:
                # An item that waited in a batch would hold a place for nothing, so those are claimed alone.
                free = limits.concurrency - holding.leased_count(handler, now)
                room = Room(min(room.items, free), room.share and 1, room.suspects)
            if limits.rate and (
                use := rates.used(handler, [rates.WHOLE_HANDLER], now).get(rates.WHOLE_HANDLER)
            ):
                room = room._replace(items=min(room.items, limits.rate.count - use.starts))
                if room.items <= 0:
                    self._retry_in((use.frees_at - now).total_seconds())
            elif limits.rate:
                room = room._replace(items=min(room.items, limits.rate.count))
            rooms[handler] = room
            if room.items <= 0:
                del rooms[handler]

    def _choose(self, rooms: dict[str, Room], most: int) -> list[tuple[str, Candidate]]:
        """Handlers that run one after another form one group, and each of the others a group of its own."""
        groups: dict[str | None, list[Cursor]] = defaultdict(list)
        for lane in self._survey.with_work():
            if room := rooms.get(lane.handler):
                groups[None if room.share else lane.handler].append(lane)
        if self.order == "random":
            self._places = {queue: random.random() for queue in self._places}
        choice = Choice(rooms, lambda queue: 0 if self.order == "priority" else self._places.get(queue, 0))
        # A different group goes first each time, in case the first fills the batch.
        self._turns += 1
        in_turn = [groups[name] for name in sorted(groups, key=str)]
        first = self._turns % max(1, len(in_turn))
        for done, lanes in enumerate(in_turn[first:] + in_turn[:first]):
            before, fair_share = (
                len(choice.chosen),
                math.ceil((most - len(choice.chosen)) / (len(groups) - done)),
            )
            most_lanes = min(fair_share, 2 * self._lanes_used + 1)
            while lanes and fair_share and not choice.is_closed and len(choice.chosen) == before:
                starts = [(lane.due, lane.id) for lane in lanes]
                used = choice.take_from(lanes, fair_share, most_lanes)
                self._lanes_used = max(used, self._lanes_used // 2)
                lanes, most_lanes = [lane for lane in lanes if lane.has_work], 2 * most_lanes
                if starts == [(lane.due, lane.id) for lane in lanes]:
                    break
        if groups and not choice.chosen and self._survey.is_exact:
            self._retry_in(LOST_RACE_SECONDS)
        return choice.chosen

    def _within_key_rates(self, chosen: Sequence[tuple[str, Candidate]], now: datetime) -> list[UUID]:
        """The ids to lease. An item whose key has spent its rate goes back to its line."""
        keyed = defaultdict(list)
        for handler, item in chosen:
            if item.concurrency_key and self.limits[handler].key_rate:
                keyed[handler].append((item.concurrency_key, item.id))
        refused: set[UUID] = set()
        until: dict[keys.Key, datetime] = {}
        for handler, own in keyed.items():
            rate = self.limits[handler].key_rate
            assert rate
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
        for moment in set(until.values()):
            heapq.heappush(self._keys_freed, monotonic() + (moment - now).total_seconds())
        self._retry_in(0)
        return [item.id for _, item in chosen if item.id not in refused]

    def _reserve_rates(self, batch: Batch) -> None:
        rates.reserve(batch)
        if monotonic() > self._forget_rates_at and sql.try_lock("jobs forget rates"):
            self._forget_rates_at = monotonic() + 60
            rates.forget_expired(batch.claimed)


def claim_job(job_id: UUID, worker: str, actor: operate.Actor | None = None) -> Batch:
    """Take the next item of one waiting or failed job, whatever it waits for. Raises NotFound or Refused."""
    actor = actor or operate.Actor(worker, "command")
    with sql.atomic() as now:
        origin = monotonic()
        if not (job := lock_jobs([job_id]).get(job_id)):
            raise NotFound(f"No job has the id {job_id}.")
        state = current_states([job], [job])[job_id]
        if job.rq_job_id:
            raise Refused(f"Job {job_id} is an RQ job, which only RQ's worker can run.")
        if state not in (READY, SCHEDULED, NOT_READY, FAILED):
            raise Refused(f"Job {job_id} is {state}; only a waiting or failed job can be run.")
        if state != READY:
            operate.act("retry" if state == FAILED else "promote", job_id, actor)
        elif job.state == SCHEDULED:  # It has come due, and no worker has noticed yet.
            operate.perform("promote", [job], {job_id: state}, actor, now)
        own = (
            WorkItem.stored.filter(id=job_id, full_row=False),
            WorkItem.stored.filter(full_row=True, job_id=job_id),
        )
        for rows in own:
            ready = (
                rows.filter(stored_state=READY, lease=None).order_by("due", "id").values_list("id", flat=True)
            )
            if (ids := list(ready[:1])) and (batch := holding.lease(ids, worker, now, origin)):
                WorkItem.stored.filter(id=ids[0]).update(turn=0)
                batch.start_by = math.inf
                return batch
        raise Refused(
            f"Job {job_id} has no work to run now: a worker may still hold it, or it only enqueues others."
        )
