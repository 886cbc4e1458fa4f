"""Stores imported work items, and gives work to resumed jobs that came without any."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from uuid import UUID

import msgspec
from django.db.models import Count, F, Sum
from uuid_utils.compat import uuid7

from jobs import masking
from jobs.core.states import DELETED, NOT_READY, READY, REVIVABLE, SCHEDULED, UNFINISHED
from jobs.db import sql
from jobs.db.sql import Row
from jobs.engine import items, job_errors
from jobs.engine.importing.arrivals import ACTIVE, arguments_in, mask_error
from jobs.engine.importing.scratch import Scratch
from jobs.engine.importing.shapes import ImportedWorkItem, table
from jobs.engine.locks import lock_jobs
from jobs.models import Attempt, Job, Step, WorkItem


class StoredJob(msgspec.Struct, array_like=True, gc=False):
    """What a work item takes from its job."""

    id: UUID
    state: str
    queue: str
    handler: str
    priority: int
    concurrency_key: str | None
    execution: int
    single_item: bool
    fanned_out: bool
    execution_documents: int
    max_documents: int | None
    is_periodic: bool
    is_in_rq: bool
    has_started: bool
    query_size: int
    arguments_size: int
    created: datetime
    updated: datetime
    preferred_start_time: datetime
    schedule_time: datetime | None
    query_from: datetime | None
    query_to: datetime | None

    def item_columns(self, state: str, due: datetime) -> Row:
        """Those of a root item. It takes the place in its key's line that the job had."""
        job = {"queue": self.queue, "handler": self.handler, "priority": self.priority}
        job["concurrency_key"] = self.concurrency_key
        row = {"turn": items.ADMITTED, "weight": self.query_size + self.arguments_size}
        row |= items.columns(job, state, due, self.schedule_time or self.created, state in UNFINISHED)
        return row | {"turn": items.FRONT} if row["turn"] and self.has_started else row


def _stored_jobs(ids: Collection[UUID | str]) -> dict[str, StoredJob]:
    """By their ids in hex."""
    if not ids:
        return {}
    listed, param = sql.id_list(ids)  # type: ignore[arg-type]
    times = ", ".join(map(sql.time, StoredJob.__struct_fields__[-6:]))
    statement = f"""
        SELECT id, stored_state, queue, handler, priority, concurrency_key, execution, single_item,
            fanned_out, execution_documents, max_documents, schedule IS NOT NULL, rq_job_id IS NOT NULL,
            stored_started IS NOT NULL, coalesce(length(query), 0),
            coalesce(length(args), 0) + coalesce(length(kwargs), 0), {times}
        FROM jobs_job WHERE id IN ({listed})
    """
    return {job.id.hex: job for job in sql.select(StoredJob, statement, [param])}


def store(batch: Sequence[ImportedWorkItem], scratch: Scratch) -> tuple[int, list[ImportedWorkItem]]:
    """Returns how many were stored, and those whose job is not here."""
    by_id = {item.columns["id"]: item for item in reversed(batch)}
    own_ids = [id for id, item in by_id.items() if item.columns["job_id"] == id]
    # Their jobs' rows already record these.
    single = [by_id.pop(id) for id in scratch.among("single", own_ids, remove=True)]
    if by_id:
        for stored in WorkItem.objects.filter(id__in=sql.among(by_id)).values_list("id", flat=True):
            del by_id[stored.hex]
    new = [item for item in batch if by_id.get(item.columns["id"]) is item]
    jobs = _stored_jobs({item.columns["job_id"] for item in new})
    revivable = scratch.among("revivable", [id for id, job in jobs.items() if job.state in REVIVABLE])
    full, orphans, to_sum = [], [], set()
    for item in new:
        if not (job := jobs.get(item.columns["job_id"])):
            orphans.append(item)
        elif _join(item, job, was_here=job.state in REVIVABLE and job.id.hex not in revivable):
            full.append(item)
            if not item.from_export or ("parent_id" in item.columns and not job.fanned_out):
                to_sum.add(job.id)
    items.expand(lock_jobs({job.id for item in full if (job := jobs[item.columns["job_id"]]).single_item}))
    _mask_secrets([*single, *full])
    attempts = [_attempt_row(attempt, item) for item in (*single, *full) for attempt in item.attempts]
    steps = [step | _belonging_to(item) for item in (*single, *full) for step in item.steps]
    sql.insert(table(WorkItem, [item.columns for item in full]), table(Attempt, attempts), table(Step, steps))
    _sum_up_executions(to_sum)
    return len(single) + len(full), orphans


