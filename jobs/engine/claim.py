"""Takes ready work for a worker: highest priority first, then whichever was due first.

Ready items are indexed by lane, a pair of queue and handler. So a backlog that a worker may not take
(paused, unserved, unregistered or at its concurrency limit) costs it one index probe, whatever its size.
"""

import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from datetime import datetime, timedelta
from uuid import UUID, uuid4

from msgspec import Struct

from jobs.core.conf import setting
from jobs.core.work import Batch, Work
from jobs.db import sql

MAX_BATCH = 1_000
MAX_WEIGHT = 4_000_000
# Finding the lanes means stepping over claimed items that await vacuum, so a quick drain reuses them.
REUSE_LANES_SECONDS = 0.1
CLAIMABLE = "stored_state = 'ready' AND lease IS NULL AND turn = 0"
NOT_PAUSED = "queue NOT IN (SELECT name FROM jobs_pausedqueue)"


class Lane(Struct, array_like=True, gc=False):
    """A lane, and the place in it where the search for work starts."""

    queue: str
    handler: str
    rank: int
    due: datetime
    id: UUID


class Candidate(Struct, array_like=True, gc=False):
    lane: int
    rank: int
    due: datetime
    id: UUID
    weight: int
    suspect: bool


def ready_lanes(by_rank: bool = False) -> list[Lane]:
    """The first item of each lane that is not paused or, `by_rank`, of each priority in every lane."""
    first = (
        f"SELECT id FROM jobs_workitem WHERE {CLAIMABLE} {{}} ORDER BY queue, handler, rank, due, id LIMIT 1"
    )
    # No rank reaches 101. SQLite would answer a plain `>` on the pair by walking the whole lane.
    onward = (
        f"AND (queue, handler, rank) >= (head.queue, head.handler, {'head.rank + 1' if by_rank else 101})"
    )
    statement = f"""
        WITH RECURSIVE heads (id) AS (
            SELECT ({first.format("")})
            UNION ALL
            SELECT (SELECT ({first.format(onward)}) FROM jobs_workitem head WHERE id = heads.id)
            FROM heads WHERE heads.id IS NOT NULL
        )
        SELECT queue, handler, rank, {sql.time("due")}, item.id
        FROM heads CROSS JOIN jobs_workitem item
        WHERE item.id = heads.id {"" if by_rank else f"AND {NOT_PAUSED}"}
    """
    return sql.select(Lane, statement)


