"""What each action does to jobs that are locked, have full item rows, and are known to allow it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db.models import Q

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
    SCHEDULED,
)
from jobs.core.work import Ending
from jobs.db import sql
from jobs.db.sql import Row, Rows
from jobs.engine import closing, dependencies, endings, items, schedules
from jobs.engine.executions import Standing, await_tick, follow, open_executions, restarted, standing_of
from jobs.engine.items import FAILED_BY_HAND
from jobs.engine.job_errors import NO_ERROR
from jobs.engine.locks import LockedJob
from jobs.models import Attempt, Job, JobText, Step
from jobs.models.text import SEARCHED_FIELDS, search_text
from jobs.stats.attempts import UNRECORDED

Jobs = Sequence[LockedJob]


def promote(jobs: Jobs, now: datetime) -> None:
    waiting = items.of_jobs(_ids(jobs), SCHEDULED, NOT_READY)
    executing = set(waiting.values_list("job_id", flat=True).distinct())
    items.rejoin(jobs, waiting)
    waiting.update(stored_state=READY, due=now, updated=now)
    _set([job for job in jobs if job.id in executing], now, stored_state=READY, preferred_start_time=now)
    schedules.tick({job.id: now for job in jobs if job.schedule and job.id not in executing}, now)
    _open([job for job in jobs if not job.schedule and job.id not in executing], now)


def retry(jobs: Jobs, now: datetime) -> None:
    # One that was discarded while it waited for others goes back to waiting.
    waiting = [job for job in jobs if job.when and not job.execution]
    by_execution = defaultdict(list)
    for job in jobs:
        if job.execution or not job.when:
            by_execution[job.execution, job.state in ENDED].append(job)
    for (execution, has_ended), alike in by_execution.items():
        incomplete = items.of_jobs(_ids(alike), *REVIVABLE).filter(execution=execution)
        executing = set(incomplete.values_list("job_id", flat=True).distinct())
        if has_ended:
            items.rejoin(alike, incomplete)
        else:  # A running job may have very many items that have not started, and need no change.
            items.rejoin(alike, incomplete.exclude(stored_state=READY))
            incomplete = incomplete.exclude(Q(stored_state=READY, attempts=0, suspect=False))
        fresh: Row = {"attempts": 0, "suspect": False, "losses": 0, "error": None, "masked_error": None}
        incomplete.update(stored_state=READY, due=now, updated=now, finished=None, **fresh)
        _set([job for job in alike if job.id in executing], now, **restarted(now), is_follower=False)
        # A job that was held, or imported with no items, has nothing to take up again.
        _open([job for job in alike if job.id not in executing], now)
    _set(waiting, now, stored_state=NOT_READY, finished=None, is_follower=False)
    endings.release(dependencies.judge(_ids(waiting)), now)


def requeue(jobs: Jobs, now: datetime) -> None:
    _open(jobs, now)


def fail(jobs: Jobs, now: datetime) -> None:
    closing.close_items(jobs, FAILED, now)
    for job in jobs:
        job.max_documents = None  # Having enough documents must not turn this into a success.
    rows = [follow(job, Standing(FAILED, error=FAILED_BY_HAND), now) for job in jobs]
    tally = [Ending(job.queue, job.handler, False) for job in jobs]
    endings.store(rows, now, tally, touched_keys=items.keys_of(jobs))


def discard(jobs: Jobs, now: datetime) -> None:
    closing.close_items(jobs, DISCARDED, now)
    _set(jobs, now, stored_state=DISCARDED, finished=now)


def cancel(jobs: Jobs, now: datetime) -> None:
    closing.close_items(jobs, CANCELLED, now)
    # A job that had ended keeps its end, and so its duration.
    rows = [{"id": job.id} if job.state in ENDED else {"id": job.id, "finished": now} for job in jobs]
    shared = {"stored_state": CANCELLED, "next_tick": None}
    endings.store(rows, now, shared=shared, touched_keys=items.keys_of(jobs))


def delete(jobs: Jobs, now: datetime) -> None:
    ids = sql.among(_ids(jobs))
    erased = dict.fromkeys(("args", "kwargs", "result", "error", "masked_error"))
    _set(jobs, now, stored_state=DELETED, query=None, metadata=None, **erased | NO_ERROR)
    own = items.of_jobs(_ids(jobs))
    # Once an item is deleted, an attempt that only the item records is taken for a success.
    own.filter(UNRECORDED).exclude(stored_state=COMPLETED).update(actioned=None, action_id=None)
    own.update(stored_state=DELETED, updated=now, progress_message=None, **erased)
    Attempt.objects.filter(job_id__in=ids).update(error=None, masked_error=None, traceback=None, logs=None)
    Step.objects.filter(job_id__in=ids).update(result=None)
    rewrite_text(_ids(jobs))


def rewrite_text(ids: Sequence[UUID]) -> None:
    """Bring the searchable text in line with these jobs' fields."""
    JobText.objects.filter(job_id__in=sql.among(ids)).delete()
    jobs: Any = Job.objects.filter(id__in=sql.among(ids)).values("id", *SEARCHED_FIELDS)
    sql.insert(
        Rows(JobText, [{"job_id": job["id"], "text": text} for job in jobs if (text := search_text(job))])
    )


def disable(jobs: Jobs, now: datetime) -> None:
    _set(jobs, now, stored_state=DISABLED, next_tick=None)


def enable(jobs: Jobs, now: datetime) -> None:
    # An import holds the items of an execution that was under way.
    held = items.of_jobs(_ids(jobs), NOT_READY)
    items.rejoin(jobs, held)
    held.update(stored_state=READY, updated=now)
    not_begun = Job.objects.filter(id__in=sql.among(_ids(jobs)), execution=0, recurring=None)
    starts = dict(not_begun.values_list("id", "preferred_start_time"))
    rows = []
    for job in jobs:
        job.state = SCHEDULED
        if (standing := standing_of(job)).state in (READY, SCHEDULED):
            rows.append(follow(job, standing, now))
        else:
            after = max(now, starts.get(job.id, now) - timedelta(seconds=1))
            rows.append({"id": job.id} | await_tick(str(job.schedule), job.timezone, after))
    endings.store(rows, now, touched_keys=items.keys_of(jobs))


def keep_live_fields(ids: Sequence[UUID]) -> None:
    """Prepare running jobs for an action that takes their items away from their workers.

    The items keep their leases until the workers let go, or the leases end and the handlers are killed.
    Until then they neither start again elsewhere nor free their places under a limit or a key.
    """
    running = Job.objects.filter(id__in=sql.among(ids)).live("started", "attempts")
    rows = running.values_list("id", "started", "attempts")
    sql.update(Job, [{"id": id, "stored_started": at, "stored_attempts": n} for id, at, n in rows])


def _ids(jobs: Jobs) -> list[UUID]:
    return [job.id for job in jobs]


def _set(jobs: Jobs, now: datetime, **columns: Any) -> None:
    endings.store([{"id": job.id} for job in jobs], now, shared=columns, touched_keys=items.keys_of(jobs))


def _open(jobs: Jobs, now: datetime) -> None:
    opened = open_executions(_ids(jobs), now)
    endings.store(opened.rows, now, shared={"is_follower": False}, touched_keys=opened.keys)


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
