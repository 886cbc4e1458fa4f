"""One job in full."""

import re
from typing import Any
from uuid import UUID

import msgspec
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse

from jobs import masking
from jobs.admin import buttons, excerpts, tree, wording
from jobs.admin.filters import Filters
from jobs.admin.paging import Pager
from jobs.admin.shell import require, show
from jobs.core import values
from jobs.core.states import COMPLETED
from jobs.engine.actions import ACTIONS
from jobs.errors import InvalidInput
from jobs.models import Attempt, History, Job, WorkItem
from jobs.permissions import VIEW_PAYLOAD
from jobs.stats.attempts import attempts_of

DOCUMENTS = {"args": "Arguments", "kwargs": "Keyword arguments", "query": "Query", "result": "Result"}
ATTEMPTS_PER_PAGE = 10
# As a row shows it.
END_OF_ID = re.compile(r"[….]*([0-9a-fA-F]{6,12})")


def lookup(request: HttpRequest) -> HttpResponse:
    if not (text := request.GET.get("id", "").strip()):
        return show(request, "lookup", "lookup", {})
    if ending := END_OF_ID.fullmatch(text):
        return redirect(f"{reverse('jobs:list')}?{Filters(q=f'job_id:*{ending[1]}').encoded()}")
    try:
        return redirect("jobs:job", values.job_id(text))
    except InvalidInput as error:
        return show(request, "lookup", "lookup", {"asked": text, "problem": str(error)})


def inspector(request: HttpRequest, job_id: UUID) -> HttpResponse:
    if (job := Job.objects.live().filter(id=job_id).first()) is None:
        return _not_a_job(request, job_id)
    item = tree.items_of(job).filter(id=_id_in(request, "item")).first()
    sees_payload = request.user.has_perm(VIEW_PAYLOAD)
    actions = buttons.offered(buttons.permitted(request), job.state, job.schedule is not None)
    pager = Pager.of(request.GET, "attempts", ATTEMPTS_PER_PAGE)
    newest = attempts_of(job.id, pager.offset + pager.size + 1, item.id if item else None)
    attempts, attempt_pages = pager.cut(newest)
    # Children that completed later would bury the failure.
    buried = job.fanned_out and job.error and not item and pager.number == 1
    if pinned := buried and not any(attempt.error for attempt in attempts):
        failures = Attempt.objects.filter(job_id=job.id, error__isnull=False).order_by("-started")
        attempts = [*failures[:1], *attempts]
    history = History.objects.filter(job_id=job.id).order_by("-at", "-id")
    events, history_pages = Pager.of(request.GET, "history").cut(history)
    tally = tree.tally(job)
    context = {
        "title": job.job_name or job.handler,
        "job": job,
        "item": item,
        "duration": wording.duration(job.started, job.finished),
        "buttons": buttons.rendered(actions, compact=False),
        "sees_payload": sees_payload,
        "documents": _documents(job, item, sees_payload),
        "progress": _progress(job, dict(tally)),
        "tally": tally,
        "tree": tree.tree(job, item, request.GET, sees_payload),
        "attempts": [_attempt(attempt, sees_payload) for attempt in attempts],
        "pinned": pinned,
        "opened": ([attempt for attempt in attempts if job.error and attempt.error] or attempts)[:1],
        "attempt_pages": attempt_pages,
        "history": [(event, _past(event.action)) for event in events],
        "history_pages": history_pages,
    }
    return show(request, "inspector", "lookup", context)


def whole_value(request: HttpRequest, job_id: UUID, name: str) -> HttpResponse:
    """A value that the page had to cut, as a file."""
    job = get_object_or_404(Job, id=job_id)
    if name != "query":
        require(request, VIEW_PAYLOAD)
    if name in ("traceback", "logs"):
        attempt = get_object_or_404(Attempt, job_id=job_id, id=_id_in(request, "attempt"))
        content, filename = masking.text(getattr(attempt, name) or "").encode(), f"{name}.txt"
    elif name in DOCUMENTS:
        item = WorkItem.objects.filter(job_id=job_id, id=_id_in(request, "item")).first()
        content, filename = msgspec.json.encode(_masked(job, item, name)), f"{name}.json"
    else:
        raise Http404
    headers = {"Content-Disposition": f'attachment; filename="{job_id}-{filename}"'}
    return HttpResponse(content, content_type="text/plain; charset=utf-8", headers=headers)


def _not_a_job(request: HttpRequest, id: UUID) -> HttpResponse:
    if job_id := WorkItem.objects.filter(id=id).values_list("job_id", flat=True).first():
        response = redirect("jobs:job", job_id)
        response["Location"] += f"?item={id}"
        return response
    context = {"asked": id, "problem": f"No job or work item has the id {id}. It may have been pruned."}
    return show(request, "lookup", "lookup", context, status=404)


def _id_in(request: HttpRequest, name: str) -> Any:
    return values.job_id(request.GET[name]) if request.GET.get(name) else None


def _masked(job: Job, item: WorkItem | None, name: str) -> Any:
    # A root item runs with its job's arguments.
    own = (
        item and name != "query" and (item.parent_id or (name == "result" and item.execution < job.execution))
    )
    value = getattr(item if own else job, name)
    return masking.arguments(job.handler, value) if name == "args" else masking.document(value)


def _documents(job: Job, item: WorkItem | None, sees_payload: bool) -> list[dict[str, Any]]:
    return [
        {"name": name, "title": title, "excerpt": excerpts.of_document(value)}
        for name, title in DOCUMENTS.items()
        if (sees_payload or name == "query") and (value := _masked(job, item, name)) is not None
    ]


def _progress(job: Job, tally: dict[str, int]) -> dict[str, Any] | None:
    if job.fanned_out:
        return {"done": tally.get(COMPLETED, 0), "total": sum(tally.values()), "of": "work items completed"}
    reported = WorkItem.objects.filter(job_id=job.id, execution=job.execution, progress_done__isnull=False)
    for done, total in reported.values_list("progress_done", "progress_total")[:1]:
        return {"done": done, "total": total, "of": "done"}
    return None


def _attempt(attempt: Attempt, sees_payload: bool) -> dict[str, Any]:
    texts = []
    if sees_payload and attempt.traceback:
        own_frames = excerpts.application_frames(attempt.traceback)
        texts.append(("Traceback", "traceback", excerpts.of_text(own_frames or attempt.traceback)))
        if own_frames:
            texts.append(("Traceback with library frames", "traceback", excerpts.of_text(attempt.traceback)))
    if sees_payload and attempt.logs:
        texts.append(("Logs", "logs", excerpts.of_text(attempt.logs)))
    return {
        "attempt": attempt,
        "duration": wording.duration(attempt.started, attempt.finished),
        "texts": texts,
    }


def _past(action: str) -> str:
    return ACTIONS[action].past if action in ACTIONS else action.replace("_", " ")
