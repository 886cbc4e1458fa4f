"""Changes a periodic job's schedule, or when, where and how urgently a waiting job is to run."""

from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

from jobs.core import cron, values
from jobs.core.states import NOT_READY, READY, RUNNING, SCHEDULED, UNFINISHED, WAITING
from jobs.db import sql
from jobs.db.sql import Row
from jobs.engine import dependencies, endings, items, wakeups
from jobs.engine.dependencies import Verdicts
from jobs.engine.executions import await_tick
from jobs.engine.locks import lock_jobs
from jobs.engine.operate import Actor
from jobs.engine.recurring import is_edited
from jobs.errors import InvalidInput, NotFound, Refused
from jobs.models import History, Job

CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "schedule": cron.schedule,
    "timezone": cron.timezone,
    "run_at": values.moment,
    "priority": values.priority,
    "queue": values.queue_name,
}
OF_SCHEDULE, OF_WAITING = ("schedule", "timezone"), ("run_at", "priority", "queue")
SECOND = timedelta(seconds=1)


class Rescheduled(NamedTuple):
    job_id: UUID
    # Five for a schedule. A job that is held, or waits for others, has none.
    next_runs: list[datetime]
    # The zone in which to show them.
    timezone: str
    # What changed, as the history has it.
    note: str


def editable(job: Job, state: str) -> tuple[str, ...]:
    """The fields that can be changed while the job is in this state."""
    return tuple(name for name in CHECKS if not _refusal(job, state, name))


def differs_from_code(job: Job) -> bool:
    return is_edited(job.schedule, job.timezone, (job.declared_schedule, job.declared_timezone))


def reschedule(
    job_id: UUID | str, changes: Mapping[str, Any], actor: Actor, dry_run: bool = False
) -> Rescheduled:
    """A change whose value is None is left out."""
    checked = {}
    for name, value in changes.items():
        if name not in CHECKS:
            raise InvalidInput(f"{values.shown(name)} cannot be rescheduled. Use: {', '.join(CHECKS)}.")
        if value is not None:
            checked[name] = CHECKS[name](name, value)
    if not checked:
        raise InvalidInput(f"Give at least one of: {', '.join(CHECKS)}.")
    with sql.atomic() as now:
        return _change(_locked(job_id, dry_run), checked, actor, now, dry_run)


def revert(job_id: UUID | str, actor: Actor, dry_run: bool = False) -> Rescheduled:
    """Give a declaration the schedule and the time zone that its code has."""
    with sql.atomic() as now:
        job = _locked(job_id, dry_run)
        if not job.recurring:
            raise Refused(f"Job {job.id} was not reverted: it is not declared in code.")
        declared = {
            "schedule": job.declared_schedule or job.schedule,
            "timezone": job.declared_timezone or job.timezone,
        }
        return _change(job, declared, actor, now, dry_run)


def _locked(job_id: UUID | str, dry_run: bool) -> Job:
    job_id = values.job_id(job_id)
    if (
        not dry_run
        and (locked := lock_jobs([job_id]).get(job_id))
        and locked.state in WAITING
        and not locked.rq_job_id
    ):
        items.expand([job_id])
        # Wait for a claim that is under way, and keep new ones out.
        list(items.of_jobs([job_id], READY, RUNNING).select_for_update().values_list("id"))
    found: Job | None = (
        Job.objects.filter(id=job_id).live("state").defer("args", "kwargs", "query", "result").first()
    )
    if found is None:
        raise NotFound(f"No job has the id {job_id}.")
    return found


def _refusal(job: Job, state: str, field: str) -> str | None:
    if job.rq_job_id:
        return "it is an RQ job, and RQ decides when and where it runs"
    if field in OF_SCHEDULE:
        if not job.schedule:
            return f"it is not periodic, so it has no {field}"
        return None if state in UNFINISHED else f"it is {state}"
    if job.recurring:
        return "it is declared in code, so only its schedule and timezone can be changed here"
    return None if state in WAITING else f"it is {state}; only a waiting job's {field} can be changed"


