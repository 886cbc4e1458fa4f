"""The state in which each imported job arrives, and the rows that store it."""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

import msgspec

from jobs.core.specs import Arguments
from jobs.core.states import (
    CANCELLED,
    DISABLED,
    NOT_READY,
    READY,
    REVIVABLE,
    RUNNING,
    SCHEDULED,
    SUCCEEDED,
    UNFINISHED,
)
from jobs.db import sql
from jobs.db.sql import Row, Rows
from jobs.engine import items, job_errors, keys, wakeups
from jobs.engine.importing.scratch import Scratch
from jobs.engine.importing.shapes import ImportedJob, table
from jobs.errors import InvalidInput
from jobs.models import Dependency, History, Job, JobText, WorkItem

ACTIVE = (SCHEDULED, READY, RUNNING)
_RQ_NOTE = "It had not ended. RQ's queues are not part of an import, so it cannot run here."


def prepare(job: ImportedJob, resume: bool, now: datetime) -> None:
    """Decide the columns that need no lookup."""
    row = job.columns
    state = row["stored_state"]
    awaits_others = any(link["outcome"] == Dependency.PENDING for link in job.dependencies)
    not_begun = "schedule_time" not in row and ("schedule" in row or state == NOT_READY or awaits_others)
    row.setdefault("execution", 0 if not_begun else 1)
    if "rq_job_id" in row:
        _as_rq_history(job, now)
    else:
        if state in ACTIVE and awaits_others and not row["execution"]:
            state = row["stored_state"] = NOT_READY
        job.held = state in ACTIVE and (not resume or job.lacks_arguments)
        if job.held or state == DISABLED:  # Only a periodic job can be enabled; the others are promoted.
            row["stored_state"] = DISABLED if "schedule" in row else NOT_READY
        elif state == RUNNING:  # No worker here has its lease.
            row["stored_state"] = READY
        untouched = state in (READY, SCHEDULED) and not job.held and "stored_started" not in row
        is_plain = row["execution"] == 1 and "schedule_time" in row and "schedule" not in row
        row["single_item"] = row["single_item"] and is_plain and (state == SUCCEEDED or untouched)
    row["is_follower"] = row["is_follower"] and row["stored_state"] == NOT_READY and "unique_key" in row
    if "error" in row:
        mask_error(row, [arguments_in(row, row.get("secret_args"))])
        row |= job_errors.error_columns(row["error"], row["masked_error"])


def _as_rq_history(job: ImportedJob, now: datetime) -> None:
    row = job.columns
    if "schedule" in row:
        raise InvalidInput("it has an rq_job_id, so it cannot have a schedule.")
    row["single_item"] = True
    if row["stored_state"] in UNFINISHED:
        row |= {"stored_state": CANCELLED, "finished": now, "updated": now}
        entry = {"at": now, "action": "cancel", "actor": "import", "interface": "command", "note": _RQ_NOTE}
        job.history = [*job.history, entry]


def arguments_in(row: Row, secret_args: str | None) -> Arguments:
    texts = row.get("args"), row.get("kwargs"), secret_args, row.get("query")
    return Arguments(*(msgspec.json.decode(text or "null") for text in texts))


def mask_error(row: Row, calls: Sequence[Arguments]) -> None:
    """What the file's own masking hid stays hidden: it may have known arguments that the file lacks."""
    hidden = row.get("masked_error") if "error" in row else None
    row["masked_error"] = job_errors.masked(hidden or row.get("error"), calls) or hidden


def new_jobs(batch: Sequence[ImportedJob]) -> list[ImportedJob]:
    """The first of each id that the database does not have."""
    by_id = {job.columns["id"]: job for job in reversed(batch)}
    listed, param = sql.id_list(by_id)
    for (stored,) in sql.select(tuple[UUID], f"SELECT id FROM jobs_job WHERE id IN ({listed})", [param]):
        del by_id[stored.hex]
    return [job for job in batch if by_id.get(job.columns["id"]) is job]


