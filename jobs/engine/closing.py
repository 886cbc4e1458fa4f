"""Ends the work items of jobs that an action has ended.

A worker sees a stop only once it is committed, and 100,000 items take seconds to change. So the action's
own transaction takes the running items and a first share of the rest, and later ones take what is left.
A claim closes any that it meets in between.
"""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from jobs.core.states import CANCELLED, DISCARDED, FAILED, RUNNING
from jobs.db import sql
from jobs.engine import items, keys
from jobs.engine.locks import LockedJob, lock_jobs
from jobs.models import WorkItem
from jobs.models.work_item import leased_ids

ITEMS_PER_TRANSACTION = 2_000


def may_have_many(job: LockedJob) -> bool:
    # A periodic job that is failed by hand has not ended, so nothing would show what was left over.
    return job.fanned_out and not job.schedule


def close_items(jobs: Sequence[LockedJob], state: str, now: datetime) -> None:
    few = [job.id for job in jobs if not (may_have_many(job) or (job.fanned_out and state == CANCELLED))]
    items.close(items.of_jobs(few, *items.open_states(state)), state, now)
    if many := {job.id for job in jobs}.difference(few):
        _close_some(list(many), state, now)


def close_leftovers(ids: Sequence[UUID]) -> None:
    """Call after the action's commit, with its jobs that have children."""
    while ids:
        with sql.atomic() as now:
            jobs = lock_jobs(ids).values()
            ids = []
            for state in (FAILED, DISCARDED, CANCELLED):
                alike = [job.id for job in jobs if job.state == state]
                if alike and _close_some(alike, state, now):
                    ids += alike
            keys.review(items.keys_of(jobs), now, {})
        if ids:
            sql.let_others_write()


def _close_some(ids: Sequence[UUID], state: str, now: datetime) -> bool:
    """Returns whether there may be more."""
    running = WorkItem.stored.filter(id__in=leased_ids("id"), stored_state=RUNNING).values_list(
        "id", "job_id"
    )
    wanted = set(ids)
    chosen = [id for id, job_id in running if job_id in wanted]
    others = list(
        items.of_jobs(ids, *items.open_states(state)).values_list("id", flat=True)[:ITEMS_PER_TRANSACTION]
    )
    still_open = WorkItem.stored.filter(
        id__in=sql.among(chosen + others), stored_state__in=items.open_states(state)
    )
    items.close(still_open, state, now)
    return len(others) == ITEMS_PER_TRANSACTION
