"""Why a job has not started."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal, NamedTuple
from uuid import UUID

import msgspec
from django.db.models import Sum

from jobs.core.states import DISCARDED, FAILED, NOT_READY, READY, SCHEDULED, SUCCEEDED, WAITING
from jobs.core.work import Limits, Rate
from jobs.db import sql
from jobs.models import Dependency, Job, PausedQueue, RateUse, Worker, WorkItem
from jobs.models.fields import DatabaseNow
from jobs.models.work_item import IN_LINE, leased_ids

Kind = Literal["dependency", "held", "delayed", "paused", "no_worker", "key", "rate", "concurrency"]
MOST_NAMED, MOST_COUNTED = 10, 1_000
_UNITS = {1: "second", 60: "minute", 3600: "hour", 86400: "day"}


class Reason(NamedTuple):
    kind: Kind
    text: str
    # The first few of the jobs that it speaks of.
    job_ids: Sequence[UUID] = ()


def why(job_id: UUID) -> list[Reason]:
    """Empty if the job is not waiting, or waits only for a worker to reach it."""
    job = Job.objects.filter(id=job_id).defer("args", "kwargs", "query", "result").first()
    if job is None or job.state not in WAITING:
        return []
    reasons = list(_own(job))
    if PausedQueue.objects.filter(name=job.queue).exists():
        reasons.append(Reason("paused", f"The queue {job.queue} is paused."))
    live = Worker.objects.filter(expires__gt=DatabaseNow())
    workers = [
        each
        for each in live
        if (each.serves(job.queue) if job.rq_job_id else each.can_take(job.queue, job.handler))
    ]
    if not workers:
        reasons.append(
            Reason("no_worker", f"No live worker has the queue {job.queue} and the handler {job.handler}.")
        )
    if job.state == READY and not job.rq_job_id:
        declared: dict[str, object] = next(((each.limits or {}).get(job.handler, {}) for each in workers), {})
        reasons += _limits(job, msgspec.convert(declared, Limits))
    return reasons


def _own(job: Job) -> Iterator[Reason]:
    if job.state == SCHEDULED:
        what = "Its next run is" if job.next_tick else "It is tried again" if job.started else "It starts"
        yield Reason("delayed", f"{what} at {_utc(job.preferred_start_time)}.")
    if job.state != NOT_READY:
        return
    links = Dependency.objects.filter(job_id=job.id)
    if job.is_follower:
        holder = links.filter(position=Dependency.FOLLOWS).values_list("depends_on_id", flat=True)
        yield Reason(
            "dependency", "It follows the job that has its unique_key, and runs when that ends.", list(holder)
        )
    blocking = [Dependency.PENDING, *([FAILED, DISCARDED] if job.when == SUCCEEDED else [])]
    links = links.filter(position__gte=0, outcome__in=blocking)
    if job.when and (count := links.count()):
        jobs = f"{count:,} job{'s' * (count > 1)}"
        wish = {SUCCEEDED: f"{jobs} to succeed", FAILED: f"a failure among {jobs}"}.get(
            job.when, f"{jobs} to end"
        )
        stuck = links.exclude(outcome=Dependency.PENDING)
        text = f"It waits for {wish}."
        if ended := stuck.count():
            text += f" Failed or discarded: {ended:,}. A retry resumes the workflow."
        yield Reason(
            "dependency",
            text,
            list((stuck if ended else links).values_list("depends_on_id", flat=True)[:MOST_NAMED]),
        )
    elif job.rq_job_id:
        yield Reason("dependency", "RQ has deferred it until the jobs that it depends on have finished.")
    elif not job.is_follower:
        yield Reason("held", "It is held until someone promotes it.")


def _limits(job: Job, limits: Limits) -> Iterator[Reason]:
    if job.concurrency_key:
        yield from _key(job, limits)
    if limits.rate and _is_spent(job.handler, "", limits.rate):
        yield Reason("rate", f"{job.handler} has used its rate of {_in_words(limits.rate)}.")
    if limits.concurrency:
        running = WorkItem.stored.filter(id__in=leased_ids("id")).values_list("job_id", "handler")
        if len(own := [id for id, handler in running if handler == job.handler]) >= limits.concurrency:
            text = f"{job.handler} is at its concurrency limit of {limits.concurrency:,}."
            yield Reason("concurrency", text, list(dict.fromkeys(own))[:MOST_NAMED])


def _key(job: Job, limits: Limits) -> Iterator[Reason]:
    key = str(job.concurrency_key)
    statement = f"""
        SELECT DISTINCT turn, job_id FROM jobs_workitem
        WHERE {IN_LINE} AND handler = %s AND concurrency_key = %s
        ORDER BY turn, job_id LIMIT {MOST_COUNTED}
    """
    line = list(dict.fromkeys(id for _, id in sql.select(tuple[int, UUID], statement, [job.handler, key])))
    ahead = line.index(job.id) if job.id in line else len(line)
    if ahead >= limits.key_concurrency:
        count = f"{'at least ' * (ahead == MOST_COUNTED)}{ahead:,} job{'s are' if ahead > 1 else ' is'}"
        text = f"It waits its turn for the concurrency key {key}: {count} ahead of it."
        yield Reason("key", text, line[: min(limits.key_concurrency, MOST_NAMED)])
    if limits.key_rate and _is_spent(job.handler, key, limits.key_rate):
        yield Reason("rate", f"The key {key} has used its rate of {_in_words(limits.key_rate)}.")


def _is_spent(handler: str, key: str, rate: Rate) -> bool:
    uses = RateUse.objects.filter(handler=handler, key=key, expires__gt=DatabaseNow())
    return bool(uses.aggregate(starts=Sum("count", default=0))["starts"] >= rate.count)


def _in_words(rate: Rate) -> str:
    return f"{rate.count:,} each {_UNITS.get(int(rate.seconds), f'{rate.seconds:g} seconds')}"


def _utc(moment: datetime) -> str:
    return msgspec.to_builtins(moment.replace(microsecond=0))
