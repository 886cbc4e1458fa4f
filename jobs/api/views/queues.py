"""The queues, and the jobs in one of them."""

from typing import Annotated

from msgspec import Struct
from rest_framework.request import Request

from jobs import records, searching
from jobs.api import stats
from jobs.api.access import actor, sees_payloads
from jobs.api.endpoint import Endpoint, Ok, operation
from jobs.api.filters import QueueFilters
from jobs.api.streaming import Stream, with_list
from jobs.api.views.actions import act_on_all
from jobs.core import values
from jobs.core.states import FAILED, LISTED, SUCCEEDED
from jobs.engine import operate, pauses
from jobs.engine.actions import ACTIONS, OPERATE
from jobs.errors import InvalidInput, NotFound
from jobs.models import Job
from jobs.permissions import VIEW
from jobs.records.shapes import described

Id = Annotated[str, described(format="uuid")]


class Choice(Struct, forbid_unknown_fields=True):
    """One job by `id` (or `jobId`), or `all`."""

    id: Id | None = None
    jobId: Id | None = None
    all: bool | None = False


class Count(Ok):
    count: int


class ManyJobs(Ok):
    jobs: list[records.JobRecord]


class Summary(Endpoint):
    @operation("listQueues", "Each queue's counts", VIEW, reply=list[stats.QueueSummary])
    def get(self, request: Request) -> list[stats.QueueSummary]:
        return stats.queue_summaries()


class QueueJobs(Endpoint):
    @operation("listQueueJobs", "A queue's jobs, newest first", VIEW, filters=QueueFilters, reply=ManyJobs)
    def get(self, request: Request, queue: str, filters: QueueFilters) -> Ok | Stream:
        page = _jobs_in(queue, filters["states"] or LISTED).page(
            sort="created", size=filters["limit"], offset=filters["offset"]
        )
        batches = records.jobs.in_batches(page.ids, sees_payloads(request))
        return with_list(lambda found: ManyJobs(found, ok=True), batches)


class Pause(Endpoint):
    @operation("pauseQueue", "Stop workers from taking a queue's jobs", OPERATE)
    def post(self, request: Request, queue: str) -> None:
        pauses.pause(queue, actor(request))


class Resume(Endpoint):
    @operation("resumeQueue", "Let workers take a queue's jobs again", OPERATE)
    def post(self, request: Request, queue: str) -> None:
        pauses.resume(queue)


_CHOOSING = {"body": Choice, "reply": Count, "errors": (404, 409), "example": {"all": True}}


class RetryFailed(Endpoint):
    @operation("retryFailed", "Retry one or all of a queue's failed jobs", OPERATE, **_CHOOSING)
    def post(self, request: Request, queue: str, body: Choice) -> Ok:
        return _run_again("retry", FAILED, queue, body, request)


class RetryCompleted(Endpoint):
    @operation("retryCompleted", "Requeue one or all of a queue's completed jobs", OPERATE, **_CHOOSING)
    def post(self, request: Request, queue: str, body: Choice) -> Ok:
        return _run_again("requeue", SUCCEEDED, queue, body, request)


def _run_again(action: str, state: str, queue: str, choice: Choice, request: Request) -> Count:
    matches = _jobs_in(queue, [state])
    ids = {values.job_id(given) for given in (choice.id, choice.jobId) if given is not None}
    if len(ids) + bool(choice.all) != 1:
        raise InvalidInput('Give either one job, as {"id": ID}, or {"all": true}.')
    if choice.all:
        return Count(act_on_all(ACTIONS[action], matches, request).done, ok=True)
    [job_id] = ids
    if not Job.objects.filter(id=job_id, queue=queue).exists():
        raise NotFound(f"No job in the queue {queue} has the id {job_id}.")
    operate.act(action, job_id, actor(request))
    return Count(1, ok=True)


def _jobs_in(queue: str, states: list[str] | tuple[str, ...]) -> searching.Query:
    return searching.parse_jobs("").narrow(values.queue_name("queue", queue), states)