class Claimer:
    """One worker's claims. `limits` maps each handler that it has to its concurrency, if it has one."""

    def __init__(self, worker: str, queues: Collection[str] | None, limits: Mapping[str, int | None]) -> None:
        self.worker = worker
        self.queues = queues
        self.limits = limits
        # Whether the last claim saw work and got none, because another worker was looking at it.
        self.lost_race = False
        # Handlers that this worker has seen work for, and does not have.
        self.strangers: set[str] = set()
        self._lanes: list[Lane] = []
        self._lanes_expire = 0.0

    def can_take(self, queue: str, handler: str) -> bool:
        return handler in self.limits and (self.queues is None or queue in self.queues)

    def lanes(self) -> list[Lane]:
        """The lanes that hold work for this worker."""
        served = [lane for lane in ready_lanes() if self.queues is None or lane.queue in self.queues]
        self.strangers.update(lane.handler for lane in served if lane.handler not in self.limits)
        return [lane for lane in served if lane.handler in self.limits]

    def claim(self, share_of: Callable[[str], float], most: int = MAX_BATCH) -> Batch | None:
        """Claim one batch. `share_of` gives the part of a batch that one item of a handler fills."""
        if time.monotonic() > self._lanes_expire:
            self._lanes = []
        self.lost_race = False
        with sql.atomic() as now:
            chosen = self._choose(share_of, most, now) if self._lanes else []
            if not chosen:
                self._lanes = self.lanes()
                self._lanes_expire = time.monotonic() + REUSE_LANES_SECONDS
                chosen = self._choose(share_of, most, now)
            self.lost_race = (self.lost_race or bool(self._lanes)) and not chosen
            if len(chosen) < 20:
                self._lanes = []
            return self._lease(chosen, now) if chosen else None

    def _choose(self, share_of: Callable[[str], float], most: int, now: datetime) -> list[UUID]:
        full = self._full_handlers(now)
        self._lanes = [lane for lane in self._lanes if lane.handler not in full]
        self._lanes.sort(key=lambda lane: (lane.rank, lane.due, lane.id))
        shares: list[float] = []
        quotas: list[int] = []
        reach = 0.0
        for place, lane in enumerate(self._lanes, 1):
            # A waiting item would hold a limited handler's slot, so those are claimed alone.
            share = 1 if self.limits[lane.handler] else min(1, max(1 / MAX_BATCH, share_of(lane.handler)))
            shares.append(share)
            # The first lane can fill the batch, and so can any number of lanes that take turns.
            quotas.append(min(int(1 / share), math.ceil(most / place)))
            if (reach := reach + share) >= 4:  # Enough lanes to fill this batch and a few rivals'.
                break
        candidates = _candidates(self._lanes, quotas)
        if len(quotas) > 1:
            candidates.sort(key=lambda item: (item.rank, item.due, item.id))

        chosen: list[UUID] = []
        last_taken: dict[int, Candidate] = {}
        filled = 0.0
        for item in candidates:
            filled += 1 if item.suspect else max(shares[item.lane], item.weight / MAX_WEIGHT)
            if chosen and filled > 1.0001:
                break
            chosen.append(item.id)
            last_taken[item.lane] = item
            quotas[item.lane] -= 1
            # What follows in a lane past its quota is unknown, and might come before the next candidate.
            if not quotas[item.lane] or len(chosen) == most:
                break
        for number, item in last_taken.items():
            lane = self._lanes[number]
            lane.rank, lane.due, lane.id = item.rank, item.due, item.id
        return chosen

    def _full_handlers(self, now: datetime) -> set[str]:
        limits = {lane.handler: limit for lane in self._lanes if (limit := self.limits[lane.handler])}
        if not limits:
            return set()
        # Waiting for another worker's lock would hold up every other handler too.
        contested = {handler for handler in limits if not sql.try_lock(f"jobs concurrency {handler}")}
        self.lost_race |= bool(contested)
        leased = sql.run(
            "SELECT handler FROM jobs_workitem WHERE lease IS NOT NULL AND lease_until > %s", [now]
        )
        taken = Counter(handler for (handler,) in leased)
        return contested | {handler for handler, limit in limits.items() if taken[handler] >= limit}

    def _lease(self, ids: list[UUID], now: datetime) -> Batch:
        # A random token spreads over its index, which lets PostgreSQL reuse dead entries before a vacuum.
        lease = uuid4()
        listed, param = sql.id_list(ids)
        sql.run(
            f"""UPDATE jobs_workitem
            SET stored_state = 'running', lease = %s, lease_until = %s, claimed = %s, worker = %s
            WHERE id IN ({listed})""",
            [lease, now + timedelta(seconds=setting("JOBS_LEASE_SECONDS")), now, self.worker, param],
        )
        return Batch(lease, self.worker, now, leased_work(lease))


def leased_work(lease: UUID) -> list[Work]:
    statement = f"""
        SELECT item.id, job_id, parent_id, item.queue, item.handler, rank,
            attempts, failure_count, max_attempts,
            CASE WHEN parent_id IS NULL THEN job.args ELSE item.args END,
            CASE WHEN parent_id IS NULL THEN job.kwargs ELSE item.kwargs END,
            query, {sql.time("item.query_from")}, {sql.time("item.query_to")},
            query_start_offset, start_time_offset, max_documents, provider_task_id
        FROM jobs_workitem item JOIN jobs_job job ON job.id = job_id
        WHERE lease = %s ORDER BY rank, due, item.id
    """
    return sql.select(Work, statement, [lease])


def _candidates(lanes: list[Lane], quotas: list[int]) -> list[Candidate]:
    """Lock the first items of each lane, up to its quota."""
    in_lane = f"""
        SELECT {{}}, rank, {sql.time("due")}, id, weight, suspect FROM jobs_workitem
        WHERE {CLAIMABLE} AND queue = {{}} AND handler = {{}} AND (rank, due, id) >= ({{}}, {{}}, {{}})
            AND NOT EXISTS (SELECT 1 FROM jobs_pausedqueue WHERE name = {{}})
        ORDER BY rank, due, id LIMIT {{}} {sql.for_update(skip_locked=True)}
    """
    searches = [
        {
            "number": number,
            "queue": lane.queue,
            "handler": lane.handler,
            "rank": lane.rank,
            "due": lane.due,
            "id": lane.id,
            "paused": lane.queue,
            "quota": quota,
        }
        for number, (lane, quota) in enumerate(zip(lanes, quotas, strict=False))
    ]
    if len(searches) > 1 and sql.on_postgres():  # Only there does each statement cost a round trip.
        statement = f"""
            SELECT item.* FROM json_to_recordset(%s::json) AS lane (
                number int, queue text, handler text, rank smallint, due timestamptz, id uuid,
                paused text, quota int
            ), LATERAL ({in_lane.format(*(f"lane.{name}" for name in searches[0]))}) item
        """
        return sql.select(Candidate, statement, [sql.to_json(searches)])
    statement = in_lane.replace("{}", "%s")
    return [item for search in searches for item in sql.select(Candidate, statement, list(search.values()))]
