"""The worker class for django-rq's `rqworker` and `rqworker-pool`.

The process that RQ starts becomes our supervisor. RQ's own loop runs in a forked process, where it
registers the worker in Redis, obeys RQ's commands and runs the project's ordinary RQ jobs. That loop
blocks or exits when Redis fails, which this way cannot touch our work.
"""

import logging
import math
import sys
from contextlib import nullcontext, suppress
from time import monotonic, sleep
from typing import Any

import redis
from django.db import Error, connection
from redis import RedisError
from rq import worker_registration
from rq.exceptions import StopRequested
from rq.worker import DequeueStrategy, RandomWorker, RoundRobinWorker

from jobs.db.schema import require_current_schema
from jobs.declaring.registry import registry
from jobs.engine.claim import Order
from jobs.errors import JobsError
from jobs.worker.logs import show_worker_log
from jobs.worker.outcomes import logger
from jobs.worker.rq.recording import RecordingWorker
from jobs.worker.rq_process import Ending, RQProcess
from jobs.worker.supervisor import Supervisor

# RQ checks on its registration each time that it has waited this long for a job.
DEQUEUE_SECONDS = 5
# In burst mode, RQ's loop with no job for this long can only be waiting for a Redis that hangs.
BURST_PATIENCE_SECONDS = 10


