"""The list of jobs, and what its search bar asks for."""

from collections import Counter
from dataclasses import replace
from typing import Any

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
        if field := request.GET.get("field"):
            filters = replace(filters, q=searching.refine(filters.q, field, request.GET.get("value") or None))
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
        "unsearched": filters.encoded(q=""),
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


def _results(filters: Filters, pager: Pager, permitted: tuple[str, ...]) -> dict[str, Any]:
    query = filters.query()
    ids = query.page(sort="created", size=SIZE, offset=pager.offset).ids
    instead = None if ids else hints.other_fields(filters.q)
    return {
        "instead": instead and {"why": hints.SCOPE, "q": instead, "address": filters.encoded(q=instead)},
        "reading": filters.q and query.reading,
        "all_anded": query.all_anded and filters.encoded(q=query.all_anded),
        "rows": rows.rows(ids, permitted, f"?{filters.encoded()}"),
        "pages": pager.links(more=len(ids) == SIZE),
        "total": pager.offset + len(ids) if len(ids) < SIZE and (ids or not pager.offset) else None,
    }


def _count(states: Counter[str], status: str) -> int:
    return sum(states[state] for state in STATUSES[status])


def _cards(states: Counter[str]) -> dict[str, Any]:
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
