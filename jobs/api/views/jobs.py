"""Enqueueing, and one job in full."""

from collections.abc import Iterator
from typing import Annotated, Any, get_args

from msgspec import UNSET, Meta, Raw, UnsetType
from msgspec.structs import astuple, fields, replace
from rest_framework.request import Request

from jobs import models, records
from jobs.api import new_jobs
from jobs.api.access import actor, sees_payloads
from jobs.api.endpoint import Endpoint, Ok, operation
from jobs.api.new_jobs import MAX_JOBS, NewJob
from jobs.api.streaming import Stream, with_list
from jobs.api.views.search import JobList
from jobs.engine import operate
from jobs.engine.actions import ACTIONS
from jobs.engine.enqueue import enqueue
from jobs.errors import NotFound
from jobs.permissions import ENQUEUE, VIEW

# Every key that may be null is, for a caller who may not view the job, so a new key is hidden by default.
_HIDDEN = {field.name: None for field in fields(records.JobRecord) if type(None) in get_args(field.type)}
del _HIDDEN["unique_key"]


class EnqueuedJob(records.JobRecord, tag="job"):
    duplicate: (
        Annotated[bool, Meta(description="True if the job already had this unique_key; otherwise absent.")]
        | UnsetType
    ) = UNSET


class OneEnqueued(Ok):
    job: EnqueuedJob
    duplicate: bool


class ManyEnqueued(Ok):
    jobs: list[EnqueuedJob]


class JobInFull(Ok):
    job: records.JobDetail


class Jobs(JobList):
    @operation(
        "enqueue",
        "Enqueue a job, or a list of jobs",
        ENQUEUE,
        body=dict[str, Any] | list[Raw],
        documented_body=NewJob | Annotated[list[NewJob], Meta(max_length=MAX_JOBS)],
        megabytes=32,
        reply=(OneEnqueued, ManyEnqueued),
        status=201,
        example={"handler": "send_receipt", "args": [42], "label": "spring"},
    )
    def post(self, request: Request, body: dict[str, Any] | list[Raw]) -> Ok | Stream:
        if isinstance(body, list):
            batches = _enqueued(request, enqueue(new_jobs.specs(body)) if body else [])
            return with_list(lambda found: ManyEnqueued(found, ok=True), batches)
        for job in next(_enqueued(request, enqueue([new_jobs.spec(body)])), []):
            return OneEnqueued(job, job.duplicate is True, ok=True)
        raise NotFound("The job was enqueued, and has already ended and been pruned.")


class Job(Endpoint):
    @operation("getJob", "One job, with all that belongs to it", VIEW, reply=JobInFull, errors=(404,))
    def get(self, request: Request, job_id: str) -> Ok | Stream:
        payloads = sees_payloads(request)
        job = records.detail(job_id, payloads)
        return with_list(
            lambda steps: JobInFull(replace(job, steps=steps), ok=True), records.steps(job.job_id, payloads)
        )

    @operation("removeFromQueue", "Cancel a job", ACTIONS["cancel"].permission, errors=(404, 409))
    def delete(self, request: Request, job_id: str) -> None:
        operate.act("cancel", job_id, actor(request))


def _enqueued(request: Request, jobs: list[models.Job]) -> Iterator[list[EnqueuedJob]]:
    """Of several with one id, the first made the job unless it was there before."""
    new = {job.id for job in jobs if not job.is_duplicate}
    unlisted = set(new)
    may_view = request.user.has_perm(VIEW)

    def described(record: records.JobRecord) -> EnqueuedJob:
        job = EnqueuedJob(*astuple(record), UNSET if record.job_id in unlisted else True)  # type: ignore[call-arg]
        unlisted.discard(job.job_id)
        if may_view or job.job_id in new:
            return job
        return replace(job, job_name=str(job.job_id), query=Raw(b"null"), tags=Raw(b"[]"), **_HIDDEN)

    for batch in records.jobs.in_batches([job.id for job in jobs], may_view and sees_payloads(request)):
        yield list(map(described, batch))