def _join(item: ImportedWorkItem, job: StoredJob, was_here: bool) -> bool:
    """Fill in what the item takes from its job. Returns False if it must be left out."""
    row, state = item.columns, item.columns["stored_state"]
    # Work must not start again for a job that has ended or has its own, nor erased payloads return.
    if (state in UNFINISHED and (was_here or job.state not in UNFINISHED)) or job.is_in_rq:
        return False
    # A job that has not begun needs its id for its first item.
    if (job.state == DELETED and state != DELETED) or (row["id"] == row["job_id"] and not job.execution):
        return False
    created: datetime = row.get("created") or row.get("updated") or job.schedule_time or job.created
    row["created"] = created
    row.setdefault("updated", created)
    if state in UNFINISHED:
        state = row["stored_state"] = (
            NOT_READY if job.state not in ACTIVE else state if state == SCHEDULED else READY
        )
        row["execution"] = job.execution
    elif row.get("execution", job.execution + 1) > job.execution:
        row["execution"] = max(
            0, job.execution - (job.schedule_time is not None and created < job.schedule_time)
        )
    if was_here and (job.state in UNFINISHED or created > job.updated):
        # Nor may it join an execution that is under way, or that had ended before it was made.
        row["execution"] = min(row["execution"], max(0, job.execution - 1))
    if not item.has_window:
        row |= {"query_from": job.query_from, "query_to": job.query_to}
    if "parent_id" in row:
        own = len(row.get("args", "")) + len(row.get("kwargs", ""))
        row["weight"] = own + items.child_weight(job.query_size, job.max_documents)
    if item.attempts:
        row.setdefault("actioned", item.attempts[-1]["started"])
    item.columns = job.item_columns(state, job.preferred_start_time if state in UNFINISHED else created) | row
    return True


def _belonging_to(item: ImportedWorkItem) -> Row:
    return {"job_id": item.columns["job_id"], "work_item_id": item.columns["id"]}


def _attempt_row(attempt: Row, item: ImportedWorkItem) -> Row:
    row = {"id": uuid7().hex} | attempt | _belonging_to(item)
    if row["outcome"] == Attempt.RUNNING:  # Its worker is not here.
        row |= {"outcome": Attempt.STOPPED, "finished": row["started"]}
    return row


def _mask_secrets(batch: Sequence[ImportedWorkItem]) -> None:
    def texts(item: ImportedWorkItem) -> list[Row]:
        rows = (item.columns, *item.attempts)
        return [row for row in rows if "error" in row or "masked_error" in row or "progress_message" in row]

    quoting = [(item, rows) for item in batch if (rows := texts(item))]
    of_jobs = job_errors.arguments_of({UUID(item.columns["job_id"]) for item, _ in quoting})
    for item, rows in quoting:
        row, job_id = item.columns, UUID(item.columns["job_id"])
        calls = [of_jobs[job_id], arguments_in(row, None)._replace(secret_args=of_jobs[job_id].secret_args)]
        for each in rows:
            mask_error(each, calls)
        if "progress_message" in row:
            row["progress_message"] = masking.hide_secrets(row["progress_message"], calls)
        if "parent_id" in row and row["masked_error"]:  # A job shows the error of a child that failed.
            showing = Job.objects.filter(id=job_id, error=row["error"]).exclude(
                masked_error=row["masked_error"]
            )
            showing.update(**job_errors.error_columns(row["error"], row["masked_error"]))


def _sum_up_executions(ids: Collection[UUID]) -> None:
    """Work out what an export would have said of these jobs' latest executions."""
    if not ids:
        return
    latest = items.of_jobs(ids).filter(execution=F("job__execution"))
    sums = latest.values_list("job_id").annotate(items=Count("*"), documents=Sum("document_count"))
    rows = [{"id": id, "execution_documents": documents} for id, _, documents in sums.filter(items__gt=1)]
    sql.update(Job, rows, {"fanned_out": True})


def give_work(ids: Collection[UUID], now: datetime) -> None:
    """See that each of these resumed jobs has something to run, or a tick to wait for."""
    latest = items.of_jobs(ids).filter(execution=F("job__execution"))
    states: dict[UUID, set[str]] = defaultdict(set)
    for job_id, state in latest.values_list("job_id", "stored_state").distinct():
        states[job_id].add(state)
    changes, roots = [], []
    for job in _stored_jobs([id for id in ids if states[id].isdisjoint(UNFINISHED)]).values():
        if job.is_periodic:
            tick = job.preferred_start_time if job.state == SCHEDULED else min(job.preferred_start_time, now)
            changes.append({"id": job.id, "stored_state": SCHEDULED, "next_tick": tick})
            continue
        if states[job.id] or job.fanned_out or job.execution_documents or not job.execution:
            job.execution += 1
            changes.append(
                {"id": job.id, "execution": job.execution, "fanned_out": False, "execution_documents": 0}
            )
        root = {"id": uuid7(), "job_id": job.id, "execution": job.execution}
        root |= {"query_from": job.query_from, "query_to": job.query_to}
        roots.append(root | job.item_columns(job.state, job.preferred_start_time))
    sql.update(Job, changes)
    sql.insert(table(WorkItem, roots))
