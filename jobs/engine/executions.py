"""How an execution begins, and how its work items decide its job's state."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import QuerySet
from django.db.models.functions import Coalesce, Length
from uuid_utils.compat import uuid7

from jobs.core import cron
from jobs.core.states import COMPLETED, DISABLED, FAILED, READY, RUNNING, SCHEDULED, SUCCEEDED
from jobs.db import sql
from jobs.db.sql import Row, Rows
from jobs.engine import items, wakeups
from jobs.engine.job_errors import NO_ERROR, error_columns
from jobs.engine.keys import Key
from jobs.engine.locks import LockedJob
from jobs.models import Job, WorkItem

PAYLOAD_SIZE = Coalesce(Length("args"), 0) + Coalesce(Length("kwargs"), 0) + Coalesce(Length("query"), 0)


class Standing(NamedTuple):
    """What an execution's items add up to: READY (or running), SCHEDULED, FAILED or COMPLETED."""

    state: str
    due: datetime | None = None
    error: str | None = None
    masked_error: str | None = None


class Opened(NamedTuple):
    """What is left for `endings.store` after executions have begun."""

    rows: list[Row]
    keys: set[Key]


def items_of(job: LockedJob) -> QuerySet[WorkItem]:
    return WorkItem.stored.filter(full_row=True, job_id=job.id, execution=job.execution)


def standing_of(job: LockedJob) -> Standing:
    own = items_of(job)
    if own.filter(stored_state__in=(READY, RUNNING)).exists():
        return Standing(READY)
    if due := own.filter(stored_state=SCHEDULED).order_by("due").values_list("due", flat=True).first():
        return Standing(SCHEDULED, due)
    if failed := own.filter(stored_state=FAILED).values_list("error", "masked_error")[:1]:
        return Standing(FAILED, None, *failed[0])
    return Standing(COMPLETED)


def has_succeeded(job: LockedJob, standing: Standing) -> bool | None:
    """None while the execution goes on."""
    if standing.state in (READY, SCHEDULED):
        return None
    return standing.state == COMPLETED or job.has_enough_documents


def follow(job: LockedJob, standing: Standing, at: datetime) -> Row:
    """The changes that bring a job in line with its execution."""
    if (succeeded := has_succeeded(job, standing)) is None:
        row: Row = {"id": job.id, "stored_state": DISABLED if job.state == DISABLED else standing.state}
        return row | {"preferred_start_time": standing.due} if standing.state == SCHEDULED else row
    row = {"id": job.id, "stored_state": SUCCEEDED if succeeded else FAILED, "finished": at}
    if not succeeded:
        row |= error_columns(standing.error, standing.masked_error)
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


def open_executions(
    ids: Collection[UUID],
    now: datetime,
    ticks: Mapping[UUID, datetime] | None = None,
    keep_delay: bool = False,
) -> Opened:
    """Give each of these locked jobs a fresh execution. `ticks` end periodic jobs' windows.

    It is ready now or, with `keep_delay`, at the job's own start time if that is later.
    """
    opened = Opened([], set())
    if not ids:
        return opened
    jobs: Any = Job.objects.filter(id__in=sql.among(ids)).values(
        *("id", "queue", "handler", "priority", "concurrency_key", "execution", "schedule"),
        *("query_from", "query_to", "covered_until", "created", "preferred_start_time"),
        weight=PAYLOAD_SIZE,
    )
    fresh = restarted(now) | {"fanned_out": False, "execution_documents": 0, "result": None}
    fresh |= {"schedule_time": now, "next_tick": None}
    roots: list[Row] = []
    for job in jobs:
        start, end = job["query_from"], job["query_to"]
        if ticks:
            start = job["covered_until"] or job["query_from"] or job["created"]
            end = max(start, ticks[job["id"]])
        due = max(now, job["preferred_start_time"]) if keep_delay else now
        state = SCHEDULED if due > now else READY
        single = not job["execution"] and not job["schedule"]
        number = job["execution"] + 1
        root = {"id": job["id"] if single else uuid7(), "job_id": job["id"], "execution": number}
        root |= {"full_row": not single, "weight": job["weight"], "query_from": start, "query_to": end}
        roots.append(
            root | {"concurrency_key": None, "turn": items.ADMITTED} | items.columns(job, state, due, now)
        )
        changes = {"id": job["id"], "execution": number, "single_item": single}
        opened.rows.append(fresh | changes | {"stored_state": state, "preferred_start_time": due})
        if job["concurrency_key"]:
            opened.keys.add((job["handler"], job["concurrency_key"]))
    sql.insert(Rows(WorkItem, roots))
    wakeups.wake({root["queue"] for root in roots})
    return opened


def restarted(now: datetime) -> Row:
    """The columns of a job that starts again from its first attempt."""
    times = {"preferred_start_time": now, "stored_started": None, "finished": None}
    return {"stored_state": READY, "stored_attempts": 0} | times | NO_ERROR
