"""Decides when a claim is worth trying, and makes it."""

import math
from collections.abc import Collection
from contextlib import nullcontext
from time import monotonic

from jobs.core.conf import setting
from jobs.core.work import Room
from jobs.declaring.registry import registry
from jobs.engine.claim import Claimer, Order
from jobs.stats import pending
from jobs.worker.database import Database, is_passing
from jobs.worker.holdings import Holdings
from jobs.worker.polling import Poll
from jobs.worker.slots import MAX_BATCH, Slots

# While its known work keeps a worker full, it looks for other work this often at most.
FULL_SECONDS = 0.02


class Claiming:
    def __init__(
        self,
        database: Database,
        holdings: Holdings,
        slots: Slots,
        name: str,
        queues: Collection[str] | None,
        order: Order,
    ) -> None:
        self.claimer = Claimer(name, queues, {}, order)
        # Handlers whose work the last claim left, or may have left, for lack of room.
        self.backlog: set[str] = set()
        self._database = database
        self._holdings = holdings
        self._slots = slots
        self._lease_seconds = setting("JOBS_LEASE_SECONDS")
        self._poll = Poll()
        self._has_news = True
        self._asked_at = -math.inf
        self._looked_for: set[str] = set()

    @property
    def next_due(self) -> float:
        if any(map(self._slots.room_for, self.backlog)):
            return 0
        news_due = self._asked_at + FULL_SECONDS * bool(self.backlog) if self._has_news else math.inf
        next_room = self._slots.next_room if self.backlog else math.inf
        return min(
            news_due,
            self._poll.due,
            self.claimer.retry_at,
            next_room if next_room > monotonic() else math.inf,
        )

    def expect_work(self) -> None:
        """Safe from any thread."""
        self._has_news = True

    def claim_if_due(self, most: float) -> None:
        if not self._database.is_ready or monotonic() < self.next_due:
            return
        rooms: dict[str, Room | None] = {}

        def room_for(handler: str) -> Room | None:
            rooms[handler] = self._slots.room_for(handler)
            return rooms[handler]

        is_poll = monotonic() >= self._poll.due
        self._has_news, self._asked_at, batch = False, monotonic(), None
        with (
            self._database.tolerated("claim work", writes=False),
            self._poll.timed() if is_poll else nullcontext(),
        ):
            batch = self.claimer.claim(room_for, int(min(MAX_BATCH, most)))
        self.backlog = {handler for handler, room in rooms.items() if batch or not room}
        if batch:
            self._poll.found_work()
            self._slots.start(self._holdings.add(batch, batch.origin + self._lease_seconds))
        elif self._database.error:
            self.backlog, self._has_news = set(), is_passing(self._database.error)

    def find_unknown_handlers(self) -> bool:
        """Let the registry's finders look, once, for each handler that has work and is not registered."""
        for name in self.claimer.unknown_handlers - self._looked_for:
            self._looked_for.add(name)
            for find in registry.finders:
                find(name)
        return len(registry.handlers) != len(self.claimer.limits)

    def is_drained(self) -> bool:
        """Whether nothing that this worker could run is ready or running anywhere."""

        def any_running() -> bool:
            return any(self.claimer.can_take(*lane) for lane in pending.leased_lanes())

        with self._database.tolerated("look for work", writes=False):
            # Work moves from running to ready and back while we look, so running is read on both sides.
            is_moving = any_running() or pending.due(registry.recurring).due_work or self.claimer.has_work()
            return not (is_moving or any_running())
        return False
