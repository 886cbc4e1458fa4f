"""How an execution begins, and how its work items decide its job's state."""

import re
from collections import Counter
from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from msgspec import Struct
from uuid_utils.compat import uuid7

from jobs import masking
from jobs.core import cron
from jobs.core.states import COMPLETED, DISABLED, FAILED, READY, RUNNING, SCHEDULED, SUCCEEDED
from jobs.db import sql
from jobs.db.sql import Row
from jobs.models import Job, WorkItem
from jobs_lucene.text import fold

NO_ERROR: Row = {"error": None, "error_text": None, "error_kind": None}
_WORD = re.compile(r"\w+(?:[-.@+]\w+)*")
_IDENTIFYING = re.compile(r"[\d@]")


class LockedJob(Struct, array_like=True, gc=False):
    """What the engine reads of a job while it holds the row."""

    id: UUID
    state: str
    queue: str
    handler: str
    execution: int
    fanned_out: bool
    attempts: int
    document_count: int
    execution_documents: int
    max_documents: int | None
    unique_key: str | None
    schedule: str | None
    timezone: str | None
    has_error: bool
    has_started: bool

    @property
    def has_enough_documents(self) -> bool:
        return 0 < (self.max_documents or 0) <= self.execution_documents


class Standing(NamedTuple):
    """What an execution's items add up to: READY (or running), SCHEDULED, FAILED or COMPLETED."""

    state: str
    due: datetime | None = None
    error: str | None = None


def lock_jobs(ids: Collection[UUID], skip_locked: bool = False) -> dict[UUID, LockedJob]:
    listed, param = sql.id_list(ids)
    statement = f"""
        SELECT id, stored_state, queue, handler, execution, fanned_out, stored_attempts, document_count,
            execution_documents, max_documents, unique_key, schedule, timezone,
            error IS NOT NULL, stored_started IS NOT NULL
        FROM jobs_job WHERE id IN ({listed}) ORDER BY id {sql.for_update(skip_locked)}
    """
    return {job.id: job for job in sql.select(LockedJob, statement, [param])}


def items_of(job: LockedJob) -> Any:
    return WorkItem.stored.filter(job_id=job.id, execution=job.execution)


def standing_of(job: LockedJob) -> Standing:
    items = items_of(job)
    if items.filter(stored_state__in=(READY, RUNNING)).exists():
        return Standing(READY)
    if due := items.filter(stored_state=SCHEDULED).order_by("due").values_list("due", flat=True).first():
        return Standing(SCHEDULED, due)
    if failed := items.filter(stored_state=FAILED).values_list("error")[:1]:
        return Standing(FAILED, error=failed[0][0])
    return Standing(COMPLETED)


def follow(job: LockedJob, standing: Standing, at: datetime, ended: Counter[tuple[str, str, bool]]) -> Row:
    """The changes that bring a job in line with its execution. If that is over, it is counted in `ended`."""
    if standing.state in (READY, SCHEDULED):
        row = {"id": job.id, "stored_state": DISABLED if job.state == DISABLED else standing.state}
        return row | {"preferred_start_time": standing.due} if standing.state == SCHEDULED else row
    succeeded = standing.state == COMPLETED or job.has_enough_documents
    ended[job.queue, job.handler, succeeded] += 1
    row = {"id": job.id, "stored_state": SUCCEEDED if succeeded else FAILED, "finished": at}
    if not succeeded:
        row |= error_columns(standing.error)
    elif job.has_error:
        row |= NO_ERROR
    if job.schedule:
        row |= (
            {"stored_state": DISABLED}
            if job.state == DISABLED
            else await_tick(job.schedule, job.timezone, at)
        )
        if succeeded:
            row["covered_until"] = items_of(job).values_list("query_to", flat=True)[0]
    return row


def await_tick(schedule: str, timezone: str | None, after: datetime) -> Row:
    tick = cron.next_tick(schedule, timezone, after)
    return {"stored_state": SCHEDULED, "next_tick": tick, "preferred_start_time": tick}


def error_columns(error: str | None) -> Row:
    return {"error": error, "error_text": fold(error), "error_kind": kind_of(error)} if error else NO_ERROR


def kind_of(error: str) -> str:
    """An error's first line with its ids, numbers and secrets blanked, which failures of one cause share."""
    line = masking.text(error[:1000].strip().partition("\n")[0])
    named = re.match(r"[^\W\d][\w.]*(?=:|$)", line)
    exception = named[0] if named else ""
    message = _WORD.sub(lambda word: "#" if _IDENTIFYING.search(word[0]) else word[0], line[len(exception) :])
    return (exception + re.sub(r"-?#(?:[\s,:-]*#)*", "#", message))[:200]


def open_executions(ids: Collection[UUID], now: datetime, ticks: dict[UUID, datetime] | None = None) -> None:
    """Give each of these locked jobs a fresh execution, ready now. `ticks` end periodic jobs' windows."""
    if not ids:
        return
    jobs = Job.objects.filter(id__in=sql.among(ids)).values(
        *("id", "queue", "handler", "priority", "execution"),
        *("query_from", "query_to", "covered_until", "created"),
    )
    weights = payload_sizes(ids)
    roots, changes = [], []
    for job in jobs:
        window = job["query_from"], job["query_to"]
        if ticks:
            start = job["covered_until"] or job["query_from"] or job["created"]
            window = start, max(start, ticks[job["id"]])
        roots.append(
            {
                "id": uuid7(),
                "job_id": job["id"],
                "execution": job["execution"] + 1,
                "queue": job["queue"],
                "handler": job["handler"],
                "rank": -job["priority"],
                "weight": weights[job["id"]],
                "query_from": window[0],
                "query_to": window[1],
            }
        )
        changes.append({"id": job["id"], "execution": job["execution"] + 1})
    sql.insert(sql.Rows(WorkItem, roots, {"stored_state": READY, "due": now, "created": now, "updated": now}))
    fresh = {"fanned_out": False, "execution_documents": 0, "result": None, "schedule_time": now}
    sql.update(Job, changes, restarted(now) | fresh | {"next_tick": None})


def restarted(now: datetime) -> Row:
    """The columns of a job that starts again from its first attempt."""
    times = {"updated": now, "preferred_start_time": now, "stored_started": None, "finished": None}
    return {"stored_state": READY, "stored_attempts": 0} | times | NO_ERROR


def payload_sizes(ids: Collection[UUID]) -> dict[UUID, int]:
    listed, param = sql.id_list(ids)
    lengths = " + ".join(f"coalesce(length({column}), 0)" for column in ("args", "kwargs", "query"))
    return dict(
        sql.select(tuple[UUID, int], f"SELECT id, {lengths} FROM jobs_job WHERE id IN ({listed})", [param])
    )
