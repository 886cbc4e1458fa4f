"""What each action does to jobs that are locked and known to allow it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db.models import Case, F, When

from jobs.core.states import (
    CANCELLED,
    COMPLETED,
    DELETED,
    DISABLED,
    DISCARDED,
    ENDED,
    FAILED,
    NOT_READY,
    READY,
    REVIVABLE,
    RUNNING,
    SCHEDULED,
    UNFINISHED,
)
from jobs.db import sql
from jobs.db.sql import Rows
from jobs.engine import schedules
from jobs.engine.executions import (
    NO_ERROR,
    LockedJob,
    Standing,
    await_tick,
    follow,
    open_executions,
    restarted,
    standing_of,
)
from jobs.models import Attempt, Job, JobText, WorkItem
from jobs.models.text import search_text
from jobs.stats import counts
from jobs.stats.attempts import UNRECORDED

FAILED_BY_HAND = "Failed by hand"
Jobs = Sequence[LockedJob]


def promote(jobs: Jobs, now: datetime) -> None:
    waiting = _items(jobs, SCHEDULED, NOT_READY)
    executing = set(waiting.values_list("job_id", flat=True).distinct())
    waiting.update(stored_state=READY, due=now, updated=now)
    _set([job for job in jobs if job.id in executing], now, stored_state=READY, preferred_start_time=now)
    schedules.tick({job.id: now for job in jobs if job.schedule and job.id not in executing}, now)
    open_executions([job.id for job in jobs if not job.schedule and job.id not in executing], now)


def retry(jobs: Jobs, now: datetime) -> None:
    by_execution = defaultdict(list)
    for job in jobs:
        by_execution[job.execution].append(job)
    executing: set[UUID] = set()
    for execution, alike in by_execution.items():
        incomplete = _items(alike, *REVIVABLE).filter(execution=execution)
        executing.update(incomplete.values_list("job_id", flat=True).distinct())
        incomplete.update(
            stored_state=READY, due=now, updated=now, attempts=0, suspect=False, error=None, finished=None
        )
    sql.update(Job, [{"id": job.id} for job in jobs if job.id in executing], restarted(now))
    # A job that was held, or imported with no items, has nothing to take up again.
    open_executions([job.id for job in jobs if job.id not in executing], now)


def requeue(jobs: Jobs, now: datetime) -> None:
    open_executions([job.id for job in jobs], now)


def fail(jobs: Jobs, now: datetime) -> None:
    spent = Case(When(stored_state=RUNNING, then=1), default=0)
    _items(jobs, *UNFINISHED).update(
        stored_state=FAILED,
        error=FAILED_BY_HAND,
        attempts=F("attempts") + spent,
        failure_count=F("failure_count") + spent,
        updated=now,
        finished=now,
    )
    ended: Counter[tuple[str, str, bool]] = Counter()
    for job in jobs:
        job.max_documents = None  # Having enough documents must not turn this into a success.
    rows = [follow(job, Standing(FAILED, error=FAILED_BY_HAND), now, ended) for job in jobs]
    sql.update(Job, rows, {"updated": now})
    counts.record_endings(ended, now)


def discard(jobs: Jobs, now: datetime) -> None:
    _items(jobs, *UNFINISHED).update(stored_state=DISCARDED, updated=now, finished=now)
    _set(jobs, now, stored_state=DISCARDED, finished=now)


def cancel(jobs: Jobs, now: datetime) -> None:
    _items(jobs, *UNFINISHED, DISCARDED).update(stored_state=CANCELLED, updated=now, finished=now)
    # A job that had ended keeps its end, and so its duration.
    _set([job for job in jobs if job.state in ENDED], now, stored_state=CANCELLED)
    unfinished = [job for job in jobs if job.state not in ENDED]
    _set(unfinished, now, stored_state=CANCELLED, finished=now, next_tick=None)


def delete(jobs: Jobs, now: datetime) -> None:
    ids = sql.among([job.id for job in jobs])
    erased = dict.fromkeys(("args", "kwargs", "result", "error"))
    _set(jobs, now, stored_state=DELETED, query=None, **erased | NO_ERROR)
    items = WorkItem.stored.filter(job_id__in=ids)
    # Once an item is deleted, an attempt that only the item records is taken for a success.
    items.filter(UNRECORDED).exclude(stored_state=COMPLETED).update(actioned=None, action_id=None)
    items.update(stored_state=DELETED, updated=now, **erased)
    Attempt.objects.filter(job_id__in=ids).update(error=None, traceback=None, logs=None)
    JobText.objects.filter(job_id__in=ids).delete()
    texts = ((job["id"], search_text(job)) for job in Job.objects.filter(id__in=ids).values())
    sql.insert(Rows(JobText, [{"job_id": job_id, "text": text} for job_id, text in texts if text]))


def disable(jobs: Jobs, now: datetime) -> None:
    _set(jobs, now, stored_state=DISABLED, next_tick=None)


def enable(jobs: Jobs, now: datetime) -> None:
    # An import holds the items of an execution that was under way.
    _items(jobs, NOT_READY).update(stored_state=READY, updated=now)
    not_begun = Job.objects.filter(id__in=sql.among([job.id for job in jobs]), execution=0, recurring=None)
    starts = dict(not_begun.values_list("id", "preferred_start_time"))
    rows = []
    for job in jobs:
        job.state = SCHEDULED
        if (standing := standing_of(job)).state in (READY, SCHEDULED):
            rows.append(follow(job, standing, now, Counter()))
        else:
            after = max(now, starts.get(job.id, now) - timedelta(seconds=1))
            rows.append({"id": job.id} | await_tick(str(job.schedule), job.timezone, after))
    sql.update(Job, rows, {"updated": now})


def keep_live_fields(ids: Sequence[UUID]) -> None:
    """Prepare running jobs for an action that takes their items away from their workers.

    The items keep their leases until the workers let go, or the leases end and the wardens kill the
    handlers. Until then they neither start again elsewhere nor free their concurrency slots.
    """
    running = Job.objects.filter(id__in=sql.among(ids)).live("started", "attempts")
    rows = running.values_list("id", "started", "attempts")
    sql.update(Job, [{"id": id, "stored_started": at, "stored_attempts": n} for id, at, n in rows])


def _items(jobs: Jobs, *states: str) -> Any:
    return WorkItem.stored.filter(job_id__in=sql.among([job.id for job in jobs]), stored_state__in=states)


def _set(jobs: Jobs, now: datetime, **columns: Any) -> None:
    sql.update(Job, [{"id": job.id} for job in jobs], {"updated": now} | columns)


EFFECTS: dict[str, Callable[[Jobs, datetime], None]] = {
    "promote": promote,
    "retry": retry,
    "move_to_wait": retry,
    "requeue": requeue,
    "fail": fail,
    "discard": discard,
    "cancel": cancel,
    "delete": delete,
    "disable": disable,
    "enable": enable,
}
