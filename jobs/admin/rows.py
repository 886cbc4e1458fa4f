"""The rows of the job table, as plain text that its template only has to place."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any
from urllib.parse import quote
from uuid import UUID

import msgspec
from django.db.models import Case, OuterRef, Subquery, When
from django.db.models.functions import Left
from django.urls import reverse

from jobs.admin import buttons, excerpts, wording
from jobs.core.states import NOT_READY, RUNNING, SCHEDULED
from jobs.models import Job, WorkItem
from jobs.models.work_item import UNDER_LEASE
from jobs.records.columns import Layout, json_text
from jobs.records.reading import fetch

TAGS_SHOWN = 3


class Listed(msgspec.Struct):
    """What a row shows of a job. It has no payload, so its size is bounded."""

    id: UUID
    state: str
    queue: str
    handler: str
    job_name: str | None
    label: str | None
    tags: str
    priority: int
    schedule: str | None
    fanned_out: bool
    attempts: int
    max_attempts: int
    error: str | None
    error_kind: str | None
    document_count: int
    progress_done: int | None
    progress_total: int | None
    created: datetime
    started: datetime | None
    finished: datetime | None
    preferred_start_time: datetime


def _of_running_item(column: str) -> Case:
    items = WorkItem.objects.filter(UNDER_LEASE, job_id=OuterRef("id"), execution=OuterRef("execution"))
    return Case(When(state=RUNNING, fanned_out=False, then=Subquery(items.values(column)[:1])))


LISTED = Layout(
    Listed,
    {"tags": json_text("tags", "[]"), "error": Left("error", 400)}
    | {column: _of_running_item(column) for column in ("progress_done", "progress_total")},
)


def rows(ids: Sequence[UUID], permitted: tuple[str, ...], address: str) -> list[dict[str, Any]]:
    """`address` is the list's own, to which a click on a value adds a condition."""
    jobs = {job.id: job for job in fetch(LISTED, Job, ids)}
    home, clock = reverse("jobs:list"), wording.Clock()
    return [_row(jobs[id], permitted, home, address, clock) for id in ids if id in jobs]


def _row(
    job: Listed, permitted: tuple[str, ...], home: str, address: str, clock: wording.Clock
) -> dict[str, Any]:
    def refining(field: str, value: str) -> str:
        return f"{address}&field={field}&value={quote(value)}"

    id, tags = str(job.id), msgspec.json.decode(job.tags)
    actions = buttons.offered(permitted, job.state, job.schedule is not None)
    chips = [("label", job.label)] if job.label else []
    chips += [("tags", tag) for tag in tags[:TAGS_SHOWN]]
    note = "held" if job.state == NOT_READY else ""
    if job.state == SCHEDULED:
        note = clock.element(job.preferred_start_time)
    return {
        "id": id,
        "url": f"{home}/{id}",
        "state": job.state,
        "periodic": job.schedule is not None,
        "status": wording.status(job.state),
        "note": note,
        "percent": job.progress_total and str(100 * (job.progress_done or 0) // job.progress_total),
        "name": job.job_name if job.job_name != id else None,
        "handler": job.handler,
        "handler_address": refining("handler", job.handler),
        "chips": [(field, value, refining(field, value)) for field, value in chips],
        "facts": " · ".join(_facts(job, len(tags) - TAGS_SHOWN)),
        "queue": job.queue,
        "error": job.error and excerpts.first_line(job.error),
        "error_address": job.error and refining("error_kind", job.error_kind or ""),
        "priority": wording.priority(job.priority),
        "priority_value": str(job.priority),
        "attempts": f"{job.attempts}/{job.max_attempts}",
        "created": clock.element(job.created),
        "created_at": clock.brief(job.created),
        "duration": wording.duration(job.started, job.finished),
        "actions": " ".join(actions),
        "buttons": buttons.rendered(actions, compact=True),
    }


def _facts(job: Listed, more_tags: int) -> list[str]:
    documents = job.document_count
    facts = (
        more_tags > 0 and f"{more_tags} more {'tag' if more_tags == 1 else 'tags'}",
        job.schedule and f"periodic {job.schedule}",
        job.fanned_out and "fan-out",
        documents and f"{documents:,} {'document' if documents == 1 else 'documents'}",
    )
    return [fact for fact in facts if fact]
