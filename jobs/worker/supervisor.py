"""The worker's loop: collect what handlers have reported, store it, and claim what there is room for."""

import gc
import math
import sys
from collections.abc import Callable, Collection
from time import monotonic
from uuid import UUID

from django.db import connections

from jobs import middleware
from jobs.declaring.registry import registry
from jobs.engine import wakeups
from jobs.engine.claim import Order
from jobs.worker.background import Background
from jobs.worker.claiming import Claiming
from jobs.worker.database import Database
from jobs.worker.handler_processes import HandlerProcesses
from jobs.worker.holdings import Holdings
from jobs.worker.leasing import Leasing
from jobs.worker.maintenance import Maintenance
from jobs.worker.outcomes import logger
from jobs.worker.polling import POLL_SECONDS
from jobs.worker.processes import worker_name
from jobs.worker.results import ResultWriter
from jobs.worker.slots import MAX_BATCH, Slots
from jobs.worker.stopping import Stopping

# Fewer outcomes than this are stored sooner than they could be handed to a thread.
MANY_REPORTS = 200
# With Python's 5 ms, each statement of a claim could wait that long for the thread that stores outcomes.
SWITCH_SECONDS = 0.0005


class Supervisor:
    def __init__(
        self, queues: Collection[str] | None, burst: bool = False, order: Order = "priority"
    ) -> None:
        self.name = worker_name()
        self.queues = queues
        self.burst = burst
        self.max_items = math.inf
        self.last_busy = monotonic()
        self.stopping = Stopping()
        self._order = order
        self._holdings = Holdings()
        self._has_said_stopping = False

    @property
    def items_run(self) -> int:
        return self._holdings.items_run

    def run(self, each_turn: Callable[[], None] = lambda: None) -> None:
        """`each_turn` is called before each claim, and at least twice a second."""
        self._start()
        logger.info("Worker %s started, serving %s.", self.name, ", ".join(self.queues or ["every queue"]))
        is_clean = False
        try:
            readable: Collection[int] = ()
            while True:
                self._processes.catch_up(readable)
                each_turn()
                self._turn()
                if self._is_finished():
                    break
                readable = self.stopping.wait(self._next_due(), self._processes.descriptors)
            is_clean = not self._holdings.batches
        finally:
            self._shut_down(is_clean)
        logger.info("Worker %s stopped after %d work items.", self.name, self.items_run)

    def _start(self) -> None:
        holdings = self._holdings
        # Before any thread of ours: the watchdog would inherit its locks.
        self._processes = HandlerProcesses(holdings)
        gc.freeze()  # A drain makes garbage so fast that walking Django's objects each time would show.
        sys.setswitchinterval(SWITCH_SECONDS)
        database = self._database = Database()
        self._slots = Slots(self._processes, holdings)
        self._claiming = Claiming(database, holdings, self._slots, self.name, self.queues, self._order)
        self._leasing = Leasing(database, holdings, self._processes)
        self._results = ResultWriter(database, holdings, self._on_stored, self.stopping.ring)
        self._maintenance = Maintenance(database, self.name, self.queues, self._on_stored)
        self._background = Background(database.is_connected)
        self._take_on_handlers()
        wakeups.listen(self._on_wake, database.is_connected)

    def _turn(self) -> None:
        if self.stopping.asked and not self._has_said_stopping:
            self._has_said_stopping = True
            logger.info(
                "Worker %s is stopping once its jobs end; a second signal hands them back.", self.name
            )
        if self.stopping.forced:
            for process in self._processes:
                if process.is_busy:
                    process.kill()
        self._leasing.run_due()
        self._results.store(self._is_busy)
        # Before the first claim too, so that schedules are declared and due work is ready.
        self._maintenance.run_due()
        if self._may_claim:
            self._claiming.claim_if_due(self._allowance)
            if self._claiming.find_unknown_handlers():
                self._take_on_handlers()
        self._leasing.allow_for_a_lock()
        if self._holdings.batches:
            self.last_busy = monotonic()
        elif self._background.has_no_connection and self._database.is_ready:
            self._background.send_signals(self._database)

    def _is_busy(self) -> bool:
        """Whether there is more to do than to wait for outcomes to be stored."""
        return (
            len(self._holdings.reports) >= MANY_REPORTS
            or any(process.is_busy for process in self._processes)
            or any(registry.handlers[name].slots > 1 for name in self._claiming.backlog)
        )

    @property
    def _allowance(self) -> float:
        """How many more items it may take before `max_items`."""
        return self.max_items - self.items_run - self._holdings.in_use.total()

    @property
    def _may_claim(self) -> bool:
        is_behind = len(self._holdings.reports) > MAX_BATCH or self._background.is_behind
        return not (self.stopping.asked or is_behind) and self._allowance > 0

    def _next_due(self) -> float:
        for_the_database = min(
            self._leasing.next_due,
            self._results.next_due,
            self._maintenance.next_due,
            self._claiming.next_due if self._may_claim else math.inf,
        )
        return min(
            max(for_the_database, self._database.retry_at),
            self._processes.next_due,
            monotonic() + POLL_SECONDS,
        )

    def _is_finished(self) -> bool:
        held = self._holdings.batches.values()
        if self._has_said_stopping or self.items_run >= self.max_items:
            # Once its lease is over, the database would refuse what is still to be stored.
            is_too_late = all(monotonic() > each.lease_ends for each in held)
            return is_too_late and not any(process.is_busy for process in self._processes)
        is_idle = not held and self._claiming.next_due > monotonic() and self._database.is_ready
        return self.burst and is_idle and self._claiming.is_drained()

    def _shut_down(self, is_clean: bool) -> None:
        self._results.close()
        self._background.close(self._database)
        self._maintenance.sign_off()
        self._processes.close(wait=is_clean)
        middleware.flush()
        self._database.close()
        connections.close_all()
        self.stopping.close()

    def _on_stored(self, ended: dict[UUID, bool]) -> None:
        self._background.announce(ended)
        self._claiming.expect_work()

    def _on_wake(self, queues: list[str]) -> None:
        if not (queues and self.queues) or any(queue in self.queues for queue in queues):
            self._claiming.expect_work()
            self.stopping.ring()

    def _take_on_handlers(self) -> None:
        limits = self._claiming.claimer.limits = self._results.limits = registry.handler_limits()
        self._maintenance.set_limits(limits)
        self._claiming.expect_work()
