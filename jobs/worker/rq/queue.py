"""The QUEUE_CLASS. It covers the few routes by which RQ changes a job without the job's own methods."""

from datetime import UTC, datetime
from typing import Any

import rq.job
from django_rq.queues import DjangoRQ
from redis.client import Pipeline

from jobs.engine.rq.redis import Server
from jobs.engine.rq.snapshots import Ref
from jobs.worker.rq import describing
from jobs.worker.rq.delivery import deliver, harmless, when_possible
from jobs.worker.rq.job import Job, execute_unread, record

_versions: dict[str, tuple[int, int, int]] = {}


class Queue(DjangoRQ):
    job_class = Job

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.job_class is rq.job.Job:
            self.job_class = Job

    def get_redis_server_version(self) -> tuple[int, int, int]:
        """django-rq makes a new queue and client for each enqueue, and RQ would ask each time."""
        if not self.redis_server_version:
            address = Server(self.connection, self.job_class).address
            self.redis_server_version = _versions[address] = (
                _versions.get(address) or super().get_redis_server_version()
            )
        return self.redis_server_version

    def enqueue_job(
        self, job: rq.job.Job, pipeline: Pipeline | None = None, at_front: bool = False, unique: bool = False
    ) -> rq.job.Job:
        waits = job._dependency_ids or getattr(job, "has_rate_limit", False)
        if pipeline is None and self.is_async and not unique and not waits:
            # RQ would take two round trips. What this saves pays for part of the record.
            with self.connection.pipeline() as own:
                job = super().enqueue_job(job, own, at_front, unique)
                execute_unread(own)
        else:
            job = super().enqueue_job(job, pipeline, at_front, unique)
        if self.is_async:
            self._record_unless_seen(job, pipeline, unique)
        return job

    def schedule_job(
        self, job: rq.job.Job, datetime: Any, pipeline: Pipeline | None = None, unique: bool = False
    ) -> rq.job.Job:
        job = super().schedule_job(job, datetime, pipeline, unique)
        self._record_unless_seen(job, pipeline, unique)
        return job

    def _record_unless_seen(self, job: rq.job.Job, pipeline: Pipeline | None, unique: bool) -> None:
        """A unique job is written by a script, and a job of another class does not record itself."""
        if unique or (pipeline is None and not issubclass(type(job), Job)):
            record(job)

    def _enqueue_sync_job(self, job: Any, *args: Any, **kwargs: Any) -> rq.job.Job:
        """With `is_async=False` the job runs here, and is recorded once it has ended."""
        from jobs.worker.rq.logs import ThreadLog

        log = ThreadLog()
        started, job._is_watched = datetime.now(UTC), True
        try:
            with log.capturing():
                return super()._enqueue_sync_job(job, *args, **kwargs)
        finally:
            job._is_watched = False
            if (status := job.get_status(refresh=False)) in ("finished", "failed"):
                is_done = status == "finished"
                run = (
                    describing.returned(job, job._result)
                    if is_done
                    else describing.failed(job, job._exc_info)
                )
                run.started, run.finished, run.logs = started, datetime.now(UTC), log.text()
                record(job, run=run)

    def remove(self, job_or_id: rq.job.Job | str, pipeline: Pipeline | None = None) -> Any:
        removed = super().remove(job_or_id, pipeline)
        if pipeline is None and removed:
            self._record_removal(job_or_id if isinstance(job_or_id, str) else job_or_id.id)
        return removed

    def _record_removal(self, rq_id: str) -> None:
        with harmless():
            server = Server(self.connection, self.job_class)
            snapshots = server.look([Ref(None, rq_id, self.name)])
            for snapshot in snapshots:
                snapshot.is_removed = True
            deliver(server, snapshots)

    def empty(self) -> Any:
        count = super().empty()

        def write() -> None:
            from jobs.engine.rq import checks  # This module may be imported before the models are.

            checks.note_emptied(Server(self.connection, self.job_class), self.name)

        with harmless():
            when_possible(write)
        return count
