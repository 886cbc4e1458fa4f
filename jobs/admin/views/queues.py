"""Queues and workers."""

from datetime import timedelta
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse

from jobs.admin import buttons, chart
from jobs.admin.shell import require, show
from jobs.core.states import FAILED, NOT_READY, READY, RUNNING, SCHEDULED, SUCCEEDED
from jobs.engine import pauses
from jobs.engine.actions import OPERATE
from jobs.errors import InvalidInput
from jobs.models import Worker
from jobs.stats import health
from jobs.stats import queues as queue_stats

# A worker may hold a batch of a thousand quick jobs.
WORK_SHOWN = 3


def queues(request: HttpRequest) -> HttpResponse:
    known, waits = queue_stats.known(), health.oldest_waits()
    workers, running = health.live_workers(), health.running_work()
    context = {
        "queues": [_queue(queue, waits.get(queue.name), workers) for queue in known],
        "workers": [
            {"worker": worker, "work": held[:WORK_SHOWN], "more": max(0, len(held) - WORK_SHOWN)}
            for worker in workers
            for held in [running.get(worker.name, [])]
        ],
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


def _queue(queue: queue_stats.Queue, oldest_wait: timedelta | None, workers: list[Worker]) -> dict[str, Any]:
    name, paused, states = queue
    return {
        "name": name,
        "paused": paused,
        "oldest_wait": oldest_wait,
        "backlog": states[READY],
        "later": states[SCHEDULED] + states[NOT_READY],
        "active": states[RUNNING],
        "completed": states[SUCCEEDED],
        "failed": states[FAILED],
        "workers": sum(worker.serves(name) for worker in workers),
    }
