"""The rows of the job table, as plain text that its template only has to place."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote
from uuid import UUID

from django.db.models.functions import Left
from django.urls import reverse

from jobs.admin import buttons, excerpts, wording
from jobs.engine import sql
from jobs.models import Job, WorkItem
from jobs.models.work_item import UNDER_LEASE
from jobs.states import NOT_READY, RUNNING, SCHEDULED

TAGS_SHOWN = 3
COLUMNS = (
    *("id", "state", "queue", "handler", "job_name", "label", "tags", "priority", "schedule", "fanned_out"),
    *("attempts", "max_attempts", "error_start", "error_kind", "document_count"),
    *("created", "started", "finished", "preferred_start_time"),
)


def rows(ids: Sequence[UUID], permitted: tuple[str, ...], address: str) -> list[dict[str, Any]]:
    """`address` is the list's own, to which a click on a value adds a condition."""
    found = Job.objects.filter(id__in=sql.among(ids)).live().annotate(error_start=Left("error", 400))
    jobs = {job["id"]: job for job in found.values(*COLUMNS)}
    progress = _progress(
        [id for id, job in jobs.items() if job["state"] == RUNNING and not job["fanned_out"]]
    )
    clock = wording.Clock()
    home = reverse("jobs:list")
    return [
        _row(jobs[id], progress.get(id), permitted, address, clock) | {"url": f"{home}/{id}"}
        for id in ids
        if id in jobs
    ]


def _progress(ids: list[UUID]) -> dict[UUID, str]:
    if not ids:
        return {}
    items = WorkItem.objects.filter(UNDER_LEASE, job_id__in=ids, progress_total__gt=0)
    reported = items.values_list("job_id", "progress_done", "progress_total")
    return {job_id: str(min(100, 100 * (done or 0) // (total or 1))) for job_id, done, total in reported}


def _row(
    job: dict[str, Any], percent: str | None, permitted: tuple[str, ...], address: str, clock: wording.Clock
) -> dict[str, Any]:
    def refining(field: str, value: str) -> str:
        return f"{address}&field={field}&value={quote(value)}"

    state, tags, error = job["state"], job["tags"] or [], job["error_start"]
    actions = buttons.offered(permitted, state, job["schedule"] is not None)
    chips = [("label", job["label"])] if job["label"] else []
    chips += [("tags", tag) for tag in tags[:TAGS_SHOWN]]
    note = "held" if state == NOT_READY else ""
    if state == SCHEDULED:
        note = clock.element(job["preferred_start_time"])
    return {
        "id": str(job["id"]),
        "state": state,
        "status": wording.status(state),
        "note": note,
        "percent": percent,
        "name": job["job_name"] if job["job_name"] != str(job["id"]) else None,
        "handler": job["handler"],
        "handler_address": refining("handler", job["handler"]),
        "chips": [(field, value, refining(field, value)) for field, value in chips],
        "facts": " · ".join(_facts(job, len(tags) - TAGS_SHOWN)),
        "queue": job["queue"],
        "error": error and excerpts.first_line(error),
        "error_address": error and refining("error_kind", job["error_kind"] or ""),
        "priority": wording.priority(job["priority"]),
        "priority_value": str(job["priority"]),
        "attempts": f"{job['attempts']}/{job['max_attempts']}",
        "created": clock.element(job["created"]),
        "created_at": clock.brief(job["created"]),
        "duration": wording.duration(job["started"], job["finished"]),
        "actions": " ".join(actions),
        "buttons": buttons.rendered(actions, compact=True),
    }


def _facts(job: dict[str, Any], more_tags: int) -> list[str]:
    documents = job["document_count"]
    facts = (
        more_tags > 0 and f"+{more_tags}",
        job["schedule"] and f"periodic {job['schedule']}",
        job["fanned_out"] and "fan-out",
        documents and f"{documents:,} {'document' if documents == 1 else 'documents'}",
    )
    return [fact for fact in facts if fact]
