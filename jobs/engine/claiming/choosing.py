"""Picks the items of one batch from the lanes: highest priority first, then whichever was due first."""

import math
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from msgspec import Struct

from jobs.core.work import Room
from jobs.db import sql
from jobs.engine.claiming.survey import Cursor
from jobs.engine.items import MAX_WEIGHT
from jobs.stats.lanes import CLAIMABLE

# Among more lanes than this, one that is ahead of its quota does not end the batch. Its next item may then
# follow younger items of the same priority, by one batch.
EXACT_LANES = 48
# A queue's place among the others, and a rank.
Prefix = tuple[float, int]
_SEARCH_TYPES = {
    "lane": "int",
    "queue": "text",
    "handler": "text",
    "rank": "smallint",
    "due": "timestamptz",
    "id": "uuid",
    "quota": "bigint",
    "suspects": "boolean",
}


class Candidate(Struct, array_like=True, gc=False):
    lane: int
    due: datetime
    id: UUID
    weight: int
    suspect: bool
    concurrency_key: str | None


class Choice:
    """The items of one batch, as they are picked and locked."""

    def __init__(self, rooms: Mapping[str, Room], place_of: Callable[[str], float]) -> None:
        self.rooms = rooms
        # Where a queue comes among the others, which counts before priority.
        self.place_of = place_of
        self.chosen: list[tuple[str, Candidate]] = []
        self._weight = 0

    @property
    def is_closed(self) -> bool:
        return self._weight >= MAX_WEIGHT

    def take_from(self, lanes: Sequence[Cursor], most: int, most_lanes: int) -> int:
        """Add up to `most` items, in order across these lanes. Returns how many lanes gave any."""
        ordered = sorted(lanes, key=lambda lane: (self.place_of(lane.queue), lane.rank, lane.due, lane.id))
        searched = ordered[:most_lanes]
        quotas = [self._quota(lane, place, len(searched), most) for place, lane in enumerate(searched, 1)]
        candidates = self._lock(searched, quotas)
        found: list[list[Candidate]] = [[] for _ in searched]
        for item in candidates:
            found[item.lane].append(item)
        prefixes = [(self.place_of(lane.queue), lane.rank) for lane in ordered[: most_lanes + 1]]

        def order(item: Candidate) -> Any:
            return prefixes[item.lane], item.due, item.id.int

        if len(searched) > 1:
            candidates.sort(key=order)
        if unsearched := ordered[most_lanes:]:  # Nothing may pass the first item of those.
            bound = prefixes[most_lanes], unsearched[0].due, unsearched[0].id.int
            candidates = [item for item in candidates if order(item) <= bound]
        taken = self._fill(searched, candidates[:most], quotas, prefixes)
        total = sum(taken)
        for lane, items, count, quota in zip(searched, found, taken, quotas, strict=True):
            lane.has_work = count < len(items) or len(items) == quota
            if items:  # The next search starts at the first that was not taken.
                first = items[min(count, len(items) - 1)]
                lane.due, lane.id = first.due, first.id
            # One that gave all that it was asked for may have had more.
            lane.part = count / max(1, total) * (2 if count == quota else 1)
        return len(taken) - taken.count(0)

    def _quota(self, lane: Cursor, place: int, lanes: int, most: int) -> int:
        """Locking an item and not taking it is waste, so a lane is asked for about what it last gave.

        But a lane that uses up its quota cuts the batch short, so each is asked for more than an equal part.
        """
        room = self.rooms[lane.handler]
        fits = min(most, room.items, max(1, int(1 / room.share)) if room.share else most)
        part = max(lane.part or 1 / place**2, 1.5 / lanes)
        return min(fits, math.ceil(fits * part) + 1)

    def _fill(
        self,
        lanes: Sequence[Cursor],
        candidates: Sequence[Candidate],
        quotas: Sequence[int],
        prefixes: Sequence[Prefix],
    ) -> list[int]:
        """Returns how many items each lane gave."""
        taken = [0] * len(lanes)
        before = len(self.chosen)
        left = {lane.handler: self.rooms[lane.handler].items for lane in lanes}
        filled = 0.0
        only: Prefix | None = None
        for item in candidates:
            handler = lanes[item.lane].handler
            if self.is_closed or (only and prefixes[item.lane] != only):
                break
            if not left[handler]:
                continue
            filled += self.rooms[handler].share
            weight = self._weight + (MAX_WEIGHT if item.suspect else item.weight)
            is_over = filled > 1.0001 and len(self.chosen) > before
            if is_over or (self.chosen and (item.suspect or weight > MAX_WEIGHT)):
                break
            self._weight = weight
            self.chosen.append((handler, item))
            left[handler] -= 1
            taken[item.lane] += 1
            # What follows in a lane past its quota is unknown, and might come before the next candidate.
            if taken[item.lane] == quotas[item.lane] and left[handler]:
                if len(lanes) <= EXACT_LANES:
                    break
                only = prefixes[item.lane]
        return taken

    def _lock(self, lanes: Sequence[Cursor], quotas: Sequence[int]) -> list[Candidate]:
        statement = f"""
            SELECT {{lane}}, {sql.time("due")}, id, weight, suspect, concurrency_key FROM jobs_workitem
            WHERE {CLAIMABLE} AND queue = {{queue}} AND handler = {{handler}} AND rank = {{rank}}
                AND (due, id) >= ({{due}}, {{id}}) AND ({{suspects}} OR NOT suspect)
                AND NOT EXISTS (SELECT 1 FROM jobs_pausedqueue WHERE name = {{queue}})
            ORDER BY due, id LIMIT {{quota}} {sql.for_update(skip_locked=True)}
        """
        searches = [
            {"lane": number, "queue": lane.queue, "handler": lane.handler, "rank": lane.rank}
            | {"due": lane.due, "id": lane.id, "quota": quota, "suspects": self.rooms[lane.handler].suspects}
            for number, (lane, quota) in enumerate(zip(lanes, quotas, strict=True))
        ]
        return sql.select_for_each(Candidate, statement, _SEARCH_TYPES, searches)
