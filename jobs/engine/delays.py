"""Delayed work comes due."""

from datetime import UTC, datetime

from jobs.core.states import READY, SCHEDULED
from jobs.core.work import NO_HANDLERS, HandlerLimits
from jobs.db import sql
from jobs.engine import items, keys, wakeups
from jobs.engine.locks import lock_jobs
from jobs.models import Job, WorkItem

ITEMS_PER_ROUND = 2_000


def release_due(early: bool = False, limits: HandlerLimits = NO_HANDLERS) -> int:
    """Make one round of delayed work ready, if it is due or `early`. Returns the number of items."""
    with sql.atomic() as now:
        horizon = datetime.max.replace(tzinfo=UTC) if early else now
        due = WorkItem.stored.filter(stored_state=SCHEDULED, due__lte=horizon)
        found = list(due.order_by("due").values_list("id", "job_id")[:ITEMS_PER_ROUND])
        jobs = lock_jobs({job_id for _, job_id in found}, skip_locked=True)
        # Read again under the jobs' locks: an action may have come first.
        ours = WorkItem.stored.filter(id__in=sql.among([item for item, job_id in found if job_id in jobs]))
        rows, released = [], set()
        for id, job_id, state, at, turn in ours.values_list("id", "job_id", "stored_state", "due", "turn"):
            if state == SCHEDULED and at <= horizon:
                # While it waited, its key may have given its place to another job.
                rows.append(
                    {"id": id, "turn": turn or (items.FRONT if jobs[job_id].concurrency_key else turn)}
                )
                released.add(job_id)
        sql.update(WorkItem, rows, {"stored_state": READY})
        sql.update(
            Job, [{"id": id} for id in released if jobs[id].state == SCHEDULED], {"stored_state": READY}
        )
        touched = {(jobs[id].handler, key) for id in released if (key := jobs[id].concurrency_key)}
        keys.review(touched, now, limits)
        wakeups.wake({jobs[id].queue for id in released})
    return len(rows)
