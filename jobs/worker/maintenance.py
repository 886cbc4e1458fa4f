"""The maintenance that every worker shares, so that there is no scheduler process to run."""

import math
import os
import socket
from collections.abc import Callable, Collection
from datetime import timedelta
from time import monotonic
from uuid import UUID

import msgspec

from jobs.core.conf import setting
from jobs.core.work import HandlerLimits, Limits
from jobs.db import sessions, sql
from jobs.declaring.registry import registry
from jobs.engine import delays, leases, recurring, schedules
from jobs.engine.clock import correct_clock_step
from jobs.models import Worker
from jobs.stats import pending
from jobs.worker.database import Database, is_passing
from jobs.worker.leasing import WRITABLE_SECONDS
from jobs.worker.outcomes import logger
from jobs.worker.polling import Poll

# When one round has left more to do.
AGAIN_SECONDS = 0.02


class Maintenance:
    """`on_moved` is called, with the executions that ended, whenever work may have become ready."""

    def __init__(
        self,
        database: Database,
        name: str,
        queues: Collection[str] | None,
        on_moved: Callable[[dict[UUID, bool]], None],
    ) -> None:
        self._database = database
        self._name = name
        self._queues = queues
        self._on_moved = on_moved
        self._limits: HandlerLimits = {}
        self._lease_seconds = setting("JOBS_LEASE_SECONDS")
        self._declarations = [
            recurring.Declaration(each.name, each.schedule, each.timezone, each.target.fields)
            for each in registry.recurring.values()
        ]
        self._is_starting = True
        self._heartbeat_at = 0.0
        self._sweep = Poll()

    @property
    def next_due(self) -> float:
        return min(self._heartbeat_at, self._sweep.due)

    def set_limits(self, limits: HandlerLimits) -> None:
        self._limits, self._heartbeat_at = limits, 0

    def run_due(self) -> None:
        database = self._database
        # After a failed write, a heartbeat finds out when the database is back.
        if database.is_ready and (monotonic() >= self._heartbeat_at or database.writable_since == math.inf):
            self._heartbeat_at = monotonic() + min(5, self._lease_seconds / 3)
            with database.tolerated("store the schedules", writes=False):
                recurring.declare(self._declarations, starting=self._is_starting)
                self._is_starting = False
                correct_clock_step()
            if database.error and is_passing(database.error):
                self._heartbeat_at = monotonic() + AGAIN_SECONDS
                return
            with database.tolerated("register the worker"):
                self._show_life()
            if database.error and not is_passing(database.error):
                database.writable_since = monotonic()
        if database.is_ready and monotonic() >= self._sweep.due:
            self._run_sweep()

    def sign_off(self) -> None:
        for _ in self._database.last_tries():
            with self._database.tolerated("sign off"):
                Worker.objects.filter(name=self._name).delete()

    def _run_sweep(self) -> None:
        """Each part has its own block, so that an error in one does not hold up the others."""
        database, due = self._database, pending.Due(False, False, False)
        with database.tolerated("look for due work", writes=False), self._sweep.timed():
            due = pending.due(registry.recurring)
        if due.expired_leases and self._may_rescue():
            with database.tolerated("take back expired leases"):
                rescued, ended = leases.rescue(self._limits)
                self._moved(rescued, ended)
                if rescued:
                    logger.warning("Took back %d work items whose lease had expired.", rescued)
        if due.ticks and database.is_ready:
            with database.tolerated("start periodic jobs"):
                self._moved(schedules.fire_ticks(registry.recurring), {})
        if due.due_work and database.is_ready:
            with database.tolerated("release delayed jobs"):
                self._moved(delays.release_due(limits=self._limits), {})

    def _moved(self, count: int, ended: dict[UUID, bool]) -> None:
        self._on_moved(ended)
        if count >= schedules.TICKS_PER_ROUND:
            self._sweep.due = monotonic() + AGAIN_SECONDS

    def _may_rescue(self) -> bool:
        """On SQLite, a lease may have run out only because its worker could not write."""
        database = self._database
        return (
            sessions.has_a_server(database.connection)
            or monotonic() > database.writable_since + WRITABLE_SECONDS
        )

    def _show_life(self) -> None:
        with sql.atomic() as now:
            life = {
                "seen": now,
                "expires": now + timedelta(seconds=self._lease_seconds),
                "handlers": list(self._limits),
                "limits": msgspec.to_builtins(
                    {name: each for name, each in self._limits.items() if each != Limits()}
                ),
            }
            if not Worker.objects.filter(name=self._name).update(**life):
                Worker.objects.filter(expires__lt=now - timedelta(hours=1)).delete()
                Worker.objects.create(
                    name=self._name,
                    host=socket.gethostname(),
                    pid=os.getpid(),
                    queues=None if self._queues is None else list(self._queues),
                    recurring=recurring.versions(self._declarations),
                    started=now,
                    **life,
                )
