"""Periodic jobs and recurring declarations."""

from typing import Any

from django.db.models import Q
from django.http import HttpRequest, HttpResponse

from jobs.admin import buttons, excerpts, wording
from jobs.admin.paging import Pager
from jobs.admin.shell import show
from jobs.core import cron
from jobs.core.states import CANCELLED, UNFINISHED
from jobs.models import Job
from jobs.stats import health

ACTIONS = ("promote", "enable", "disable")


def schedules(request: HttpRequest) -> HttpResponse:
    declared = {name for worker in health.live_workers() for name in worker.recurring}
    missed = Q(stored_state=CANCELLED, recurring__in=declared)
    periodic = Job.objects.filter(Q(stored_state__in=UNFINISHED) | missed, schedule__isnull=False).live()
    ordered = periodic.defer("args", "kwargs", "query", "result").order_by("job_name", "handler", "id")
    jobs, pages = Pager.of(request.GET).cut(ordered)
    permitted = tuple(name for name in buttons.permitted(request) if name in ACTIONS)
    context = {"schedules": [_row(job, permitted, declared) for job in jobs], "pages": pages}
    return show(request, "schedules", "schedules", context)


def _row(job: Job, permitted: tuple[str, ...], declared: set[str]) -> dict[str, Any]:
    return {
        "job": job,
        "explained": cron.in_words(str(job.schedule)),
        "error": job.error and excerpts.first_line(job.error),
        "duration": None if job.recurring else wording.duration(job.started, job.finished),
        "undeclared": job.recurring and job.recurring not in declared,
        "actions": buttons.offered(permitted, job.state, True),
    }
