"""Periodic jobs and recurring declarations."""

from collections.abc import Collection
from datetime import timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from jobs.admin import buttons, excerpts, wording
from jobs.admin.paging import Pager
from jobs.admin.shell import show
from jobs.admin.visibility import masked_error
from jobs.core import cron
from jobs.core.states import CANCELLED, DISABLED, UNFINISHED
from jobs.engine import reschedule
from jobs.models import Job, Worker
from jobs.models.job import JobQuerySet
from jobs.stats import health, queues
from jobs.stats.schedules import is_overdue

ACTIONS = ("promote", "enable", "disable")
# A tick enqueues its job in the transaction that records the tick.
ENQUEUED_WITHIN = timedelta(seconds=5)


class Row(NamedTuple):
    job: Job
    explained: str
    # In the schedule's own zone, if the page shows another.
    next_run_there: str | None
    # The job that its last tick ran: itself, or the one that a declaration enqueued.
    last_run: Job | None
    error: str
    duration: str
    warnings: list[str]
    differs_from_code: bool
    actions: tuple[str, ...]
    may_reschedule: bool


def schedules(request: HttpRequest) -> HttpResponse:
    workers, paused = health.live_workers(), queues.paused()
    missed = Q(
        stored_state=CANCELLED, recurring__in={name for worker in workers for name in worker.recurring}
    )
    periodic = _jobs().filter(Q(stored_state__in=UNFINISHED) | missed, schedule__isnull=False)
    jobs, pages = Pager.of(request.GET).cut(periodic.order_by("job_name", "handler", "id"))
    permitted = tuple(name for name in buttons.permitted(request) if name in ACTIONS)
    context = {"schedules": [_row(job, permitted, workers, paused) for job in jobs], "pages": pages}
    return show(request, "schedules", "schedules", context)


def _jobs() -> JobQuerySet:
    return Job.objects.live().defer("args", "kwargs", "query", "result", "metadata")


def _row(job: Job, permitted: tuple[str, ...], workers: list[Worker], paused: Collection[str]) -> Row:
    last_run = _last_run(job)
    here, there = wording.Clock(), wording.Clock(ZoneInfo(job.timezone or "UTC"))
    is_elsewhere = job.next_tick and here.exact(job.next_tick) != there.exact(job.next_tick)
    return Row(
        job,
        explained=cron.in_words(str(job.schedule)),
        next_run_there=there.exact(job.next_tick) if job.next_tick and is_elsewhere else None,
        last_run=last_run,
        error=excerpts.first_line(masked_error(last_run or job)),
        duration=wording.duration(last_run.started, last_run.finished) if last_run else "",
        warnings=_warnings(job, workers, paused),
        differs_from_code=reschedule.differs_from_code(job),
        actions=buttons.offered(permitted, job.state, True),
        may_reschedule=bool(permitted and reschedule.editable(job, job.state)),
    )


def _last_run(job: Job) -> Job | None:
    if not job.schedule_time:
        return None
    if not job.recurring:
        return job
    tick = (job.schedule_time, job.schedule_time + ENQUEUED_WITHIN)
    enqueued = _jobs().filter(queue=job.queue, handler=job.handler, schedule=None, created__range=tick)
    return enqueued.order_by("created").first()


def _warnings(job: Job, workers: list[Worker], paused: Collection[str]) -> list[str]:
    """Why it will not run as its schedule says."""
    if job.state == CANCELLED:
        return ["Your code declares this, but it was cancelled. To bring it back, inspect and delete it."]
    if job.state == DISABLED:
        return []
    warnings = [f"The queue {job.queue} is paused, so its runs wait."] if job.queue in paused else []
    if not workers:
        warnings.append("No worker is running, so it does not fire.")
    elif job.recurring and not any(job.recurring in worker.recurring for worker in workers):
        warnings.append("No live worker declares this, so it does not fire.")
    elif not any(worker.can_take(job.queue, job.handler) for worker in workers):
        warnings.append(f"No live worker can run {job.handler} in {job.queue}, so its runs wait.")
    elif is_overdue(job, timezone.now()):
        warnings.append("Its tick is overdue.")
    return warnings
