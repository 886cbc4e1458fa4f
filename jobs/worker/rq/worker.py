"""The worker class for django-rq's `rqworker` and `rqworker-pool`.

The process that RQ starts becomes our supervisor. RQ's own loop runs in a forked companion, where it
registers the worker in Redis, obeys RQ's commands and runs the project's ordinary RQ jobs. That loop
blocks or exits when Redis fails, which this way cannot touch our work.
"""

import logging
import math
import sys
from contextlib import suppress
from time import monotonic, sleep
from typing import Any

import redis
import rq
from django.db import Error
from redis import RedisError
from rq import worker_registration
from rq.exceptions import StopRequested

from jobs.db.schema import require_current_schema
from jobs.declaring.registry import registry
from jobs.errors import JobsError
from jobs.worker.companion import Companion
from jobs.worker.logs import show_worker_log
from jobs.worker.supervisor import Supervisor

# RQ checks on its registration each time that it has waited this long for a job.
DEQUEUE_SECONDS = 5
# In burst mode, RQ's loop with no job for this long can only be waiting for a Redis that hangs.
BURST_PATIENCE_SECONDS = 10


class Worker(rq.Worker):
    max_connection_wait_time = 1.0

    def work(  # type: ignore[override]
        self,
        burst: bool = False,
        logging_level: str | None = None,
        max_jobs: int | None = None,
        max_idle_time: int | None = None,
        **options: Any,
    ) -> bool:
        show_worker_log(None if logging_level == "INFO" else logging_level)
        supervisor = Supervisor(self.queue_names())
        try:
            registry.load()
            with suppress(Error):  # The supervisor waits for a database that is away.
                require_current_schema()
        except JobsError as error:
            sys.exit(str(error))
        options |= {"burst": burst, "logging_level": logging_level, "max_jobs": max_jobs}
        companion = self._companion = Companion(lambda: self._run_rq(options), self._kill_any_horse)

        def keep_in_step() -> None:
            """RQ's options apply to both kinds of job together."""
            companion.revive()
            supervisor.max_items = (max_jobs or math.inf) - companion.jobs_run
            supervisor.burst = burst and (companion.is_done or companion.idle_for > BURST_PATIENCE_SECONDS)
            idle_for = min(monotonic() - supervisor.last_busy, companion.idle_for)
            if (companion.is_done and not burst) or idle_for > (max_idle_time or math.inf):
                supervisor.stopping.ask()

        supervisor.stopping.on_asked = companion.ask_to_stop
        companion.start()
        try:
            supervisor.run(keep_in_step)
        finally:
            companion.dismiss(lambda: supervisor.stopping.forced)
        return supervisor.items_run + companion.jobs_run > 0

    def _set_ip_address(self, connection: Any) -> None:
        # RQ asks Redis for this in __init__, which would keep the worker from starting while Redis is down.
        self.ip_address = "unknown"

    # All that follows runs in the companion.

    def _run_rq(self, options: dict[str, Any]) -> bool:
        """Returns whether RQ's loop ended because it was meant to."""
        self.log.addFilter(_is_not_about_an_outage)
        while not self._reach_redis():
            if options["burst"]:
                return True
            sleep(1)
        # A signal that comes while RQ is signing off raises StopRequested.
        with suppress(RedisError, StopRequested):
            if self._companion.is_a_successor:  # RQ refuses a name whose last holder did not sign off.
                self.connection.delete(self.key)
            super().work(**options)
            has_done_enough = self._companion.jobs_run >= (options["max_jobs"] or math.inf)
            return bool(options["burst"] or has_done_enough or self._shutdown_requested_date)
        return False

    def _reach_redis(self) -> bool:
        with suppress(RedisError):
            super()._set_ip_address(self.connection)
            return True
        return False

    def dequeue_job_and_maintain_ttl(self, timeout: int | None, max_idle_time: int | None = None) -> Any:
        return super().dequeue_job_and_maintain_ttl(timeout and min(timeout, DEQUEUE_SECONDS), max_idle_time)

    def heartbeat(self, timeout: int | None = None, pipeline: Any = None) -> None:
        if pipeline is None and not self.is_horse:
            if not self.connection.hexists(self.key, "birth"):  # Redis has lost its data.
                self.connection.hset(self.key, mapping=self.serialize())
                worker_registration.register(self)
            # RQ's scheduler dies with Redis, and RQ would notice only after ten minutes.
            # One started during a shutdown could miss its signal, and RQ would wait for it for ever.
            scheduler = self.scheduler and not self._shutdown_requested_date and self.scheduler._process
            if scheduler and not scheduler.is_alive():
                self.scheduler.acquire_locks(auto_start=True)
        super().heartbeat(timeout, pipeline)

    def execute_job(self, job: Any, queue: Any) -> None:
        with self._companion.busy():
            try:
                super().execute_job(job, queue)
            finally:
                if self.horse_pid:  # Redis failed while RQ was watching the job, which may yet succeed.
                    self.wait_for_horse()

    def unsubscribe(self) -> None:
        """RQ's own can wait a minute for its listening thread, which ends with this process anyway."""

    def request_force_stop(self, signum: int, frame: Any) -> None:
        """Only the supervisor knows a second signal from the first one passed on."""

    def _kill_any_horse(self) -> None:
        if self.horse_pid:
            self.kill_horse()


def _is_not_about_an_outage(record: logging.LogRecord) -> bool:
    """RQ logs each try at reconnecting, and each time that it gives up. The supervisor says it once."""
    if "quitting" in str(record.msg) and record.exc_info:
        return not isinstance(record.exc_info[1], redis.ConnectionError)
    return "could not connect to Redis" not in str(record.msg)
