"""A job's work items as a tree with one open branch, so that a page stays small whatever the fan-out."""

from typing import Any
from uuid import UUID

from django.db.models import Count, Exists, OuterRef, QuerySet
from django.db.models.functions import Coalesce, Length
from django.http import QueryDict

from jobs import masking
from jobs.admin import wording
from jobs.admin.paging import Pager
from jobs.core.states import WORK_ITEM_STATES
from jobs.models import Job, WorkItem

ANCESTORS_SHOWN = 6
SMALL_ARGUMENTS = 500


def items_of(job: Job) -> QuerySet[WorkItem]:
    has_children = Exists(WorkItem.objects.filter(parent_id=OuterRef("id")))
    items = WorkItem.objects.filter(job_id=job.id).live().annotate(has_children=has_children)
    return items.defer("args", "kwargs", "result")


def tally(job: Job) -> list[tuple[str, int]]:
    """The items of the latest execution, by state."""
    items = WorkItem.objects.filter(job_id=job.id, execution=job.execution).live()
    found = dict(items.values_list("state").annotate(n=Count("*")))
    return [(state, found[state]) for state in WORK_ITEM_STATES if state in found]


def tree(job: Job, chosen: WorkItem | None, parameters: QueryDict, sees_payload: bool) -> dict[str, Any]:
    """The rows to show, each with its depth, and the links to other pages of them."""
    items = items_of(job)
    roots = items.filter(parent__isnull=True).order_by("-execution", "-id")
    state = parameters.get("items") if parameters.get("items") in WORK_ITEM_STATES else None
    branch = []
    if state:
        listed = items.filter(WorkItem.state_q([state]), execution=job.execution).order_by("id")
    elif opened := _opened(job, chosen, roots):
        branch, listed = _branch(items, opened), items.filter(parent_id=opened).order_by("id")
    else:
        listed = roots
    found, pages = Pager.of(parameters).cut(listed)
    calls = _calls(job, branch + found) if sees_payload else {}
    rows = [
        {
            "item": item,
            "depth": min(position, len(branch)),
            "open": position < len(branch),
            "call": calls.get(item.id),
            "duration": wording.duration(item.actioned, item.finished),
        }
        for position, item in enumerate(branch + found)
    ]
    return {"rows": rows, "pages": pages, "state": state}


def _opened(job: Job, chosen: WorkItem | None, roots: QuerySet[WorkItem]) -> UUID | None:
    """The item whose children are listed. A job that has run several times lists its executions first."""
    if chosen:
        return chosen.id if getattr(chosen, "has_children", False) else chosen.parent_id
    return first[0].id if job.fanned_out and len(first := roots[:2]) == 1 else None


def _branch(items: QuerySet[WorkItem], last: UUID) -> list[WorkItem]:
    branch: list[WorkItem] = []
    wanted: UUID | None = last
    while wanted and len(branch) < ANCESTORS_SHOWN and (item := items.filter(id=wanted).first()):
        branch.insert(0, item)
        wanted = item.parent_id
    return branch


def _calls(job: Job, items: list[WorkItem]) -> dict[UUID, str]:
    """The arguments of the children whose arguments are small, by which people tell them apart."""
    if not (children := [item.id for item in items if item.parent_id]):
        return {}
    size = Coalesce(Length("args"), 0) + Coalesce(Length("kwargs"), 0)
    small = WorkItem.objects.filter(id__in=children).alias(size=size).filter(size__lte=SMALL_ARGUMENTS)
    calls = {}
    for id, args, kwargs in small.values_list("id", "args", "kwargs"):
        words = [repr(value) for value in masking.arguments(job.handler, args or [])]
        words += [f"{name}={value!r}" for name, value in masking.document(kwargs or {}).items()]
        calls[id] = ", ".join(words)
    return calls
