"""Actions on one job, on a list, or on all that match a query."""

from collections import deque
from typing import Annotated
from uuid import UUID

from msgspec import UNSET, Meta, Struct, UnsetType
from rest_framework.request import Request

from jobs import searching
from jobs.api.access import actor, require
from jobs.api.endpoint import Endpoint, Ok, operation
from jobs.api.new_jobs import MAX_JOBS
from jobs.engine import operate
from jobs.engine.actions import ACTIONS, OPERATE, REMOVE, Action
from jobs.errors import InvalidInput
from jobs.permissions import VIEW
from jobs.records import parsing
from jobs.records.shapes import described

action_word = parsing.one_of(ACTIONS)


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
    return deque(operate.act_on_matches(action, query.matching_ids(), actor(request), dry_run), maxlen=1)[0]