def _change(job: Job, changes: Row, actor: Actor, now: datetime, dry_run: bool) -> Rescheduled:
    for name in changes:
        if reason := _refusal(job, job.state, name):
            raise Refused(f"Job {job.id} was not rescheduled: {reason}.")
    if "run_at" in changes and items.of_jobs([job.id], RUNNING).exists():
        raise Refused(f"Job {job.id} was not rescheduled: it is being taken back from a worker. Try again.")
    before: Row = {"schedule": job.schedule, "timezone": job.timezone or "UTC", "priority": job.priority}
    before |= {"queue": job.queue, "run_at": None if job.state == NOT_READY else job.preferred_start_time}
    changes = {name: value for name, value in changes.items() if value != before[name]}
    after: Row = before | changes
    note = "; ".join(f"{name} from {_shown(before[name])} to {_shown(after[name])}" for name in changes)
    next_runs = _next_runs(job, after, changes.get("run_at"), now)
    if changes and not dry_run:
        _store(job, changes, next_runs, now)
        sql.insert(
            sql.Rows(
                History, [{"job_id": job.id, "action": "reschedule", "note": note}], actor.signature(now)
            )
        )
        wakeups.wake([after["queue"]])
    return Rescheduled(job.id, next_runs, after["timezone"], note or "nothing changes")


def _shown(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S} UTC"
    return "none" if value is None else str(value)


def _next_runs(job: Job, after: Row, run_at: datetime | None, now: datetime) -> list[datetime]:
    if job.schedule:
        start = run_at or now
        # A first tick that is later than it need be was chosen by someone.
        if not run_at and job.preferred_start_time > cron.next_tick(job.schedule, job.timezone, now):
            start = job.preferred_start_time
        return cron.upcoming(after["schedule"], after["timezone"], max(now, start - SECOND))
    if job.state == NOT_READY and not (run_at and _only_held(job)):
        return []
    return [max(now, run_at or job.preferred_start_time)]


def _only_held(job: Job) -> bool:
    """Whether a job that is not ready waits for no other job."""
    return bool(job.execution or dependencies.judge([job.id]).run)


def _store(job: Job, changes: Row, next_runs: list[datetime], now: datetime) -> None:
    row = {"id": job.id} | {name: value for name, value in changes.items() if name != "run_at"}
    current = items.of_jobs([job.id]).filter(execution=job.execution)
    unfinished = current.filter(stored_state__in=UNFINISHED)
    is_executing, run_at = unfinished.exists(), changes.get("run_at")
    if "queue" in changes or "priority" in changes:  # Ended items too, which a retry would queue again.
        current.update(queue=changes.get("queue", job.queue), rank=-changes.get("priority", job.priority))
    if job.recurring and not job.declared_schedule:  # No worker has declared it since the upgrade.
        row |= {"declared_schedule": job.schedule, "declared_timezone": job.timezone}
    starts_execution = False
    if run_at and is_executing:
        due = max(now, run_at)
        row |= {"stored_state": SCHEDULED if due > now else READY, "preferred_start_time": due}
        unfinished.update(stored_state=row["stored_state"], due=due, updated=now)
        if job.concurrency_key:  # Its key may be full by then, or have room for another job meanwhile.
            unfinished.filter(turn=items.ADMITTED).update(turn=items.FRONT)
    elif job.schedule and not is_executing and (run_at or not changes.keys().isdisjoint(OF_SCHEDULE)):
        timing = changes.get("schedule", job.schedule), changes.get("timezone", job.timezone)
        waiting = await_tick(*timing, next_runs[0] - SECOND)
        row |= waiting if job.next_tick or run_at else {"preferred_start_time": next_runs[0]}
    elif run_at:
        row["preferred_start_time"] = max(now, run_at)
        starts_execution = _only_held(job)
    sql.update(Job, [row], {"updated": now})
    touched_keys = [(job.handler, job.concurrency_key)] if job.concurrency_key else []
    endings.release(Verdicts([job.id] if starts_execution else [], {}), now, touched_keys)
