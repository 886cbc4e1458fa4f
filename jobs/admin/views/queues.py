"""Queues and workers."""

from datetime import timedelta
from typing import NamedTuple

from django.db.models import Count
from django.http import HttpRequest, HttpResponse, JsonResponse

from jobs.admin import buttons, chart
from jobs.admin.shell import require, show
from jobs.core.states import FAILED, NOT_READY, READY, RUNNING, SCHEDULED, SUCCEEDED
from jobs.engine import pauses
from jobs.engine.actions import OPERATE
from jobs.errors import InvalidInput
from jobs.models import PausedQueue, Worker, WorkItem
from jobs.models.work_item import running_in_rq
from jobs.stats import health
from jobs.stats import queues as queue_stats

# A worker may hold a batch of a thousand quick jobs.
WORK_SHOWN = 3


class QueueRow(NamedTuple):
    name: str
    paused: PausedQueue | None
    oldest_wait: timedelta | None
    backlog: int
    later: int
    active: int
    completed: int
    failed: int
    workers: int


class WorkerRow(NamedTuple):
    worker: Worker
    work: list[WorkItem]
    more: int
    # RQ has its own names for workers, so its jobs are counted by queue.
    rq_jobs: int


def queues(request: HttpRequest) -> HttpResponse:
    known, waits = queue_stats.known(), health.oldest_waits()
    workers, running = health.live_workers(), health.running_work()
    in_rq = dict(running_in_rq().values_list("queue").annotate(jobs=Count("*")))
    context = {
        "queues": [_queue(queue, waits.get(queue.name), workers) for queue in known],
        "workers": [_worker(worker, running.get(worker.name, []), in_rq) for worker in workers],
        "unserved": health.unserved(),
        "charts": chart.charts(),
        "may_pause": request.user.has_perm(OPERATE),
    }
    failed = sum(queue.jobs[FAILED] for queue in known)
    return show(request, "queues", "queues", context, failed=failed)


def switch(request: HttpRequest) -> JsonResponse:
    require(request, OPERATE)
    queue, action = request.POST.get("queue", ""), request.POST.get("action")
    if action == "pause":
        pauses.pause(queue, buttons.actor(request))
    elif action == "resume":
        pauses.resume(queue)
    else:
        raise InvalidInput("The action must be pause or resume.")
    return JsonResponse({"message": f"Queue {queue} {action}d", "ok": True})


def _queue(queue: queue_stats.Queue, oldest_wait: timedelta | None, workers: list[Worker]) -> QueueRow:
    name, paused, states = queue
    return QueueRow(
        name,
        paused,
        oldest_wait,
        backlog=states[READY],
        later=states[SCHEDULED] + states[NOT_READY],
        active=states[RUNNING],
        completed=states[SUCCEEDED],
        failed=states[FAILED],
        workers=sum(worker.serves(name) for worker in workers),
    )


def _worker(worker: Worker, held: list[WorkItem], in_rq: dict[str, int]) -> WorkerRow:
    rq_jobs = sum(in_rq.get(queue, 0) for queue in worker.queues or ())
    return WorkerRow(worker, held[:WORK_SHOWN], max(0, len(held) - WORK_SHOWN), rq_jobs)
