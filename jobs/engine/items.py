"""Work item rows: how they are built, found and closed.

A plain job's only item has the job's id, and a row that is just its place in the queue. That row is
deleted when the item quietly succeeds, because the job's own row says the rest. `expand` turns it into a
full row, and comes before anything else that is done to it.
"""

from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from django.db import connection
from django.db.models import Case, F, QuerySet, When

from jobs.core.states import CANCELLED, DISCARDED, FAILED, RUNNING, UNFINISHED
from jobs.db import sql
from jobs.db.sql import Row
from jobs.engine.locks import LockedJob
from jobs.models import Job, WorkItem
from jobs.models.all_items import single_item_columns

# The bytes of payload that fill a batch.
MAX_WEIGHT = 4_000_000
# Turns in a concurrency key's line. Any other is the time of joining it, in microseconds.
ADMITTED, FRONT = 0, 1
FAILED_BY_HAND = "Failed by hand"
_EPOCH = datetime.fromtimestamp(0, UTC)


def columns(job: Mapping[str, Any], state: str, due: datetime, now: datetime, in_line: bool = True) -> Row:
    """The columns of a new item that follow from its job's queue, handler, priority and concurrency_key.

    With `in_line`, the item of a job that has a key waits at the back of that key's line.
    """
    row = {
        "stored_state": state,
        "queue": job["queue"],
        "handler": job["handler"],
        "rank": -job["priority"],
        "due": due,
        "created": now,
        "updated": now,
    }
    if key := job.get("concurrency_key"):
        row["concurrency_key"] = key
        row["turn"] = (now - _EPOCH) // timedelta(microseconds=1) if in_line else ADMITTED
    return row


def child_weight(query_size: int, max_documents: int | None) -> int:
    """Before its own arguments. Children that max_documents may cancel are claimed one at a time."""
    return MAX_WEIGHT if max_documents else query_size


def of_jobs(ids: Collection[UUID], *states: str) -> QuerySet[WorkItem]:
    """The full rows of these jobs: all, or those in these states."""
    rows = WorkItem.stored.filter(full_row=True, job_id__in=sql.among(ids))
    return rows.filter(stored_state__in=states) if states else rows


def expand(ids: Collection[UUID]) -> None:
    """Give a full row to the single item of each of these locked jobs that has one."""
    if not ids:
        return
    listed, param = sql.id_list(ids)
    from_job = single_item_columns(connection.vendor) | {"stored_state": "'completed'"}
    sql.run(
        f"""INSERT INTO jobs_workitem ({", ".join(from_job)}) SELECT {", ".join(from_job.values())}
        FROM jobs_job job WHERE id {sql.any_of(listed)}
            AND (single_item AND stored_state = 'succeeded') IS TRUE""",
        [param],
    )
    WorkItem.stored.filter(id__in=sql.among(ids), full_row=False).update(full_row=True)
    Job.objects.filter(id__in=sql.among(ids), single_item=True).update(single_item=False)


def keys_of(jobs: Iterable[LockedJob]) -> set[tuple[str, str]]:
    return {(job.handler, job.concurrency_key) for job in jobs if job.concurrency_key}


def rejoin(jobs: Iterable[LockedJob], own: QuerySet[WorkItem]) -> None:
    """Before these jobs' items become ready again: their keys may have given their places to other jobs."""
    if keys_of(jobs):
        own.filter(concurrency_key__isnull=False, turn=ADMITTED, lease=None).update(turn=FRONT)


def open_states(job_state: str) -> tuple[str, ...]:
    """The states of the items that must follow a job which an action has ended in this state."""
    return (*UNFINISHED, DISCARDED) if job_state == CANCELLED else UNFINISHED


def close(items: QuerySet[WorkItem], job_state: str, now: datetime) -> int:
    """End these items as an action has ended their jobs. One that is running keeps its lease."""
    changes: Row = {"stored_state": job_state, "updated": now, "finished": now}
    if job_state == FAILED:
        spent = Case(When(stored_state=RUNNING, then=1), default=0)
        changes |= {"error": FAILED_BY_HAND, "masked_error": None}
        changes |= {"attempts": F("attempts") + spent, "failure_count": F("failure_count") + spent}
    return items.update(**changes)
