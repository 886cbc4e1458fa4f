"""Shares a batch out among a worker's handlers, and orders its queues as RQ's dequeue strategies do."""

import math
import random
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from jobs.core.work import Room
from jobs.engine.claiming.choosing import Candidate, Choice
from jobs.engine.claiming.survey import Cursor

# With "priority", all queues are one line. With the others, one queue comes before another.
Order = Literal["priority", "listed", "round_robin", "random"]


class Picker:
    def __init__(self, queues: Collection[str], order: Order) -> None:
        self._order = order
        self._places: dict[str, float] = (
            {} if order == "priority" else {name: n for n, name in enumerate(queues)}
        )
        self._lanes_needed = 3
        self._turns = 0

    def pick(
        self, lanes: Sequence[Cursor], rooms: Mapping[str, Room], most: int
    ) -> list[tuple[str, Candidate]]:
        """Lock up to `most` items, and give each with its handler."""
        if self._order == "random":
            self._places = {queue: random.random() for queue in self._places}
        choice = Choice(rooms, lambda queue: self._places.get(queue, 0))
        groups = self._in_turn(lanes, rooms)
        for done, group in enumerate(groups):
            if fair_share := math.ceil((most - len(choice.chosen)) / (len(groups) - done)):
                self._take_some(choice, group, fair_share)
        return choice.chosen

    def served(self, queue: str) -> None:
        if self._order == "round_robin":
            self._places[queue] = max(self._places.values(), default=0) + 1

    def _in_turn(self, lanes: Sequence[Cursor], rooms: Mapping[str, Room]) -> list[list[Cursor]]:
        """Handlers that run one after another form one group, and each of the others a group of its own."""
        by_name: dict[str, list[Cursor]] = defaultdict(list)
        for lane in lanes:
            if room := rooms.get(lane.handler):
                by_name["" if room.share else lane.handler].append(lane)
        groups = [by_name[name] for name in sorted(by_name)]
        # A different group goes first each time, in case the first fills the batch.
        self._turns += 1
        first = self._turns % max(1, len(groups))
        return groups[first:] + groups[:first]

    def _take_some(self, choice: Choice, lanes: list[Cursor], most: int) -> None:
        """Search about as many lanes as would have filled the last batch, and more if those have no work."""
        before, most_lanes = len(choice.chosen), min(most, self._lanes_needed)
        while lanes and not choice.is_closed and len(choice.chosen) == before:
            starts = [(lane.due, lane.id) for lane in lanes]
            used = choice.take_from(lanes, most, most_lanes)
            growth = min(2, 1.2 * most / max(1, len(choice.chosen) - before))
            self._lanes_needed = max(math.ceil(used * growth) + 1, self._lanes_needed // 2)
            lanes, most_lanes = [lane for lane in lanes if lane.has_work], 2 * most_lanes
            if starts == [(lane.due, lane.id) for lane in lanes]:
                return
