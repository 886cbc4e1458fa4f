"""A job's work items as a tree with one open branch, so that a page stays small whatever the fan-out."""

from typing import NamedTuple
from urllib.parse import urlencode
from uuid import UUID

from django.db.models import Count, Exists, OuterRef, QuerySet
from django.db.models.functions import Coalesce, Length
from django.http import QueryDict

from jobs.admin import excerpts, progress, wording
from jobs.admin.paging import Links, Pager
from jobs.admin.visibility import Visibility
from jobs.core.states import RUNNING, WORK_ITEM_STATES
from jobs.models import Job, WorkItem

ANCESTORS_SHOWN = 6
SMALL_ARGUMENTS = 500


class Row(NamedTuple):
    item: WorkItem
    depth: int
    is_open: bool
    # Opens it, keeping the filter, and the page too if the same items stay listed.
    address: str
    call: str | None
    error: str
    percent: int | None
    duration: str


class Tree(NamedTuple):
    rows: list[Row]
    pages: Links
    # The only state listed, if one was chosen.
    state: str | None


def items_of(job: Job) -> QuerySet[WorkItem]:
    has_children = Exists(WorkItem.stored.filter(parent_id=OuterRef("id")))
    items = WorkItem.objects.live().filter(job_id=job.id).annotate(has_children=has_children)
    return items.defer("args", "kwargs", "result")


def tally(job: Job) -> dict[str, int]:
    """The items of the latest execution, by state."""
    items = WorkItem.objects.live().filter(job_id=job.id, execution=job.execution)
    found = dict(items.values_list("state").annotate(n=Count("*")))
    return {state: found[state] for state in WORK_ITEM_STATES if state in found}


def tree(visibility: Visibility, chosen: WorkItem | None, parameters: QueryDict) -> Tree:
    job = visibility.job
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
    calls = _calls(visibility, branch + found) if visibility.payloads else {}
    rows = [
        Row(
            item,
            depth=min(position, len(branch)),
            is_open=position < len(branch),
            address="?"
            + carried_parameters(parameters, bool(state) or not _has_children(item), item=item.id),
            call=calls.get(item.id),
            error=excerpts.first_line(visibility.error(item)),
            percent=progress.percent(item.progress_done, item.progress_total)
            if item.state == RUNNING
            else None,
            duration=wording.duration(item.actioned, item.finished),
        )
        for position, item in enumerate(branch + found)
    ]
    return Tree(rows, pages, state)


def _has_children(item: WorkItem) -> bool:
    return getattr(item, "has_children", False)


def carried_parameters(parameters: QueryDict, keep_page: bool, **added: object) -> str:
    """The query string for choosing another item, or none."""
    names = ("items", "secrets", "page") if keep_page else ("secrets",)
    return urlencode({name: parameters[name] for name in names if name in parameters} | added)


def _opened(job: Job, chosen: WorkItem | None, roots: QuerySet[WorkItem]) -> UUID | None:
    """The item whose children are listed. A job that has run several times lists its executions first."""
    if chosen:
        return chosen.id if _has_children(chosen) else chosen.parent_id
    return first[0].id if job.fanned_out and len(first := roots[:2]) == 1 else None


def _branch(items: QuerySet[WorkItem], last: UUID) -> list[WorkItem]:
    branch: list[WorkItem] = []
    wanted: UUID | None = last
    while wanted and len(branch) < ANCESTORS_SHOWN and (item := items.filter(id=wanted).first()):
        branch.insert(0, item)
        wanted = item.parent_id
    return branch


def _calls(visibility: Visibility, items: list[WorkItem]) -> dict[UUID, str]:
    """The arguments of the children whose arguments are small, by which people tell them apart."""
    if not (children := [item.id for item in items if item.parent_id]):
        return {}
    size = Coalesce(Length("args"), 0) + Coalesce(Length("kwargs"), 0)
    small = WorkItem.objects.filter(id__in=children).alias(size=size).filter(size__lte=SMALL_ARGUMENTS)
    calls = {}
    for id, args, kwargs in small.values_list("id", "args", "kwargs"):
        words = [repr(value) for value in visibility.arguments(args or [])]
        words += [f"{name}={value!r}" for name, value in visibility.document(kwargs or {}).items()]
        calls[id] = ", ".join(words)
    return calls
