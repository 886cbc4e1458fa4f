"""The worker class for django-rq's `rqworker` and `rqworker-pool`.

The process that RQ starts becomes our supervisor. RQ's own loop runs unchanged in a forked companion,
where it registers the worker in Redis, obeys RQ's commands and runs the project's ordinary RQ jobs. That
loop blocks or exits when Redis fails, which this way cannot touch our work.
"""

import logging
import math
import multiprocessing
import os
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.process import BaseProcess
from time import monotonic, sleep
from typing import Any

import rq
from django.core.management import CommandError
from django.db import Error
from redis import RedisError
from rq import worker_registration

from jobs.engine.schema import require_current_schema
from jobs.errors import JobsError
from jobs.registry import registry
from jobs.worker.processes import fork, on_stop_signal
from jobs.worker.supervisor import Supervisor

LEVELS = {"DEBUG": logging.DEBUG, "WARNING": logging.WARNING}
# The companion's exit status when RQ's loop ended without being asked to.
INTERRUPTED = 75


class Worker(rq.Worker):
    def work(self, burst: bool = False, logging_level: str | None = None, **options: Any) -> bool:  # type: ignore[override]
        try:
            registry.load()
            with suppress(Error):  # The supervisor waits for a database that is away.
                require_current_schema()
        except JobsError as error:
            raise CommandError(str(error)) from None
        logging.getLogger("jobs").setLevel(LEVELS.get(logging_level or "", logging.INFO))
        self._options = {"burst": burst, "logging_level": logging_level, **options}
        self._supervisor = Supervisor(self.queue_names(), burst, options.get("max_jobs") or math.inf)
        self._is_busy = multiprocessing.RawValue("b")
        self._companion = self._start_companion(again=False)
        try:
            self._supervisor.run(self._mind_companion)
        finally:
            self._dismiss_companion()
        return self._supervisor.items_run > 0

    def _set_ip_address(self, connection: Any) -> None:
        # RQ asks Redis for this in __init__, which would keep the worker from starting while Redis is down.
        self.ip_address = "unknown"

    def heartbeat(self, timeout: int | None = None, pipeline: Any = None) -> None:
        if pipeline is None and not self.connection.hexists(self.key, "birth"):  # Redis was flushed.
            self.connection.hset(self.key, mapping=self.serialize())  # type: ignore[arg-type]
            worker_registration.register(self)
        super().heartbeat(timeout, pipeline)

    def execute_job(self, job: Any, queue: Any) -> None:
        self._is_busy.value = True
        try:
            super().execute_job(job, queue)
        finally:
            self._is_busy.value = False

    def _start_companion(self, again: bool) -> BaseProcess:
        supervisor = os.getpid()
        self._companion_started = monotonic()
        self._is_busy.value = False
        return fork(lambda: self._run_rq(supervisor, again))

    def _mind_companion(self) -> None:
        status, supervisor = self._companion.exitcode, self._supervisor
        if status == 0 and not supervisor.burst:
            # RQ was told to stop, or reached --max-jobs or --max-idle-time. We must be idle as long.
            if monotonic() - supervisor.last_busy >= (self._options.get("max_idle_time") or 0):
                supervisor.stopping.asked = True
        elif status and monotonic() > self._companion_started + 1:
            self._companion = self._start_companion(again=True)

    def _dismiss_companion(self) -> None:
        """Let RQ finish its job, or in burst mode its queue, unless a signal says otherwise."""
        stopping, companion = self._supervisor.stopping, self._companion
        told = None
        while companion.is_alive():
            if told is None and (stopping.asked or not self._supervisor.burst):
                companion.terminate()
                told = monotonic()
            # With no job of its own, all that it can be waiting for is a Redis that does not answer.
            if stopping.forced or (told and monotonic() > told + 1 and not self._is_busy.value):
                os.kill(companion.pid or 0, signal.SIGUSR1)
            companion.join(0.05)

    def _run_rq(self, supervisor: int, again: bool) -> None:
        os.setpgrp()  # Signals from a terminal reach it only through the supervisor.
        on_stop_signal(lambda *_: os._exit(0))
        signal.signal(signal.SIGUSR1, self._abandon)
        threading.Thread(target=self._follow, args=(supervisor,), daemon=True).start()
        while True:
            try:
                super()._set_ip_address(self.connection)
                break
            except RedisError:
                if self._options["burst"]:
                    sys.exit(0)
                sleep(1)
        with suppress(RedisError):
            if again:  # RQ refuses a name whose last holder did not sign off.
                self.connection.delete(self.key)
            super().work(**self._options)
            limited = any(self._options.get(name) for name in ("burst", "max_jobs", "max_idle_time"))
            if limited or self._shutdown_requested_date:
                sys.exit(0)
        sys.exit(INTERRUPTED)

    def _follow(self, supervisor: int) -> None:
        while os.getppid() == supervisor:
            sleep(0.5)
        self._abandon()

    def _abandon(self, *_: object) -> None:
        """End at once, with RQ's work horse and scheduler."""
        if self.horse_pid:
            self.kill_horse()
        os.killpg(0, signal.SIGKILL)