def tables(jobs: Sequence[ImportedJob], scratch: Scratch, now: datetime) -> list[Rows]:
    """All that is to be inserted for these new jobs. It also notes what is left to do for them."""
    unfinished = [job for job in jobs if job.columns["stored_state"] in UNFINISHED]
    _require_free_keys(unfinished)
    rows = [job.columns for job in jobs]
    active = [job.columns for job in unfinished if job.columns["stored_state"] in ACTIVE]
    queued = [row for row in active if row["single_item"]]
    scratch.add("revivable", [row["id"] for row in rows if row["stored_state"] in REVIVABLE])
    scratch.add("single", [row["id"] for row in rows if row["single_item"]])
    scratch.add("resumed", [row["id"] for row in active if not row["single_item"]])
    scratch.add("followers", [row["id"] for row in rows if row["is_follower"]])
    texts = [{"job_id": job.columns["id"], "text": job.search_text} for job in jobs if job.search_text]
    history = [entry | {"job_id": job.columns["id"]} for job in jobs for entry in job.history]
    touched = {(row["handler"], row["concurrency_key"]): now for row in active if "concurrency_key" in row}
    wakeups.wake({row["queue"] for row in active})
    return [
        table(Job, rows),
        table(WorkItem, [_queue_row(row) for row in queued]),
        Rows(JobText, texts),
        table(History, history),
        Rows(Dependency, _links([job for job in jobs if job.dependencies], scratch)),
        keys.checks(touched),
    ]


def _queue_row(job: Row) -> Row:
    row = {"id": job["id"], "job_id": job["id"], "full_row": False, "turn": items.ADMITTED}
    row |= {name: job[name] for name in ("query_from", "query_to") if name in job}
    row["weight"] = sum(len(job.get(name, "")) for name in ("args", "kwargs", "query"))
    return row | items.columns(job, job["stored_state"], job["preferred_start_time"], job["schedule_time"])


def _links(dependants: Sequence[ImportedJob], scratch: Scratch) -> list[Row]:
    rows, waiting = [], []
    for job in dependants:
        id, when = job.columns["id"], job.columns["when"]
        if waits := job.columns["stored_state"] == NOT_READY and not job.columns["execution"]:
            waiting.append(id)
        # A dependency that has ended may since have been pruned, and is not missed unless it must succeed.
        awaited = (Dependency.PENDING, "failed", "discarded") if when == SUCCEEDED else (Dependency.PENDING,)
        scratch.add_links(
            (id, link["depends_on_id"], waits and link["outcome"] in awaited, job.place)
            for link in job.dependencies
        )
        rows += [
            link | {"job_id": id, "position": position} for position, link in enumerate(job.dependencies)
        ]
    scratch.add("waiting", waiting)
    return rows


def _require_free_keys(unfinished: Sequence[ImportedJob]) -> None:
    keyed = [job for job in unfinished if "unique_key" in job.columns]
    holders = key_holders([(job.columns["handler"], job.columns["unique_key"]) for job in keyed])
    for job in keyed:
        row = job.columns
        holder = holders.setdefault((row["handler"], row["unique_key"], row["is_follower"]), UUID(row["id"]))
        if holder.hex != row["id"]:
            raise InvalidInput(
                f"{job.place}: job {holder} has the same unique_key, {row['unique_key']!r}, "
                "and has not ended."
            )


def key_holders(unique_keys: Sequence[tuple[str, str]]) -> dict[tuple[str, str, bool], UUID]:
    """The unfinished jobs that have these handlers and unique keys, and whether each is a follower."""
    # The limit makes it one index probe a key, even while the statistics say that the index is empty.
    statement = f"""
        SELECT handler, unique_key, is_follower, id FROM jobs_job
        WHERE handler = {{handler}} AND unique_key = {{key}}
            AND unique_key IS NOT NULL AND stored_state IN {UNFINISHED} LIMIT 2
    """
    inputs = [{"handler": handler, "key": key} for handler, key in set(unique_keys)]
    found = sql.select_for_each(
        tuple[str, str, bool, UUID], statement, {"handler": "text", "key": "text"}, inputs
    )
    return {(handler, key, follows): id for handler, key, follows, id in found}
