"""RQ's worker, with each of its jobs recorded. The signatures of RQ's hooks differ between releases."""

import math
import os
import secrets
import sys
import traceback
from collections.abc import Sequence
from datetime import UTC, datetime
from multiprocessing.process import BaseProcess
from time import monotonic, sleep
from typing import Any
from uuid import UUID

import rq
from django.db import connection
from django_rq.jobs import get_job_class
from django_rq.queues import get_queue_class
from redis import RedisError
from rq.exceptions import StopRequested
from rq.worker import WorkerStatus
from uuid_utils.compat import uuid7

from jobs.engine.rq_redis import Server, configured_queues
from jobs.engine.rq_snapshots import Run, Snapshot
from jobs.worker.processes import fork
from jobs.worker.rq import delivery, describing
from jobs.worker.rq.job import Job, ref_of
from jobs.worker.rq.logs import LiveLog
from jobs.worker.rq.messages import Answer, Began, Changes, End, Line, Message, Poll, Start
from jobs.worker.rq.opening import Opener
from jobs.worker.rq.queue import Queue
from jobs.worker.rq.recorder import EXIT_SECONDS, Recorder
from jobs.worker.running.capture import capturing

# How often a worker with a paused queue asks whether it has been resumed.
PAUSE_SECONDS = 1


