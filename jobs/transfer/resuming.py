"""The states in which unfinished jobs arrive, such that the engine can take them up."""

from collections import defaultdict
from datetime import datetime
from uuid import UUID

from django.db.models import F
from uuid_utils.compat import uuid7

from jobs.core.states import DISABLED, NOT_READY, READY, RUNNING, SCHEDULED, UNFINISHED
from jobs.db import sql
from jobs.db.sql import Row, Rows
from jobs.engine import wakeups
from jobs.models import Job, WorkItem
from jobs.transfer.owners import Owner, owners

ACTIVE = (SCHEDULED, READY, RUNNING)


def arrive(job: Row, resume: bool) -> bool:
    """Set the job's state, and say whether that holds it back."""
    state, periodic = job["stored_state"], "schedule" in job
    held = state in ACTIVE and not resume
    if held or state == DISABLED:  # Only a periodic job can be enabled; the others are promoted.
        job["stored_state"] = DISABLED if periodic else NOT_READY
    elif state == RUNNING:  # No worker here has its lease.
        job["stored_state"] = READY
    return held


def item_state(state: str, job: Owner) -> str:
    if job.state not in ACTIVE:
        return NOT_READY
    return SCHEDULED if state == SCHEDULED else READY


def give_work(ids: list[str], now: datetime) -> None:
    """See that each resumed job has something to run, or a tick to wait for."""
    jobs = {job.id: job for job in owners(ids).values() if job.state in ACTIVE}
    items = WorkItem.objects.filter(job_id__in=sql.among(jobs), execution=F("job__execution"))
    states: dict[UUID, set[str]] = defaultdict(set)
    for job_id, state in items.values_list("job_id", "stored_state").distinct():
        states[job_id].add(state)
    changes, roots = [], []
    for job in jobs.values():
        if not states[job.id].isdisjoint(UNFINISHED):
            continue
        if job.schedule:
            tick = job.preferred_start_time if job.state == SCHEDULED else min(job.preferred_start_time, now)
            changes.append({"id": job.id, "stored_state": SCHEDULED, "next_tick": tick})
            continue
        if states[job.id] or job.fanned_out or job.execution_documents or not job.execution:
            job.execution += 1
            changes.append(
                {"id": job.id, "execution": job.execution, "fanned_out": False, "execution_documents": 0}
            )
        roots.append(_root(job))
    sql.update(Job, changes)
    sql.insert(Rows(WorkItem, roots))
    wakeups.wake({job.queue for job in jobs.values()})


def _root(job: Owner) -> Row:
    created = job.schedule_time or job.created
    return {
        "id": uuid7(),
        "job_id": job.id,
        "execution": job.execution,
        "stored_state": job.state,
        "queue": job.queue,
        "handler": job.handler,
        "rank": -job.priority,
        "due": job.preferred_start_time,
        "weight": job.weight,
        "query_from": job.query_from,
        "query_to": job.query_to,
        "created": created,
        "updated": created,
    }
