"""Schedules that should be ticking and are not."""

from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple
from uuid import UUID

from jobs.core.states import CANCELLED
from jobs.declaring.registry import registry
from jobs.engine.recurring import declaration_id
from jobs.models import Job
from jobs.stats.health import live_workers

# A worker fires a tick within a second, so this allows for a restart.
GRACE = timedelta(minutes=1)
MOST_LISTED = 20


class Problem(NamedTuple):
    job_id: UUID
    name: str
    kind: Literal["overdue", "cancelled"]
    text: str


class Health(NamedTuple):
    overdue: int
    longest_overdue: timedelta
    # The declarations that were cancelled, and that the code still has.
    cancelled: list[str]
    # Every cancelled declaration, and the schedules that are most overdue.
    problems: list[Problem]


def is_overdue(job: Job, now: datetime) -> bool:
    return job.next_tick is not None and job.next_tick < now - GRACE


def health(queue: str | None = None) -> Health:
    now, workers = datetime.now(UTC), live_workers()
    jobs = Job.objects.filter(schedule__isnull=False, **({} if queue is None else {"queue": queue}))
    ticked = {name for worker in workers for name in worker.recurring}
    overdue = jobs.filter(next_tick__lt=now - GRACE)
    listed = list(overdue.order_by("next_tick").only("job_name", "recurring", "next_tick")[:MOST_LISTED])
    problems = []
    for job in listed:
        text = f"Its tick of {job.next_tick:%Y-%m-%d %H:%M} UTC is overdue"
        if not workers:
            text += ": no worker is running"
        elif job.recurring and job.recurring not in ticked:
            text += ": no running worker declares it. Cancel it if it has been removed from the code"
        problems.append(Problem(job.id, str(job), "overdue", f"{text}."))
    registry.load()
    declared = [declaration_id(name) for name in {*ticked, *registry.recurring}]
    cancelled = dict(jobs.filter(id__in=declared, stored_state=CANCELLED).values_list("recurring", "id"))
    names = sorted(map(str, cancelled))
    text = (
        "It was cancelled, but the code still declares it. Delete it to start it again, or remove the line."
    )
    problems += [Problem(cancelled[name], name, "cancelled", text) for name in names]
    first = listed[0].next_tick if listed else None
    count = overdue.count() if len(listed) == MOST_LISTED else len(listed)
    return Health(count, now - (first or now), names, problems)
