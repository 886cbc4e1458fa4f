"""The rows of the job table, as plain text that its template only has to place."""

from collections.abc import Sequence
from datetime import datetime
from typing import TypedDict
from urllib.parse import quote
from uuid import UUID

import msgspec
from django.db.models import Case, OuterRef, Subquery, When
from django.db.models.functions import Coalesce, Left
from django.urls import reverse

from jobs import masking
from jobs.admin import buttons, excerpts, progress, wording
from jobs.core.states import NOT_READY, RUNNING, SCHEDULED
from jobs.models import Job, WorkItem
from jobs.models.work_item import UNDER_LEASE
from jobs.records.columns import json_text
from jobs.records.reader import RecordReader

TAGS_SHOWN = 3


class Listed(msgspec.Struct):
    """What a row shows of a job. It has no payload and no query, so its size is bounded."""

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
    when: str | None
    is_follower: bool
    concurrency_key: str | None
    workflow_id: UUID | None
    rq_job_id: str | None
    attempts: int
    max_attempts: int
    error: str | None
    error_kind: str | None
    document_count: int
    progress_done: int | None
    progress_total: int | None
    progress_message: str | None
    created: datetime
    started: datetime | None
    finished: datetime | None
    preferred_start_time: datetime


class Row(TypedDict):
    """A dictionary, because that is what Django's templates read fastest."""

    id: str
    url: str
    state: str
    periodic: bool
    status: str
    note: str
    percent: str | None
    name: str | None
    module: str
    function: str
    handler_address: str
    chips: list[tuple[str, str, str]]
    facts: str
    queue: str
    error: str
    error_address: str
    priority: str
    priority_value: str
    attempts: str
    created: str
    created_at: str
    duration: str
    actions: str
    buttons: str


def _of_running_item(column: str) -> Case:
    items = WorkItem.stored.filter(UNDER_LEASE, job_id=OuterRef("id"), execution=OuterRef("execution"))
    return Case(When(state=RUNNING, fanned_out=False, then=Subquery(items.values(column)[:1])))


LISTED = RecordReader(
    Listed,
    {"tags": json_text("tags", "[]"), "error": Left(Coalesce("masked_error", "error"), excerpts.FIRST_LINE)}
    | {
        column: _of_running_item(column) for column in ("progress_done", "progress_total", "progress_message")
    },
)


def rows(ids: Sequence[UUID], permitted: tuple[str, ...], address: str) -> list[Row]:
    """`address` is the list's own, to which a click on a value adds a condition."""
    jobs = {job.id: job for job in LISTED.fetch(Job, ids)}
    home, clock = reverse("jobs:list"), wording.Clock()
    return [_row(jobs[id], permitted, home, address, clock) for id in ids if id in jobs]


def _row(job: Listed, permitted: tuple[str, ...], home: str, address: str, clock: wording.Clock) -> Row:
    def refining(field: str, value: str) -> str:
        return f"{address}&field={field}&value={quote(value)}"

    id, tags = str(job.id), msgspec.json.decode(job.tags)
    actions = buttons.offered(permitted, job.state, job.schedule is not None)
    chips = [("label", job.label)] if job.label else []
    chips += [("tags", tag) for tag in tags[:TAGS_SHOWN]]
    percent = progress.percent(job.progress_done, job.progress_total)
    module, function = wording.split_name(job.handler)
    return {
        "id": id,
        "url": f"{home}/{id}",
        "state": job.state,
        "periodic": job.schedule is not None,
        "status": wording.status(job.state),
        "note": _note(job, clock),
        "percent": None if percent is None else str(percent),
        "name": job.job_name if job.job_name != id else None,
        "module": module,
        "function": function,
        "handler_address": refining("handler", job.handler),
        "chips": [(field, value, refining(field, value)) for field, value in chips],
        "facts": " · ".join(_facts(job, len(tags) - TAGS_SHOWN)),
        "queue": job.queue,
        "error": "" if job.progress_message else masking.text(excerpts.first_line(job.error)),
        "error_address": refining("error_kind", job.error_kind or "") if job.error else "",
        "priority": wording.priority(job.priority),
        "priority_value": str(job.priority),
        "attempts": f"{job.attempts}/{job.max_attempts}",
        "created": clock.element(job.created),
        "created_at": clock.brief(job.created),
        "duration": wording.duration(job.started, job.finished),
        "actions": " ".join(actions),
        "buttons": buttons.rendered(actions, compact=True),
    }


def _note(job: Listed, clock: wording.Clock) -> str:
    if job.state == NOT_READY:
        return "after others" if job.when or job.is_follower else "held"
    return clock.element(job.preferred_start_time) if job.state == SCHEDULED else ""


def _facts(job: Listed, more_tags: int) -> list[str]:
    documents = job.document_count
    facts = (
        job.progress_message,
        more_tags > 0 and f"{more_tags} more {'tag' if more_tags == 1 else 'tags'}",
        job.schedule and f"periodic {job.schedule}",
        job.fanned_out and "fan-out",
        job.concurrency_key and f"key {job.concurrency_key}",
        job.workflow_id and "in a workflow",
        job.rq_job_id and "RQ",
        documents and f"{documents:,} {'document' if documents == 1 else 'documents'}",
    )
    return [fact for fact in facts if fact]
