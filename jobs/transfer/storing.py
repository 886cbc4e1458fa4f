"""Writes batches of checked rows."""

from collections.abc import Collection, Iterable
from typing import Any
from uuid import UUID

from django.db.models import Count, F, Sum

from jobs.core.states import DELETED, REVIVABLE, UNFINISHED
from jobs.db import sql
from jobs.db.sql import Row, Rows
from jobs.engine.enqueue import find_duplicates
from jobs.engine.items import MAX_WEIGHT
from jobs.errors import InvalidInput
from jobs.models import Attempt, History, Job, JobText, WorkItem
from jobs.transfer import resuming
from jobs.transfer.owners import Owner, owners
from jobs.transfer.spool import Batch, Spool


def job_tables(batch: Batch, spool: Spool) -> tuple[list[Row], list[Rows]]:
    """The jobs that are new, and all that is to be inserted for them."""
    batch = _new(Job, batch)
    unfinished = [(place, row) for place, row in batch if row["stored_state"] in UNFINISHED]
    _require_free_keys(unfinished)
    spool.note_revivable(row["id"] for _, row in batch if row["stored_state"] in REVIVABLE)
    rows = [row for _, row in batch]
    texts = [{"job_id": row["id"], "text": text} for row in rows if (text := row.pop("text"))]
    history = [entry for row in rows for entry in row.pop("history", ())]
    return rows, [_table(Job, rows), Rows(JobText, texts), _table(History, history)]


def store_work_items(batch: Batch, spool: Spool) -> tuple[int, Batch]:
    """Returns how many were stored, and those whose job is not here."""
    batch = _new(WorkItem, batch)
    jobs = owners({row["job_id"] for _, row in batch})
    rows, orphans, unsummed = [], [], set()
    for place, row in batch:
        if not (job := jobs.get(row["job_id"])):
            orphans.append((place, row))
            continue
        was_here = job.state in REVIVABLE and not spool.is_revivable(row["job_id"])
        arriving = job.state in UNFINISHED and not was_here
        unfinished = row["stored_state"] in UNFINISHED
        # Work must not start again for a job that has ended or has its own, nor erased payloads return.
        if (unfinished and not arriving) or (job.state == DELETED and row["stored_state"] != DELETED):
            continue
        if not row["exported"] or ("parent_id" in row and not job.fanned_out):
            unsummed.add(job.id)
        _fill_from_job(row, job)
        if unfinished:
            row |= {"execution": job.execution, "stored_state": resuming.item_state(row["stored_state"], job)}
        elif was_here and (job.state in UNFINISHED or row["created"] > job.updated):
            # Nor may it join an execution that is under way, or that had ended before it was made.
            row["execution"] = min(row["execution"], max(0, job.execution - 1))
        rows.append(row)
    attempts = [attempt for row in rows for attempt in row.pop("attempt_history", ())]
    sql.insert(_table(WorkItem, rows), _table(Attempt, attempts))
    _sum_up_executions(unsummed)
    return len(rows), orphans


def _fill_from_job(row: Row, job: Owner) -> None:
    row |= {"queue": job.queue, "handler": job.handler, "rank": -job.priority, "weight": job.weight}
    row.setdefault("created", row.get("updated") or job.schedule_time or job.created)
    row.setdefault("updated", row["created"])
    row.setdefault("due", job.preferred_start_time if row["stored_state"] in UNFINISHED else row["created"])
    if "execution" not in row or row["execution"] > job.execution:
        earlier = job.schedule_time is not None and row["created"] < job.schedule_time
        row["execution"] = max(0, job.execution - earlier)
    if not row["has_window"]:
        row |= {"query_from": job.query_from, "query_to": job.query_to}
    if "parent_id" in row:
        own = len(row.get("args", "")) + len(row.get("kwargs", ""))
        row["weight"] = own + (MAX_WEIGHT if job.max_documents else job.query_size)


def _sum_up_executions(ids: Collection[UUID]) -> None:
    """Work out what an export would have said of these jobs' latest executions."""
    if not ids:
        return
    items = WorkItem.objects.filter(job_id__in=sql.among(ids), execution=F("job__execution"))
    sums = items.values_list("job_id").annotate(items=Count("*"), documents=Sum("document_count"))
    rows = [
        {"id": job_id, "fanned_out": True, "execution_documents": documents}
        for job_id, _, documents in sums.filter(items__gt=1)
    ]
    sql.update(Job, rows)


def _new(model: Any, batch: Batch) -> Batch:
    """The first row of each id that the database does not have."""
    listed, param = sql.id_list([row["id"] for _, row in batch])
    stored = sql.select(tuple[UUID], f"SELECT id FROM {model._meta.db_table} WHERE id IN ({listed})", [param])
    seen = {id.hex for (id,) in stored}
    new = []
    for place, row in batch:
        if row["id"] not in seen:
            seen.add(row["id"])
            new.append((place, row))
    return new


def _require_free_keys(unfinished: Batch) -> None:
    keyed = [
        (place, (row["handler"], row["unique_key"]), row) for place, row in unfinished if "unique_key" in row
    ]
    holders = {key: twin.id.hex for key, twin in find_duplicates({key for _, key, _ in keyed}).items()}
    for place, key, row in keyed:
        if (twin := holders.setdefault(key, row["id"])) != row["id"]:
            raise InvalidInput(
                f"{place}: job {UUID(twin)} has the same unique_key, {key[1]!r}, and has not ended."
            )


def _table(model: Any, rows: list[Row]) -> Rows:
    """The first row names the columns; a row that lacks one stores null there."""
    used: Iterable[str] = set().union(*rows)
    columns = [field.column for field in model._meta.concrete_fields if field.column in used]
    return Rows(model, [{column: row.get(column) for column in columns} for row in rows[:1]] + rows[1:])