class Worker(RecordingWorker):
    max_connection_wait_time = 1.0
    _checked_at = 0.0
    _rq_process: RQProcess | None = None

    def work(  # type: ignore[override]
        self,
        burst: bool = False,
        logging_level: str | None = None,
        max_jobs: int | None = None,
        max_idle_time: int | None = None,
        **options: Any,
    ) -> bool:
        options |= {"burst": burst, "logging_level": logging_level, "max_jobs": max_jobs}
        if connection.in_atomic_block:  # A project's test, whose transaction no other process could see.
            return bool(super().work(max_idle_time=max_idle_time, **options))
        show_worker_log(None if logging_level == "INFO" else logging_level)
        supervisor = Supervisor(self.queue_names(), order=self._order(options))
        try:
            registry.load()
            with suppress(Error):  # The supervisor waits for a database that is away.
                require_current_schema()
        except JobsError as error:
            sys.exit(str(error))
        process: RQProcess = RQProcess(lambda: self._run_rq(process, options), self._kill_any_horse)
        self._rq_process = process

        def keep_in_step() -> None:
            """RQ's options apply to both kinds of job together."""
            process.revive()
            is_done = process.ending is not None
            supervisor.max_items = (max_jobs or math.inf) - process.jobs_run
            supervisor.burst = burst and (is_done or process.idle_for > BURST_PATIENCE_SECONDS)
            idle_for = min(monotonic() - supervisor.last_busy, process.idle_for)
            if (is_done and not burst) or idle_for > (max_idle_time or math.inf):
                supervisor.stopping.ask()

        supervisor.stopping.on_asked = process.ask_to_stop
        process.start()
        try:
            process.wait_until_under_way()
            if process.ending is not Ending.NAME_TAKEN:
                supervisor.run(keep_in_step)
        finally:
            process.stop(lambda: supervisor.stopping.forced)
        if process.ending is Ending.NAME_TAKEN:
            sys.exit(f"There exists an active worker named {self.name!r} already.")
        if process.ending is Ending.REDIS_REFUSED:
            sys.exit("Redis refused the password, so no ordinary RQ job was run.")
        return supervisor.items_run + process.jobs_run > 0

    def _order(self, options: dict[str, Any]) -> Order:
        """Our jobs are taken from the queues in the order that RQ's are."""
        strategy = options.get("dequeue_strategy")
        if strategy == DequeueStrategy.ROUND_ROBIN or isinstance(self, RoundRobinWorker):
            return "round_robin"
        return "random" if strategy == DequeueStrategy.RANDOM or isinstance(self, RandomWorker) else "listed"

    def _set_ip_address(self, *_: Any) -> None:
        # RQ asks Redis for this in __init__, which would keep the worker from starting while Redis is down.
        self.ip_address = "unknown"

    # All that follows runs in RQ's process.

    def _run_rq(self, process: RQProcess, options: dict[str, Any]) -> Ending:
        self.log.addFilter(_is_not_about_an_outage)
        if (ending := self._reach_redis(process, options["burst"])) is not None:
            return ending
        # A signal that comes while RQ is signing off raises StopRequested.
        with suppress(RedisError, StopRequested):
            if not self._take_name(process):
                return Ending.NAME_TAKEN
            process.say_under_way()
            super().work(**options)
            has_done_enough = process.jobs_run >= (options["max_jobs"] or math.inf)
            if options["burst"] or has_done_enough or self._shutdown_requested_date:
                return Ending.DONE
        return Ending.REDIS_FAILED

    def _reach_redis(self, process: RQProcess, burst: bool) -> Ending | None:
        """Wait for Redis. In burst mode, say instead how to end without it."""
        has_said_so = False
        while True:
            try:
                self.connection.ping()
                super()._set_ip_address(self.connection)
                return None
            except RedisError as error:
                is_refusal = isinstance(error, redis.AuthenticationError)
                if is_refusal and not has_said_so:
                    has_said_so = True
                    logger.error("Redis refused the password (%s). Ordinary RQ jobs cannot run.", error)
            process.say_under_way()
            if burst:
                return Ending.REDIS_REFUSED if is_refusal else Ending.DONE
            sleep(1)

    def _take_name(self, process: RQProcess) -> bool:
        """RQ refuses a name whose last holder did not sign off, as after a crash of our RQ process."""
        born, died, host, pid = self.connection.hmget(self.key, "birth", "death", "hostname", "pid")
        is_ours = process.is_a_successor and (host, pid) == (
            f"{self.hostname}".encode(),
            b"%d" % (self.pid or 0),
        )
        if born and not died and not is_ours:
            return False
        self.connection.delete(self.key)
        return True

    def dequeue_job_and_maintain_ttl(self, timeout: int | None, *args: Any, **kwargs: Any) -> Any:
        return super().dequeue_job_and_maintain_ttl(
            timeout and min(timeout, DEQUEUE_SECONDS), *args, **kwargs
        )

    def heartbeat(self, timeout: int | None = None, pipeline: Any = None) -> None:
        if pipeline is None and not self.is_horse and monotonic() > self._checked_at + 1:
            self._checked_at = monotonic()
            if not self.connection.hexists(self.key, "birth"):  # Redis has lost its data.
                self.connection.hset(self.key, mapping=self.serialize())
                worker_registration.register(self)
            # RQ's scheduler dies with Redis, and RQ would notice only after ten minutes.
            # One started during a shutdown could miss its signal, and RQ would wait for it for ever.
            scheduler = self.scheduler and not self._shutdown_requested_date and self.scheduler._process
            if scheduler and not scheduler.is_alive():
                self.scheduler.acquire_locks(auto_start=True)
        super().heartbeat(timeout, pipeline)

    def execute_job(self, *args: Any, **kwargs: Any) -> None:
        with self._rq_process.busy() if self._rq_process else nullcontext():
            super().execute_job(*args, **kwargs)

    def unsubscribe(self) -> None:
        """RQ's own can wait a minute for its listening thread, which ends with this process anyway."""
        if not self._rq_process:
            super().unsubscribe()

    def request_force_stop(self, signum: int, frame: Any) -> None:
        """Only the supervisor knows a second signal from the first one passed on."""
        if not self._rq_process:
            super().request_force_stop(signum, frame)

    def _kill_any_horse(self) -> None:
        if self.horse_pid:
            self.kill_horse()


def _is_not_about_an_outage(record: logging.LogRecord) -> bool:
    """RQ logs each try at reconnecting, and each time that it gives up. The supervisor says it once."""
    if "quitting" in str(record.msg) and record.exc_info:
        return not isinstance(record.exc_info[1], redis.ConnectionError)
    return "could not connect to Redis" not in str(record.msg)
