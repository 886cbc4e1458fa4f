"""The passing of time: delayed work comes due, and periodic jobs tick."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import Any
from uuid import UUID, uuid5

from django.db.models import Q

from jobs.core import cron
from jobs.core.specs import CHECKS, TIMING, JobSpec
from jobs.core.states import DELETED, READY, SCHEDULED, UNFINISHED
from jobs.db import sql
from jobs.declaring.registry import Recurring
from jobs.engine import wakeups
from jobs.engine.enqueue import enqueue
from jobs.engine.executions import await_tick, lock_jobs, open_executions
from jobs.models import Job, JobText, WorkItem
from jobs.models.text import search_text

ITEMS_PER_ROUND = 2_000
TICKS_PER_ROUND = 500
RECURRING_IDS = UUID("6f0b1f0e-6a52-4a6b-9d0c-5b6f3f1f7c21")
# What a recurring declaration passes on to each job that it enqueues.
TARGET_FIELDS = ("handler", "max_attempts", *(name for name in CHECKS if name not in TIMING))


def release_due(early: bool = False) -> int:
    """Make one round of delayed work ready, if it is due or `early`. Returns the number of items."""
    with sql.atomic() as now:
        horizon = datetime.max.replace(tzinfo=UTC) if early else now
        due = WorkItem.stored.filter(stored_state=SCHEDULED, due__lte=horizon)
        found = list(due.order_by("due").values_list("id", "job_id")[:ITEMS_PER_ROUND])
        jobs = lock_jobs({job_id for _, job_id in found}, skip_locked=True)
        ours = [item for item, job_id in found if job_id in jobs]
        # Read again under the jobs' locks: an action may have come first.
        still = WorkItem.stored.filter(id__in=sql.among(ours)).values_list(
            "id", "job_id", "stored_state", "due"
        )
        items = {item: job_id for item, job_id, state, at in still if state == SCHEDULED and at <= horizon}
        sql.update(WorkItem, [{"id": item} for item in items], {"stored_state": READY})
        waiting = [{"id": job_id} for job_id in set(items.values()) if jobs[job_id].state == SCHEDULED]
        sql.update(Job, waiting, {"stored_state": READY})
        wakeups.wake({job.queue for job in jobs.values()})
    return len(items)


def fire_ticks(declared: Collection[str]) -> int:
    """Tick one round of the periodic jobs that are due. `declared` names this worker's recurring jobs."""
    with sql.atomic() as now:
        due = Job.objects.filter(schedule__isnull=False, next_tick__lte=now, stored_state=SCHEDULED)
        ours = due.filter(Q(recurring__isnull=True) | Q(recurring__in=declared)).order_by("next_tick")
        rows: Any = ours.select_for_update(skip_locked=True).values_list(
            "id", "schedule", "timezone", "next_tick"
        )
        # After downtime the missed ticks become one, the latest.
        ticks = {
            job_id: max(first, cron.latest_tick(schedule, timezone, now))
            for job_id, schedule, timezone, first in rows[:TICKS_PER_ROUND]
        }
        tick(ticks, now)
    return len(ticks)


def tick(ticks: Mapping[UUID, datetime], now: datetime) -> None:
    """Start an execution of each of these locked periodic jobs, with its window ending at the given time."""
    if not ticks:
        return
    jobs: Any = Job.objects.filter(id__in=sql.among(ticks))
    windows = dict(ticks)
    for job in jobs.filter(recurring__isnull=False).values():
        target = {name: job[name] for name in TARGET_FIELDS if job[name] is not None}
        enqueue([JobSpec(target, [(None, None)])])
        ran = {"id": job["id"], "updated": now, "schedule_time": now, "stored_started": now, "finished": now}
        sql.update(Job, [ran | await_tick(job["schedule"], job["timezone"], now)])
        del windows[job["id"]]
    open_executions(windows, now, windows)
    # The handler of an execution that was failed by hand may still be running, until its lease ends.
    stopping = WorkItem.stored.filter(job_id__in=sql.among(windows), lease__isnull=False, lease_until__gt=now)
    for job_id, until in stopping.values_list("job_id", "lease_until"):
        WorkItem.stored.filter(job_id=job_id, stored_state=READY).update(stored_state=SCHEDULED, due=until)
    wakeups.wake(set(jobs.values_list("queue", flat=True)))


def declare(recurring: Recurring) -> None:
    """Create or update the periodic job that stands for a declaration, keeping what operators did to it."""
    job_id = uuid5(RECURRING_IDS, recurring.name)
    timing = {"schedule": recurring.schedule, "timezone": recurring.timezone}
    fields = dict.fromkeys(TARGET_FIELDS) | {"query_start_offset": 0, "start_time_offset": 0}
    fields |= {**recurring.target.fields, **timing, "job_name": recurring.name, "recurring": recurring.name}
    with sql.atomic() as now:
        sql.lock("jobs declare")
        stored: Any = Job.objects.select_for_update().filter(id=job_id)
        waiting = await_tick(recurring.schedule, recurring.timezone, now)
        if (job := stored.values().first()) is None:
            Job.objects.create(id=job_id, created=now, updated=now, **fields | waiting)
        elif job["stored_state"] == DELETED:  # The way to undo a cancel.
            stored.update(updated=now, finished=None, **fields | waiting)
        elif job["stored_state"] not in UNFINISHED or all(
            job[name] == value for name, value in fields.items()
        ):
            return
        else:
            retimed = job["next_tick"] and any(job[name] != value for name, value in timing.items())
            stored.update(updated=now, **fields | (waiting if retimed else {}))
        JobText.objects.update_or_create(job_id=job_id, defaults={"text": search_text(fields) or ""})
