"""Periodic jobs tick."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Q

from jobs.core import cron
from jobs.core.specs import JobSpec
from jobs.core.states import FAILED, READY, SCHEDULED
from jobs.db import sql
from jobs.engine import clock, endings, items
from jobs.engine.enqueue import enqueue
from jobs.engine.executions import await_tick, open_executions
from jobs.engine.recurring import TARGET_FIELDS
from jobs.models import Job, Lease, WorkItem

TICKS_PER_ROUND = 500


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
        enqueue([JobSpec(target | {"secret_args": []}, [(None, None)])])
        ran = {"id": job["id"], "updated": now, "schedule_time": now, "stored_started": now, "finished": now}
        sql.update(Job, [ran | await_tick(job["schedule"], job["timezone"], now)])
        del windows[job["id"]]
    clock.uncover_the_future(windows, now)
    opened = open_executions(windows, now, windows)
    endings.store(opened.rows, now, touched_keys=opened.keys)
    # The handler of an execution that was failed by hand may still be running, until its lease ends.
    leases = dict(Lease.objects.filter(expires__gt=now).values_list("id", "expires"))
    stopping = WorkItem.stored.filter(lease__isnull=False, lease__in=sql.among(leases), stored_state=FAILED)
    for job_id, lease in stopping.values_list("job_id", "lease"):
        if lease and job_id in windows:
            items.of_jobs([job_id], READY).update(stored_state=SCHEDULED, due=leases[lease])
