"""RQ's worker, with each of its jobs recorded. The signatures of RQ's hooks differ between releases."""

import os
import sys
import traceback
from typing import Any

import rq
from django.db import connection
from redis import RedisError
from rq.job import Job

from jobs.engine.rq.snapshots import Run
from jobs.worker.rq import delivery, describing
from jobs.worker.rq.dequeueing import DequeueingWorker
from jobs.worker.rq.job import ref_of
from jobs.worker.rq.link import Link
from jobs.worker.rq.logs import LiveLog
from jobs.worker.rq.messages import Began, End
from jobs.worker.running.capture import capturing


class RecordingWorker(DequeueingWorker):
    # How the job in hand has gone so far, and its log while its own code runs.
    _run: Run | None = None
    _log: LiveLog | None = None

    def work(self, *args: Any, **kwargs: Any) -> bool:
        # Inside a transaction, as in a Django TestCase, no other process could see or keep the records.
        if connection.in_atomic_block:
            return super().work(*args, **kwargs)
        try:
            # Capturing is set up here because in a work horse that would take longer than many a job does.
            with Link(self) as self._link, capturing(lambda: self._log):
                return super().work(*args, **kwargs)
        finally:
            self._link = None

    def execute_job(self, job: Job, *args: Any, **kwargs: Any) -> None:
        self._run = None
        try:
            super().execute_job(job, *args, **kwargs)
        finally:
            if self.horse_pid and isinstance(sys.exception(), RedisError):
                self.wait_for_horse()  # Redis failed while RQ watched the job, which may yet succeed.
                self._horse_pid = 0
            if self._link and job is self._noted_job:
                self._end(self._link, job, self._run)  # This counts only if the horse said nothing.
                self._noted_job = None

    def perform_job(self, job: Any, *args: Any, **kwargs: Any) -> bool:
        if not (link := self._link) or job is not self._noted_job:
            return super().perform_job(job, *args, **kwargs)
        link.pid, perform, log = os.getpid(), job.perform, LiveLog(link.send)

        def perform_and_record() -> object:
            link.send(Began(link.pid))
            self._log = log
            try:
                value = perform()
            except BaseException:
                # In case Redis is away, and RQ never gets to handle it.
                self._run = describing.failed(job, traceback.format_exc())
                raise
            finally:
                self._log = None
            self._run = describing.returned(job, value)
            return value

        job.perform = perform_and_record
        try:
            return super().perform_job(job, *args, **kwargs)
        finally:
            del job.perform
            if self._run:
                self._run.logs = log.text()
                self._end(link, job, self._run, describing.meta_of(job) if job.meta else None)

    def handle_job_failure(
        self,
        job: Job,
        queue: rq.Queue,
        started_job_registry: Any = None,
        exc_string: str = "",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if job is self._noted_job:
            self._run = describing.failed(job, exc_string)
            if self._stopped_job_id == job.id:
                self._run.outcome = "stopped"
        super().handle_job_failure(job, queue, started_job_registry, exc_string, *args, **kwargs)

    def handle_job_retry(self, job: Job, *args: Any, **kwargs: Any) -> None:
        super().handle_job_retry(job, *args, **kwargs)
        if job is self._noted_job and job.get_status(refresh=False) == "failed":
            self._run = describing.failed(job, "The job asked to be retried more often than its Retry allows")

    def _end(self, link: Link, job: Job, run: Run | None, meta: dict[str, Any] | None = None) -> None:
        if not link.send(End(self._attempt_id, run, meta)) and run:
            with delivery.harmless():
                [snapshot] = link.server.look([ref_of(job)])
                snapshot.run, run.id, run.worker = run, self._attempt_id, self.name
                link.server.postpone([snapshot])