class RecordingWorker(rq.Worker):
    _line: Line | None = None
    _recorder: BaseProcess | None = None
    _answer = Answer(0)
    # The job in hand, its attempt's id, and how that has gone so far.
    _recorded_job: object = None
    _attempt_id = UUID(int=0)
    _run: Run | None = None

    def bootstrap(self, *args: Any, **kwargs: Any) -> None:
        self._recorder_name = f"{self.name}:{secrets.token_hex(4)}"
        # Inside a transaction, as in a Django TestCase, no other process could see or keep the records.
        if not connection.in_atomic_block:
            self._start_recorder()
        try:
            super().bootstrap(*args, **kwargs)
        except BaseException:
            self._stop_recorder()
            raise

    def teardown(self) -> None:
        try:
            super().teardown()
        finally:
            if not self.is_horse:
                self._stop_recorder()

    def _start_recorder(self) -> None:
        self._line = line = Line()
        server, own = Server(self.connection, self.job_class), self.queue_names()
        # With WORKER_CLASS alone, nothing would tell of changes to a waiting job, so it is not recorded.
        records_all = issubclass(get_job_class(), Job) or issubclass(get_queue_class(), Queue)
        others = [queue for queue in configured_queues() if queue not in own and server.holds(queue)]
        opener = Opener(server, self.serializer, own)
        recorder = Recorder(line, self._recorder_name, own, server, opener, [*own, *others] * records_all)
        self._recorder = fork(recorder.run)
        line.inlet.close()
        self._own_pid, delivery.forward = os.getpid(), self._forward

    def _stop_recorder(self) -> None:
        if self._line and self._recorder:
            self._line.close()
            self._recorder.join(EXIT_SECONDS)
            self._recorder.kill()
            self._recorder.join()
        self._line = self._recorder = delivery.forward = None

    def _forward(self, snapshots: Sequence[Snapshot], are_new: bool) -> bool:
        # RQ's scheduler, and processes that a job forks, have the line too. They must not take its answers.
        if not self._line or os.getpid() != self._own_pid:
            return False
        changes = Changes(list(snapshots))
        if not (self._line.ask(changes) if are_new else self._line.send(changes)):
            Server(self.connection, self.job_class).postpone(snapshots)
        return True

    def _ask(self, message: Message) -> bool:
        """Returns whether the job, if the message starts one, may run."""
        if self._recorder and not self._recorder.is_alive():
            self._stop_recorder()
            self._start_recorder()
        if answer := self._line and self._line.ask(message):
            self._answer = answer
        return not answer or answer.may_run

    def _send(self, message: Message) -> bool:
        return bool(self._line and os.getpid() == self._own_pid and self._line.send(message))

    def dequeue_job_and_maintain_ttl(self, timeout: int | None, max_idle_time: int | None = None) -> Any:
        """With no `timeout` the worker is in burst mode, and ends once this returns None."""
        if not self._line:
            return super().dequeue_job_and_maintain_ttl(timeout, max_idle_time)
        idle_until = monotonic() + (math.inf if max_idle_time is None else max_idle_time)
        while True:
            had_caught_up, wait = self._answer.has_caught_up, timeout
            if timeout:
                wait = math.ceil(
                    min(PAUSE_SECONDS if self._answer.paused else timeout, idle_until - monotonic())
                )
                wait = max(wait, 1)
            if taken := self._dequeue(wait):
                if self._begin(*taken):
                    return taken
                continue
            if monotonic() >= idle_until or (timeout is None and had_caught_up):
                return None
            answer = self._answer
            self._ask(Poll())
            if timeout is None:
                if self._answer is answer:  # The recorder is stuck.
                    return None
                sleep(0.02)

    def _dequeue(self, wait: int | None) -> Any:
        """Take a job from a queue that is not paused."""
        if not self._answer.paused:
            return super().dequeue_job_and_maintain_ttl(wait, wait)
        paused, ordered = (
            {self.queues[position].name for position in self._answer.paused},
            self._ordered_queues,
        )
        if not (active := [queue for queue in ordered if queue.name not in paused]):
            self.heartbeat()
            self.set_state(WorkerStatus.IDLE)
            sleep(wait or 0)
            return None
        # With only one queue RQ would move the job to a list, from which this worker would never remove it.
        self._ordered_queues = active * 2 if len(active) == 1 else active
        try:
            taken = super().dequeue_job_and_maintain_ttl(wait, wait)
        finally:
            self._ordered_queues = ordered
        if taken:
            self.reorder_queues(taken[1])
        return taken

    def _begin(self, job: rq.job.Job, queue: rq.Queue) -> bool:
        """Have the start recorded, unless the job is not to run now."""
        self._attempt_id, self._run = uuid7(), None
        run = Run("running", datetime.now(UTC), id=self._attempt_id, worker=self.name)
        # RQ stops an idle worker by raising wherever it is, which here would drop the job.
        self._state = WorkerStatus.BUSY
        if self._ask(Start(ref_of(job)._replace(queue=queue.name), run)):
            self._recorded_job, vars(job)["_is_watched"] = job, True
            return True
        with self.connection.pipeline() as pipeline:
            pipeline.lrem(queue.intermediate_queue_key, 1, job.id)
            if any(self.queues[position].name == queue.name for position in self._answer.paused):
                pipeline.lpush(queue.key, job.id)
            pipeline.execute()
        self._state = WorkerStatus.IDLE
        if self._stop_requested:
            raise StopRequested
        return False

    def execute_job(self, job: rq.job.Job, *args: Any, **kwargs: Any) -> None:
        try:
            super().execute_job(job, *args, **kwargs)
        finally:
            if job is self._recorded_job:
                if self.horse_pid and isinstance(sys.exception(), RedisError):
                    self.wait_for_horse()  # Redis failed while RQ watched the job, which may yet succeed.
                    self._horse_pid = 0
                self._end(job, self._run)  # This counts only if the horse said nothing.
                self._recorded_job = None

    def perform_job(self, job: Any, *args: Any, **kwargs: Any) -> bool:
        if job is not self._recorded_job:
            return super().perform_job(job, *args, **kwargs)
        self._own_pid, perform = os.getpid(), job.perform
        log = LiveLog(self._send)

        def perform_and_record() -> object:
            self._send(Began(os.getpid()))
            try:
                with capturing(lambda: log):
                    value = perform()
            except BaseException:
                # In case Redis is away, and RQ never gets to handle it.
                self._run = describing.failed(job, traceback.format_exc())
                raise
            self._run = describing.returned(job, value)
            return value

        job.perform = perform_and_record
        try:
            return super().perform_job(job, *args, **kwargs)
        finally:
            del job.perform
            if self._run:
                self._run.logs = log.text()
                self._end(job, self._run, describing.meta_of(job) if job.meta else None)

    def handle_job_failure(
        self,
        job: rq.job.Job,
        queue: rq.Queue,
        started_job_registry: Any = None,
        exc_string: str = "",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if job is self._recorded_job:
            self._run = describing.failed(job, exc_string)
            if self._stopped_job_id == job.id:
                self._run.outcome = "stopped"
        super().handle_job_failure(job, queue, started_job_registry, exc_string, *args, **kwargs)

    def handle_job_retry(self, job: rq.job.Job, *args: Any, **kwargs: Any) -> None:
        super().handle_job_retry(job, *args, **kwargs)
        if job is self._recorded_job and job.get_status(refresh=False) == "failed":
            self._run = describing.failed(job, "The job asked to be retried more often than its Retry allows")

    def _end(self, job: rq.job.Job, run: Run | None, meta: dict[str, Any] | None = None) -> None:
        if self._send(End(self._attempt_id, run, meta)) or not run:
            return
        with delivery.harmless():
            server = Server(self.connection, self.job_class)
            [snapshot] = server.look([ref_of(job)])
            snapshot.run, run.id, run.worker = run, self._attempt_id, self.name
            server.postpone([snapshot])
