"""Enqueueing, one job in full, and actions on jobs."""

from collections import deque
from typing import Annotated, Any
from uuid import UUID

from django.utils import timezone
from msgspec import UNSET, Meta, Raw, Struct, UnsetType
from msgspec.structs import replace
from rest_framework.request import Request

from jobs import records, searching
from jobs.api import new_jobs
from jobs.api.access import actor, require
from jobs.api.endpoint import Endpoint, Ok, operation
from jobs.api.new_jobs import MAX_JOBS, NewJob
from jobs.api.views.search import JobList
from jobs.engine import operate
from jobs.engine.actions import ACTIONS, OPERATE, REMOVE, Action
from jobs.engine.enqueue import enqueue
from jobs.errors import InvalidInput
from jobs.permissions import ENQUEUE, VIEW, VIEW_PAYLOAD
from jobs.records import written
from jobs.records.shapes import described

action_word = written.one_of(ACTIONS)


class OneJob(Ok):
    job: records.JobRecord


class ManyJobs(Ok):
    jobs: list[records.JobRecord]


class JobInFull(Ok):
    job: records.JobDetail


class Bulk(Struct, forbid_unknown_fields=True):
    """Give either `ids` or `query`."""

    action: Annotated[str, described(enum=list(ACTIONS))]
    ids: Annotated[list[Annotated[str, described(format="uuid")]], Meta(max_length=MAX_JOBS)] | None = None
    query: str | None = None
    dry_run: bool | None = False


class BulkReport(Ok):
    done: int
    not_eligible: int
    reasons: Annotated[dict[UUID, str], Meta(description="With ids: why each was refused.")] | UnsetType = (
        UNSET
    )


class Jobs(JobList):
    @operation(
        "enqueue",
        "Enqueue a job, or a list of jobs",
        ENQUEUE,
        body=dict[str, Any] | list[Raw],
        documented_body=NewJob | Annotated[list[NewJob], Meta(max_length=MAX_JOBS)],
        megabytes=32,
        reply=(OneJob, ManyJobs),
        status=201,
        example={"handler": "send_receipt", "args": [42], "label": "spring"},
    )
    def post(self, request: Request, body: dict[str, Any] | list[Raw]) -> Ok:
        drafts = new_jobs.drafts(body) if isinstance(body, list) else [new_jobs.draft(body)]
        began = timezone.now()
        stored = records.jobs([job.id for job in enqueue(drafts)]) if drafts else []
        if not request.user.has_perm(VIEW):  # A duplicate unique_key gives a job that may be someone else's.
            stored = [_undescribed(job) if job.created < began else job for job in stored]
        return ManyJobs(stored, ok=True) if isinstance(body, list) else OneJob(stored[0], ok=True)


class Job(Endpoint):
    @operation("getJob", "One job, with its attempts and history", VIEW, reply=JobInFull, errors=(404,))
    def get(self, request: Request, job_id: str) -> Ok:
        return JobInFull(records.detail(job_id, payloads=request.user.has_perm(VIEW_PAYLOAD)), ok=True)

    @operation("removeFromQueue", "Cancel a job", ACTIONS["cancel"].permission, errors=(404, 409))
    def delete(self, request: Request, job_id: str) -> None:
        operate.act("cancel", job_id, actor(request))


def _undescribed(job: records.JobRecord) -> records.JobRecord:
    hidden = dict.fromkeys(("label", "data_source", "organization_id", "pipeline_id", "step_id", "error"))
    return replace(job, job_name=str(job.job_id), query=Raw(b"null"), tags=Raw(b"[]"), **hidden)


def action_view(action: Action) -> type[Endpoint]:
    summary = f"{action.name.replace('_', ' ').capitalize()}: from {', '.join(action.sources)}"
    name = action.name.title().replace("_", "")

    class ActionView(Endpoint):
        @operation(f"{name[0].lower()}{name[1:]}Job", summary, action.permission, errors=(404, 409))
        def post(self, request: Request, job_id: str) -> None:
            operate.act(action, job_id, actor(request))

    return ActionView


class BulkAction(Endpoint):
    @operation(
        "bulk",
        "Act on a list of jobs, or on all that match a query",
        *(OPERATE, REMOVE),
        body=Bulk,
        reply=BulkReport,
        example={"action": "retry", "query": "state:failed AND error:timeout", "dry_run": True},
    )
    def post(self, request: Request, body: Bulk) -> Ok:
        action, dry_run = ACTIONS[action_word("action", body.action)], bool(body.dry_run)
        require(request, action.permission)
        if body.ids is not None and body.query is None:
            report = operate.act_on_ids(action, body.ids, actor(request), dry_run=dry_run)
            return BulkReport(report.done, report.not_eligible, report.reasons, ok=True)
        if body.query is not None and body.ids is None:
            require(request, VIEW)  # The counts in the reply tell what a search would.
            query = searching.parse_jobs(body.query)
            query.require_unambiguous()
            report = act_on_all(action, query, request, dry_run)
            return BulkReport(report.done, report.not_eligible, ok=True)
        raise InvalidInput("Give either `ids` or `query`.")


def act_on_all(
    action: Action, query: searching.Query, request: Request, dry_run: bool = False
) -> operate.Report:
    return deque(operate.act_on_matches(action, query.queryset(), actor(request), dry_run), maxlen=1)[0]
