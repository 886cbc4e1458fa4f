"""The worker's loop: claim a batch, watch the child run it, store the outcomes."""

import math
import os
import secrets
import socket
from collections.abc import Callable, Collection
from time import monotonic
from uuid import UUID

from django.db import connections

from jobs.core.conf import setting
from jobs.core.work import START_WITHIN_SECONDS
from jobs.declaring.registry import registry
from jobs.engine import leases, wakeups
from jobs.engine.claim import MAX_BATCH, Claimer
from jobs.engine.settle import settle
from jobs.stats import pending
from jobs.worker.announce import announce
from jobs.worker.attempt import logger
from jobs.worker.child import Child
from jobs.worker.outage import RETRY_SECONDS, Outage
from jobs.worker.pacing import Pacing
from jobs.worker.scribe import Scribe
from jobs.worker.shift import Shift
from jobs.worker.stopping import Stopping
from jobs.worker.upkeep import POLL_SECONDS, Upkeep

# Each renewal also asks whether the handler should stop, which has to happen within 2 s.
RENEW_SECONDS = 0.5


class Supervisor:
    def __init__(self, queues: Collection[str] | None, burst: bool = False) -> None:
        self.name = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(2)}"
        self.queues = queues
        self.burst = burst
        self.max_items = math.inf
        self.items_run = 0
        self.last_busy = monotonic()
        self.stopping = Stopping()
        self._lease_seconds = setting("JOBS_LEASE_SECONDS")
        self._claimer = Claimer(self.name, queues, {})
        self._looked_for: set[str] = set()
        self._pacing = Pacing()
        self._outage = Outage()
        self._ended: dict[UUID, bool] = {}
        self._upkeep = Upkeep(self.name, queues, self._ended.update)
        self._scribe = Scribe(self._ended.update)
        self._child: Child | None = None
        self._has_said_stopping = False

    def run(self, each_turn: Callable[[], None] = lambda: None) -> None:
        """`each_turn` is called before each batch, and at least twice a second."""
        self._each_turn = each_turn
        self._take_on_handlers()
        self._live_child()  # Before any thread: a copy would inherit the locks of imports under way.
        logger.info("Worker %s started, serving %s.", self.name, ", ".join(self.queues or ["every queue"]))
        wakeups.listen(lambda queue: self.stopping.ring() if queue in (self.queues or [queue]) else None)
        expect_work = True
        try:
            while True:
                self._turn()
                if self.stopping.asked or self.items_run >= self.max_items:
                    break
                if self._work(expect_work):
                    expect_work = True
                elif self.burst and self._is_drained():
                    break
                else:
                    expect_work = self._rest()
        finally:
            self._scribe.finish()
            self._announce()
            if self._child:
                self._child.retire()
            with self._outage.tolerated():
                self._upkeep.sign_off()
            connections.close_all()
            self.stopping.close()
        logger.info("Worker %s stopped after %d work items.", self.name, self.items_run)

    def _turn(self) -> None:
        self._each_turn()
        if self.stopping.asked and not self._has_said_stopping:
            self._has_said_stopping = True
            logger.info("Worker %s is stopping once its job ends; a second signal hands it back.", self.name)

    def _work(self, expect_work: bool) -> bool:
        """Run one batch, if there is one."""
        child = self._live_child()
        shift = None
        with self._outage.tolerated():
            self._upkeep.run_due()
            self._upkeep.prune_if_due()
        if not self._outage.is_on:
            with self._outage.tolerated():
                # An idle worker only reads: on SQLite a claim takes the write lock.
                if not self.stopping.asked and (expect_work or self._claimer.lanes()):
                    shift = self._claim(child)
        if shift:
            self._see_through(shift)
        # What the scribe stores may be new work, such as children.
        is_busy = shift is not None or self._scribe.finish()
        self._announce()
        return self._find_strangers() or is_busy

    def _announce(self) -> None:
        # Receivers are the project's code and may be slow, so they run while no lease needs renewing.
        if self._ended:
            with self._outage.tolerated():
                announce(self._ended)
                self._ended.clear()

    def _claim(self, child: Child) -> Shift | None:
        asked_at = monotonic()
        batch = self._claimer.claim(
            self._pacing.share_of, int(min(MAX_BATCH, self.max_items - self.items_run))
        )
        if batch is None:
            return None
        origin = monotonic()
        # A claim that was held up may have been cancelled since, or have lost its lease.
        if origin > asked_at + START_WITHIN_SECONDS:
            if not leases.is_intact(batch):
                self._ended.update(settle(batch, [(work, None) for work in batch.work]))
                return None
            origin = monotonic()
        return Shift(batch, child, origin, asked_at + self._lease_seconds)

    def _see_through(self, shift: Shift) -> None:
        wake_at = renew_at = shift.last_start
        while not shift.is_over:
            self.stopping.wait(wake_at, shift.child.pipe)
            self.last_busy = monotonic()
            shift.catch_up()
            if self.stopping.forced and not shift.is_over:
                shift.stop()
            elif not shift.is_over and monotonic() > shift.last_start:
                shift.set_deadline()
                if monotonic() >= renew_at:
                    self._renew(shift)
                    renew_at = monotonic() + min(RENEW_SECONDS, self._lease_seconds / 4)
                with self._outage.tolerated():
                    self._upkeep.run_due()
                self._turn()
                wake_at = min(renew_at, self._upkeep.next_due)
        shift.child.stand_down()
        if self._scribe.take(shift.batch, shift.reports, shift.lease_ends):
            self._count(shift)
        while not self._store(shift) and monotonic() < shift.lease_ends:
            self.stopping.wait(monotonic() + RETRY_SECONDS)

    def _renew(self, shift: Shift) -> None:
        asked_at = monotonic()
        if self._store(shift) and (work := shift.running):
            with self._outage.tolerated():
                if leases.renew(shift.batch, work, shift.so_far()):
                    shift.lease_ends = asked_at + self._lease_seconds
                    shift.set_deadline()
                else:
                    shift.stop()

    def _store(self, shift: Shift) -> bool:
        if shift.reports:
            with self._outage.tolerated():
                self._ended.update(settle(shift.batch, shift.reports))
                self._count(shift)
        return not shift.reports

    def _count(self, shift: Shift) -> None:
        self._pacing.learn(shift.reports)
        self.items_run += sum(outcome is not None for _, outcome in shift.reports)
        shift.reports = []

    def _rest(self) -> bool:
        """Wait for the next poll, or less. Returns whether there is reason to expect work."""
        if self._claimer.lost_race and not self._outage.is_on:
            self._claimer.lost_race = False
            self.stopping.wait(monotonic() + 0.02)
            return True
        if monotonic() > self.last_busy + POLL_SECONDS:
            # What comes next may be slow, and idle workers should share it from the first item.
            self._pacing = Pacing()
        until = min(monotonic() + POLL_SECONDS, self._upkeep.next_due, self._upkeep.prune_due)
        return self.stopping.wait(monotonic() + RETRY_SECONDS if self._outage.is_on else until)

    def _is_drained(self) -> bool:
        def any_running() -> bool:
            return any(self._claimer.can_take(*lane) for lane in pending.leased_lanes())

        with self._outage.tolerated():
            # Work moves from running to ready and back while we look, so running is read on both sides.
            is_moving = any_running() or pending.chores(registry.recurring).due_work or self._claimer.lanes()
            return not (is_moving or any_running())
        return False

    def _live_child(self) -> Child:
        if self._child and not self._child.is_alive:
            self._child.retire()
            self._child = None
        if not self._child:
            self._scribe.finish()  # Its connection must not be copied.
            self._child = Child()
        return self._child

    def _take_on_handlers(self) -> None:
        self._claimer.limits = registry.limits()

    def _find_strangers(self) -> bool:
        """Let the registry's finders look, once, for each handler that has work and is not registered."""
        for name in self._claimer.strangers - self._looked_for:
            self._looked_for.add(name)
            for find in registry.finders:
                find(name)
        if len(registry.handlers) == len(self._claimer.limits):
            return False
        self._take_on_handlers()
        self._upkeep.announce_handlers()
        self._live_child().kill()  # Its copy of the registry is out of date.
        return True
