"""The JOB_CLASS. Whatever writes a job to Redis also reads it back, in the same transaction."""

from collections.abc import Sequence
from typing import Any

import rq.job
from redis.client import Pipeline

from jobs.engine.rq.redis import Server
from jobs.engine.rq.snapshots import Ref, Run, Snapshot, record_id
from jobs.worker.rq import describing, pipelines
from jobs.worker.rq.delivery import deliver, harmless


class _TakesRQsJobs(type):
    def __instancecheck__(cls, instance: object) -> bool:
        # RQ's `==` and `in` test for the job class. Code that fetches with rq.job.Job must not notice ours.
        return isinstance(instance, rq.job.Job) if cls is Job else super().__instancecheck__(instance)


class Job(rq.job.Job, metaclass=_TakesRQsJobs):
    # It has no record yet, as far as this process knows.
    _is_new = False
    # Whoever is running it will report on it.
    _is_watched = False
    # At any other time, this object's `meta` may be older than that in Redis.
    _has_saved_meta = False
    _ending: Run | None = None

    @classmethod
    def create(cls, *args: Any, **kwargs: Any) -> "Job":
        job: Any = super().create(*args, **kwargs)
        job._is_new = True
        return job

    def save(
        self, pipeline: Pipeline | None = None, include_meta: bool = True, *args: Any, **kwargs: Any
    ) -> None:
        super().save(pipeline, include_meta, *args, **kwargs)
        if include_meta and self.meta:
            self._has_saved_meta = True
        self._changed(pipeline)

    def save_meta(self) -> None:
        super().save_meta()
        self._has_saved_meta = True
        self._changed(None)

    def set_status(self, status: Any, pipeline: Pipeline | None = None) -> None:
        super().set_status(status, pipeline)
        self._changed(pipeline)

    def delete(self, pipeline: Pipeline | None = None, *args: Any, **kwargs: Any) -> None:
        super().delete(pipeline, *args, **kwargs)
        self._is_new = False
        self._changed(pipeline)

    def _handle_success(self, *args: Any, **kwargs: Any) -> None:
        if not self._is_watched:
            self._ending = describing.returned(self, self._result)
        super()._handle_success(*args, **kwargs)

    def _handle_failure(self, exc_string: str, *args: Any, **kwargs: Any) -> None:
        if not self._is_watched:
            self._ending = describing.failed(self, exc_string)
        super()._handle_failure(exc_string, *args, **kwargs)

    def _changed(self, pipeline: object) -> None:
        if self._is_watched:
            return
        # A pipeline that watches keys runs each command at once, until its transaction begins.
        if isinstance(pipeline, Pipeline) and (pipeline.explicit_transaction or not pipeline.watching):
            if not isinstance(changes := vars(pipeline).get("execute"), _ExecuteAndRecord):
                changes = vars(pipeline)["execute"] = _ExecuteAndRecord(pipeline)
            changes.jobs[id(self)] = self
        else:
            record(self)


class _ExecuteAndRecord:
    """Stands in for one pipeline's `execute`, once. The caller gets only the replies to its own commands."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.jobs: dict[int, Job] = {}
        self.needs_replies = True
        self._pipeline = pipeline
        self._execute = pipeline.execute

    def __call__(self, *args: Any, **kwargs: Any) -> list[Any]:
        pipeline, jobs = self._pipeline, list(self.jobs.values())
        del pipeline.execute
        if not (own := len(pipeline)):  # It was reset.
            return self._execute(*args, **kwargs)
        server, refs = Server(jobs[0].connection, type(jobs[0])), [ref_of(job) for job in jobs]
        new = {job.key: job.id for job in jobs if job._is_new}
        commands = pipelines.commands_in(pipeline) if new else []
        known = pipelines.queued_by(commands, new)
        is_plain = not self.needs_replies and len(known) == len(jobs)
        if is_plain and (mark := pipelines.send_as_one(server, commands)):
            replies, own = mark, 0
        else:
            server.ask(pipeline, refs, known)
            replies = self._execute(*args, **kwargs)
        with harmless():
            _deliver(server, jobs, server.read(refs, replies[own:], known))
        return replies[:own]


def execute_unread(pipeline: Pipeline) -> None:
    """Execute a pipeline whose replies nobody needs."""
    if isinstance(execute := pipeline.execute, _ExecuteAndRecord):
        execute.needs_replies = False
    execute()


def ref_of(job: rq.job.Job) -> Ref:
    return Ref(record_id(job.id, job.created_at), job.id, job.origin)


def record(job: rq.job.Job, is_removed: bool = False, run: Run | None = None) -> None:
    """Bring the job's record up to date now."""
    with harmless():
        server = Server(job.connection, type(job))
        # An object that was made from an id alone does not know when its job was created.
        ref = ref_of(job) if job.origin else Ref(None, job.id, "")
        for snapshot in server.look([ref]):
            snapshot.is_removed |= is_removed
            snapshot.run = run
            _deliver(server, [job], [snapshot])


def _deliver(server: Server, jobs: Sequence[rq.job.Job], snapshots: Sequence[Snapshot]) -> None:
    are_new = True
    for job, snapshot in zip(jobs, snapshots, strict=True):
        is_new = vars(job).pop("_is_new", False)
        are_new &= is_new
        snapshot.run = snapshot.run or vars(job).pop("_ending", None)
        if vars(job).pop("_has_saved_meta", False) or (is_new and job.meta):
            snapshot.meta = describing.meta_of(job)
        if describing.is_open(job):
            snapshot.call = describing.call_of(job)
            snapshot.is_described = snapshot.call.secret_args is not None
    deliver(server, snapshots, are_new)
