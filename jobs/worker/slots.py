"""Says how much of each handler's work a worker has room for, and gives claimed work to the right process."""

import math
from collections import defaultdict
from time import monotonic
from typing import Any, NamedTuple

from jobs.core.work import Report, Room, Work
from jobs.declaring.handler import Handler
from jobs.declaring.registry import registry
from jobs.worker.handler_process import HandlerProcess
from jobs.worker.handler_processes import HandlerProcesses
from jobs.worker.holdings import Held, Holdings
from jobs.worker.messages import Kind
from jobs.worker.pacing import BATCH_SECONDS

MAX_BATCH = 1_000
# What a shared process, and what new processes, can be sure to start in time.
MOST_UNSTARTED = 500
MOST_FORKING = 4
MOST_EXITING = 32
MOST_SUSPECTS = 16
# An item that was lost this often is near to being charged, so no other suspect joins it in a worker.
LAST_CHANCE_LOSSES = 3
# The next batch of quick jobs is claimed this long before the one that is running should end.
AHEAD_SECONDS = 0.015
# Suspects run only between batches, so now and then none is claimed ahead.
GAP_SECONDS = 2


class _Destination(NamedTuple):
    kind: Kind
    # Which group of suspects, or which item that runs alone.
    group: int = 0
    is_single_use: bool = False


class Slots:
    def __init__(self, processes: HandlerProcesses, holdings: Holdings) -> None:
        self._processes = processes
        self._holdings = holdings
        # Of the latest batch for the serial process: its first number, its length, and when it began.
        self._latest_first = 0
        self._latest_seconds = math.inf
        self._latest_began: float | None = None
        self._last_gap = 0.0

    @property
    def next_room(self) -> float:
        """When the serial process will be near enough to the end of its batch to be given another."""
        serial = self._processes.current(Kind.SERIAL)
        if not serial or not serial.is_busy or monotonic() > self._last_gap + GAP_SECONDS:
            return math.inf
        if self._latest_began is None:
            if next(iter(serial.running or serial.waiting)) < self._latest_first:
                return math.inf
            self._latest_began = monotonic()
        ends = self._latest_began + self._latest_seconds
        return ends - AHEAD_SECONDS if monotonic() < ends + AHEAD_SECONDS else math.inf

    def room_for(self, name: str) -> Room | None:
        handler = registry.handlers[name]
        alone = [each for each in self._processes if each.is_single_use]
        forks = MOST_FORKING - sum(bool(each.waiting) for each in alone)
        if not self._processes.can_start_another or sum(each.is_closed for each in alone) > MOST_EXITING:
            forks = 0
        suspects = [work for each in alone for _, work in each.given() if work.suspect]
        is_last_chance = any(work.losses >= LAST_CHANCE_LOSSES for work in suspects)
        takes_suspects = forks > 0 and len(suspects) < MOST_SUSPECTS and not is_last_chance
        free = handler.slots - self._holdings.in_use[name]
        if handler.isolated:
            return Room(min(free, forks), suspects=takes_suspects) if min(free, forks) > 0 else None
        kind = _kind(handler)
        process = self._processes.current(kind)
        if process.stalled_at if process else not self._processes.can_start_another:
            return None
        if kind.is_shared:
            free = min(free, MOST_UNSTARTED - (len(process.waiting) if process else 0))
            return Room(free, suspects=takes_suspects) if free > 0 else None
        if any(_kind(registry.handlers[work.handler]) is Kind.SERIAL for work in suspects):
            return None
        share = self._processes.pacing.share_of(name)
        if not (process and process.is_busy):
            return Room(MAX_BATCH, share, takes_suspects)
        return Room(MAX_BATCH, share, suspects=False) if monotonic() >= self.next_room else None

    def start(self, held: Held) -> None:
        for destination, work in self._sorted(held.batch.work).items():
            if not (process := self._processes.take(*destination)):
                held.unstarted -= len(work)
                self._holdings.report([Report(held.batch, each, None) for each in work])
            elif destination == (Kind.SERIAL, 0, False):
                self._start_in_turn(process, held, work)
            else:
                process.start(held, work)

    def _start_in_turn(self, process: HandlerProcess, held: Held, work: list[Work]) -> None:
        self._latest_began = None
        if not process.is_busy:
            self._latest_began = self._last_gap = monotonic()
        self._latest_first = process.start(held, work)
        # After a lone job, which may be slow or a link in a chain, its outcome is stored first.
        share = self._processes.pacing.share_of_all(work)
        self._latest_seconds = share * BATCH_SECONDS if len(work) > 1 else math.inf

    def _sorted(self, batch: list[Work]) -> dict[_Destination, list[Work]]:
        handlers = {name: registry.handlers[name] for name in {work.handler for work in batch}}
        kinds = {name: _kind(handler) for name, handler in handlers.items()}
        suspects = self._processes.suspects
        is_plain = not (
            suspects.crashes or batch[0].suspect or any(each.isolated for each in handlers.values())
        )
        if is_plain and len(set(kinds.values())) == 1:
            return {_Destination(kinds[batch[0].handler]): batch}
        destinations = defaultdict(list)
        for place, work in enumerate(batch):
            kind = kinds[work.handler]
            if work.suspect or handlers[work.handler].isolated:
                destination = _Destination(Kind.SERIAL if kind is Kind.THREADS else kind, place, True)
            else:
                destination = _Destination(kind, suspects.group_of(work) if kind.is_shared else 0)
            destinations[destination].append(work)
        return destinations


def _kind(handler: Handler[..., Any]) -> Kind:
    if handler.is_async:
        return Kind.COROUTINES
    return Kind.THREADS if handler.slots > 1 else Kind.SERIAL
