"""Recovery from a clock that ran ahead and was set back, leaving periodic jobs to wait for a false time."""

from collections.abc import Collection
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import F, Min, Q, QuerySet

from jobs.core import cron
from jobs.core.states import SCHEDULED
from jobs.db import sql
from jobs.engine.executions import await_tick
from jobs.models import Job, WorkItem

# A shorter step is waited out, so that no tick fires twice.
SMALLEST_STEP = timedelta(minutes=1)
JOBS_PER_ROUND = 500


def correct_clock_step() -> int:
    """Bring back the periodic jobs that were last written in what is now the future. Returns how many."""
    with sql.atomic() as now:
        waiting = Job.objects.filter(schedule__isnull=False, stored_state=SCHEDULED)
        ahead = waiting.filter(updated__gt=now + SMALLEST_STEP).select_for_update(skip_locked=True)
        jobs = ahead.only("schedule", "timezone", "next_tick", "preferred_start_time", "updated")
        rows = [{"id": job.id} | _brought_back(job, now) for job in jobs.order_by("updated")[:JOBS_PER_ROUND]]
        sql.update(Job, rows, {"updated": now})
    return len(rows)


def _brought_back(job: Job, now: datetime) -> sql.Row:
    schedule, step = str(job.schedule), job.updated - now
    if job.next_tick is None:  # Its execution waits to retry.
        WorkItem.stored.filter(job_id=job.id, stored_state=SCHEDULED).update(due=F("due") - step)
        return {"preferred_start_time": job.preferred_start_time - step}
    if job.next_tick > cron.next_tick(schedule, job.timezone, job.updated):  # Someone chose a later start.
        return {}
    return await_tick(schedule, job.timezone, now)


def uncover_the_future(ids: Collection[UUID], now: datetime) -> None:
    """Start these locked jobs' next windows where the first false one started, so that they leave no gap."""
    if not ids:
        return
    future = now + SMALLEST_STEP
    covered = Q(covered_until__gt=future) | Q(covered_until=None, query_from=None, created__gt=future)
    jobs: QuerySet[Job] = Job.objects.filter(covered, id__in=sql.among(ids)).exclude(query_from__gt=now)
    for job_id in jobs.values_list("id", flat=True):
        windows = WorkItem.objects.filter(job_id=job_id, query_to__gt=future)
        start = windows.aggregate(start=Min("query_from"))["start"] or now
        sql.update(Job, [{"id": job_id, "covered_until": min(start, now)}])
