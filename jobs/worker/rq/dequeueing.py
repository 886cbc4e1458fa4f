"""RQ's worker, taking a job only if its queue is not paused, and only once its start has been noted."""

import math
from contextlib import suppress
from datetime import UTC, datetime
from time import monotonic, sleep
from typing import Any
from uuid import UUID

import rq
import rq.scripts
from redis import RedisError
from rq.exceptions import StopRequested
from rq.job import Job
from rq.worker import WorkerStatus
from uuid_utils.compat import uuid7

from jobs.engine.rq.snapshots import Run
from jobs.worker.rq.job import ref_of
from jobs.worker.rq.link import Link
from jobs.worker.rq.messages import Poll, Start

# How often a worker with a paused queue asks whether it has been resumed.
PAUSE_SECONDS = 1
HEARTBEAT_SECONDS = 0.5
SCHEDULER_SECONDS = 5
# In older releases, a scheduler whose lock a flush has removed goes on beside the one that takes it.
SCHEDULERS_YIELD = hasattr(rq.scripts, "acquire_or_refresh_lock")

Taken = tuple[Job, rq.Queue] | None


class DequeueingWorker(rq.Worker):
    # Unset unless the worker is at work, and recording.
    _link: Link | None = None
    # The job whose start has been noted, and its attempt.
    _noted_job: Any = None
    _attempt_id = UUID(int=0)
    _is_dequeueing = False
    _heartbeat_due = _scheduler_due = 0.0

    def dequeue_job_and_maintain_ttl(self, timeout: int | None, max_idle_time: int | None = None) -> Taken:
        """With no `timeout` the worker is in burst mode, and ends once this returns None."""
        if not (link := self._link):
            return super().dequeue_job_and_maintain_ttl(timeout, max_idle_time)
        idle_until = monotonic() + (math.inf if max_idle_time is None else max_idle_time)
        while True:
            had_caught_up, wait = link.has_caught_up, None
            if timeout:
                self._take_over_scheduling()
                longest = PAUSE_SECONDS if link.paused else timeout
                wait = max(math.ceil(min(longest, idle_until - monotonic())), 1)
            if taken := self._dequeue(wait, link.paused):
                if self._note_start(link, *taken):
                    return taken
            elif monotonic() >= idle_until:
                return None
            elif timeout:
                link.ask(Poll())
            elif had_caught_up or not link.ask(Poll()):
                return None
            else:  # Jobs that Redis has lost may be on their way back.
                sleep(0.02)

    def _dequeue(self, wait: int | None, paused: set[str]) -> Taken:
        ordered = self._ordered_queues
        if paused:
            if not (active := [queue for queue in ordered if queue.name not in paused]):
                self.heartbeat()
                self.set_state(WorkerStatus.IDLE)
                sleep(wait or 0)
                return None
            # Given one queue, RQ would move the job to a list from which this worker would never remove it.
            self._ordered_queues = active * 2 if len(active) == 1 else active
        self._is_dequeueing = True
        try:
            taken = super().dequeue_job_and_maintain_ttl(wait, wait)
        finally:
            self._is_dequeueing = False
            if paused:
                self._ordered_queues = ordered
        if paused and taken:
            self.reorder_queues(taken[1])
        return taken

    def _note_start(self, link: Link, job: Job, queue: rq.Queue) -> bool:
        """False if the job is not to run: its queue has just been paused, or it has just been cancelled."""
        # RQ stops an idle worker by raising wherever it is, which here would drop the job.
        self._state, self._attempt_id = WorkerStatus.BUSY, uuid7()
        run = Run("running", datetime.now(UTC), id=self._attempt_id, worker=self.name)
        answer = link.ask(Start(ref_of(job)._replace(queue=queue.name), run))
        if not answer or answer.may_run:
            self._noted_job, vars(job)["_is_watched"] = job, True
            return True
        with self.connection.pipeline() as pipeline:
            pipeline.lrem(queue.intermediate_queue_key, 1, job.id)
            if queue.name in link.paused:
                pipeline.lpush(queue.key, job.id)
            pipeline.execute()
        self._state = WorkerStatus.IDLE
        if self._stop_requested:
            raise StopRequested
        return False

    def heartbeat(self, timeout: int | None = None, pipeline: Any = None) -> None:
        """RQ sends three between one job and the next. One will do, and that pays for the records."""
        if timeout is None and pipeline is None:
            if self._is_dequeueing and monotonic() < self._heartbeat_due:
                return
            self._heartbeat_due = monotonic() + HEARTBEAT_SECONDS
        super().heartbeat(timeout, pipeline)

    def _take_over_scheduling(self) -> None:
        """Once another worker's scheduler has died, RQ would leave delayed jobs for up to ten minutes."""
        if not SCHEDULERS_YIELD or monotonic() < self._scheduler_due:
            return
        self._scheduler_due = monotonic() + SCHEDULER_SECONDS
        if self.scheduler and not self.scheduler._process and not self._shutdown_requested_date:
            with suppress(RedisError):
                self.scheduler.acquire_locks(auto_start=True)
