"""The list of jobs, and what its search bar asks for."""

from collections import Counter
from dataclasses import replace
from difflib import get_close_matches
from typing import NamedTuple

from django.http import HttpRequest, HttpResponse, JsonResponse, QueryDict
from django.urls import reverse

from jobs import searching
from jobs.admin import buttons, rows
from jobs.admin.filters import STATUSES, Filters
from jobs.admin.paging import SIZE, Pager
from jobs.admin.shell import show
from jobs.core.states import FAILED, READY
from jobs.errors import InvalidInput
from jobs.searching import hints
from jobs.stats import counts, health, queues

UNHEALTHY_ERROR_RATE = 0.05
EXCERPT_MARGIN = 60


class Suggestion(NamedTuple):
    lead: str
    text: str
    filters: str


def job_list(request: HttpRequest) -> HttpResponse:
    by_queue = counts.by_queue()
    everywhere = sum(by_queue.values(), Counter[str]())
    filters = Filters.of(request.GET)
    if unchosen := "queue" not in request.GET and not filters.q:
        filters = replace(filters, queue=next(iter(by_queue), ""))
    here = by_queue.get(filters.queue, Counter()) if filters.queue else everywhere
    permitted = buttons.permitted(request)
    home, pager = reverse("jobs:list"), Pager.of(request.GET)
    try:
        filters = filters.refined(request.GET)
        found = _results(filters, replace(pager, parameters=QueryDict(filters.encoded())), permitted)
        if not filters.q:
            found["total"] = _count(here, filters.status)
    except InvalidInput as error:
        found = {"problem": str(error), "pointer": _pointer(filters.q, error)}
    context = {
        "address": f"{home}?{filters.encoded()}" + (f"&page={pager.number}" if pager.number > 1 else ""),
        "home": home,
        "filters": filters,
        "unchosen": unchosen,
        "everywhere": filters.encoded(queue=""),
        "unsearched": filters.encoded(q="", sort="created"),
        # No index holds durations, so only a search is offered that order.
        "is_sortable": filters.q or filters.sort != "created",
        "orders": {sort: filters.encoded(sort=sort) for sort in ("created", "duration")},
        "queues": sorted({*by_queue, filters.queue} - {""}),
        "statuses": [(name, f"{_count(here, name):,}", filters.encoded(status=name)) for name in STATUSES],
        "cards": _cards(everywhere),
        "is_new": not everywhere,
        "toolbar": buttons.rendered(permitted, compact=False) if permitted else "",
        "paused": list(queues.paused()),
        "unserved": sum(lane.jobs for lane in health.unserved(filters.queue or None)) if here[READY] else 0,
    }
    return show(request, "jobs", "list", context | found, failed=everywhere[FAILED])


def complete(request: HttpRequest) -> JsonResponse:
    before, after = request.GET.get("before", ""), request.GET.get("after", "")
    # The text travels in two halves, because JavaScript counts characters differently.
    choices = [
        {"label": c.label, "detail": c.detail, "before": c.text[: c.caret], "after": c.text[c.caret :]}
        for c in searching.complete(before + after, len(before))
    ]
    return JsonResponse({"choices": choices})


def count(request: HttpRequest) -> JsonResponse:
    """Asked apart from a refresh, and less often: it can take as long as reading every match."""
    try:
        return JsonResponse({"total": Filters.of(request.GET).query().count()})
    except searching.SearchTimeout:
        return JsonResponse({"total": None})


def _results(filters: Filters, pager: Pager, permitted: tuple[str, ...]) -> dict[str, object]:
    query = filters.query()
    page = query.page(sort=filters.sort, size=SIZE, offset=pager.offset)
    ids, more = page.ids, page.next is not None
    return {
        "instead": None if ids or pager.offset else _suggestion(filters, query),
        "reading": filters.q and query.reading,
        "all_anded": query.all_anded and filters.encoded(q=query.all_anded),
        "rows": rows.rows(ids, permitted, f"?{filters.encoded()}"),
        "pages": pager.links(more),
        "total": pager.offset + len(ids) if not more and (ids or not pager.offset) else None,
    }


def _suggestion(filters: Filters, query: searching.Query) -> Suggestion | None:
    if corrected := query.did_you_mean():
        return Suggestion("Did you mean", corrected, filters.encoded(q=corrected))
    if wider := hints.other_fields(filters.q):
        return Suggestion(f"{hints.SCOPE} Try", wider, filters.encoded(q=wider))
    known = counts.by_queue()
    if filters.queue not in known and (nearest := get_close_matches(filters.queue, known, n=1)):
        return Suggestion("Did you mean the queue", nearest[0], filters.encoded(queue=nearest[0]))
    return None


def _count(states: Counter[str], status: str) -> int:
    return sum(states[state] for state in STATUSES[status])


def _cards(states: Counter[str]) -> dict[str, object]:
    lifetime = counts.lifetime()
    return {
        **{status: f"{_count(states, status):,}" for status in ("all", "waiting", "active")},
        "completed": f"{lifetime.completed:,}",
        "failed": f"{lifetime.failed:,}",
        "any_failed": lifetime.failed > 0,
        "error_rate": f"{lifetime.error_rate:.1%}",
        "unhealthy": lifetime.error_rate > UNHEALTHY_ERROR_RATE,
    }


def _pointer(text: str, error: InvalidInput) -> tuple[str, str, str] | None:
    """The text before the token at fault, the token, and the text after it."""
    if not isinstance(error, searching.BadQuery):
        return None
    start = error.position
    end = start + min(len(error.token), EXCERPT_MARGIN)
    return text[max(0, start - EXCERPT_MARGIN) : start], text[start:end] or " ", text[end:][:EXCERPT_MARGIN]
