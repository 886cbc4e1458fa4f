"""The chores that every worker shares, so that there is no scheduler process to run."""

import math
import os
import socket
from collections.abc import Callable, Collection
from datetime import timedelta
from time import monotonic
from uuid import UUID

from jobs.core.conf import setting
from jobs.db import sql
from jobs.declaring.registry import registry
from jobs.engine import leases, schedules
from jobs.engine.prune import prune
from jobs.models import Worker
from jobs.stats import counts, pending
from jobs.worker.attempt import logger

POLL_SECONDS = 0.25
PRUNE_BATCH = 1_000


class Upkeep:
    def __init__(
        self, name: str, queues: Collection[str] | None, on_ended: Callable[[dict[UUID, bool]], None]
    ) -> None:
        self.name = name
        self.queues = queues
        self.on_ended = on_ended
        self.lease = setting("JOBS_LEASE_SECONDS")
        # Each chore returns the seconds until it is next due.
        self._due: dict[Callable[[], float], float] = dict.fromkeys(
            (self._declare, self._show_life, self.sweep, self._fold), 0
        )
        self.prune_due = 0 if setting("JOBS_AUTO_PRUNE") else math.inf

    @property
    def next_due(self) -> float:
        return min(self._due.values())

    def run_due(self) -> None:
        for chore, due in self._due.items():
            if monotonic() >= due:
                self._due[chore] = monotonic() + POLL_SECONDS  # In case it raises.
                wait = chore()
                self._due[chore] = monotonic() + wait

    def prune_if_due(self) -> None:
        """Not for a worker that holds a lease: jobs with many work items take long to remove."""
        if monotonic() >= self.prune_due:
            self.prune_due = monotonic() + 5
            if prune(PRUNE_BATCH) == PRUNE_BATCH:
                self.prune_due = monotonic() + 0.05

    def sweep(self) -> float:
        chores = pending.chores(registry.recurring)
        moved = 0
        if chores.expired_leases:
            rescued, ended = leases.rescue()
            self.on_ended(ended)
            if rescued:
                logger.warning("Took back %d work items whose lease had expired.", rescued)
        if chores.ticks:
            moved += schedules.fire_ticks(registry.recurring)
        if chores.due_work:
            moved += schedules.release_due()
        return 0.02 if moved >= schedules.TICKS_PER_ROUND else POLL_SECONDS

    def announce_handlers(self) -> None:
        self._due[self._show_life] = 0

    def sign_off(self) -> None:
        Worker.objects.filter(name=self.name).delete()

    def _declare(self) -> float:
        for recurring in registry.recurring.values():
            schedules.declare(recurring)
        return math.inf

    def _show_life(self) -> float:
        with sql.atomic() as now:
            life = {
                "seen": now,
                "expires": now + timedelta(seconds=self.lease),
                "handlers": list(registry.handlers),
            }
            if not Worker.objects.filter(name=self.name).update(**life):
                Worker.objects.filter(expires__lt=now - timedelta(hours=1)).delete()
                Worker.objects.create(
                    name=self.name,
                    host=socket.gethostname(),
                    pid=os.getpid(),
                    queues=None if self.queues is None else list(self.queues),
                    recurring=list(registry.recurring),
                    started=now,
                    **life,
                )
        return float(min(5, self.lease / 3))

    def _fold(self) -> float:
        counts.fold()
        return 5
