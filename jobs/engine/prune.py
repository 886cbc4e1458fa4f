"""Removes ended jobs, and periodic jobs' old executions, once they are past their retention."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db.models import Count, F, Max, Q
from django.db.models.functions import Coalesce

from jobs.core import values
from jobs.core.conf import setting
from jobs.core.states import CANCELLED, COMPLETED, DELETED, ENDED, SUCCEEDED
from jobs.db import sql
from jobs.engine.executions import lock_jobs
from jobs.models import Attempt, History, Job, JobText, WorkItem
from jobs.stats import counts

MAX_LIMIT = 10_000
ENDED_AT = Coalesce("finished", "updated")


def prune(limit: int = 1_000) -> int:
    """Remove up to `limit` jobs and old executions, and return how many."""
    values.integer("limit", limit, 1, MAX_LIMIT)
    stocked = sorted({(queue, state) for queue, _, state in counts.stored() if state in (*ENDED, DELETED)})
    with sql.atomic() as now:
        keep_completed = now - timedelta(days=setting("JOBS_KEEP_COMPLETED_DAYS"))
        keep_failed = now - timedelta(days=setting("JOBS_KEEP_FAILED_DAYS"))
        pruned = 0
        for queue, state in stocked:
            if pruned < limit:
                pruned += _prune_jobs(
                    queue, state, keep_completed if state == SUCCEEDED else keep_failed, limit - pruned
                )
        if pruned < limit:
            pruned += _prune_executions(keep_completed, keep_failed, limit - pruned)
    return pruned


def _prune_jobs(queue: str, state: str, before: datetime, limit: int) -> int:
    # A job cannot end before it is created, which lets the index bound the search. The lock skips
    # a job that someone is retrying. A cancelled declaration stays, or a worker would store it afresh.
    statement = f"""
        SELECT id FROM jobs_job
        WHERE queue = %s AND stored_state = %s AND created <= %s AND coalesce(finished, updated) <= %s
            AND (recurring IS NULL OR stored_state = 'deleted')
        ORDER BY created LIMIT %s {sql.for_update(skip_locked=True)}
    """
    ids = [job_id for (job_id,) in sql.select(tuple[UUID], statement, [queue, state, before, before, limit])]
    if ids:
        listed, param = sql.id_list(ids)
        for model in (WorkItem, Attempt, History, JobText):
            sql.run(f"DELETE FROM {model._meta.db_table} WHERE job_id IN ({listed})", [param])
        sql.run(f"DELETE FROM jobs_job WHERE id IN ({listed})", [param])
    return len(ids)


def _prune_executions(keep_completed: datetime, keep_failed: datetime, limit: int) -> int:
    periodic = Job.objects.filter(
        schedule__isnull=False, execution__gt=1, created__lte=max(keep_completed, keep_failed)
    )
    earlier: Any = WorkItem.stored.filter(
        job_id__in=sql.among(list(periodic.values_list("id", flat=True))), execution__lt=F("job__execution")
    )
    executions = earlier.values_list("job_id", "execution").annotate(
        ended=Max(ENDED_AT), failures=Count("id", filter=~Q(stored_state__in=(COMPLETED, CANCELLED)))
    )
    expired = executions.filter(
        Q(failures=0, ended__lte=keep_completed) | Q(failures__gt=0, ended__lte=keep_failed)
    )
    by_job: dict[UUID, dict[int, datetime]] = defaultdict(dict)
    for job_id, execution, ended, _ in expired[:limit]:
        by_job[job_id][execution] = ended
    pruned = 0
    for job_id in lock_jobs(by_job, skip_locked=True):
        items = WorkItem.stored.filter(job_id=job_id, execution__in=by_job[job_id])
        Attempt.objects.filter(job_id=job_id, work_item_id__in=items.values("id")).delete()
        items.delete()
        History.objects.filter(
            job_id=job_id, interface="worker", at__lte=max(by_job[job_id].values())
        ).delete()
        pruned += len(by_job[job_id])
    return pruned
