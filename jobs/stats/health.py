"""Whether work is moving: waits, expired leases, live workers, and work that none of them can take."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Min
from django.utils import timezone

from jobs.core.states import READY, SCHEDULED
from jobs.models import Job, Worker, WorkItem
from jobs.models.fields import DatabaseNow
from jobs.models.work_item import COME_DUE as ITEM_COME_DUE
from jobs.models.work_item import LEASE_EXPIRED, UNDER_LEASE
from jobs.stats import counts
from jobs.stats.lanes import ready_lanes


@dataclass(frozen=True)
class Details:
    ready: int
    scheduled: int
    expired_leases: int
    oldest_ready_age: timedelta | None
    next_eligible_at: datetime | None


class Unserved(NamedTuple):
    queue: str
    handler: str
    jobs: int


def details(queue: str | None = None) -> Details:
    in_queue = {} if queue is None else {"queue": queue}
    states = counts.totals(queue)
    waits = [wait for name, wait in oldest_waits().items() if queue in (None, name)]
    upcoming = Job.objects.filter(stored_state=SCHEDULED, preferred_start_time__gt=DatabaseNow(), **in_queue)
    return Details(
        ready=states[READY],
        scheduled=states[SCHEDULED],
        expired_leases=WorkItem.stored.filter(LEASE_EXPIRED, **in_queue).count(),
        oldest_ready_age=max(waits, default=None),
        next_eligible_at=upcoming.aggregate(first=Min("preferred_start_time"))["first"]
        if states[SCHEDULED]
        else None,
    )


def oldest_waits() -> dict[str, timedelta]:
    """How long each queue's oldest ready work has been due."""
    overdue = WorkItem.stored.filter(LEASE_EXPIRED), WorkItem.stored.filter(ITEM_COME_DUE)
    dues = [(lane.queue, lane.due) for lane in ready_lanes()]
    for items in overdue:
        dues += items.values_list("queue").annotate(Min("due"))
    now = timezone.now()
    waits: dict[str, timedelta] = defaultdict(timedelta)
    for queue, due in dues:
        waits[queue] = max(waits[queue], now - due)
    return dict(waits)


def live_workers() -> list[Worker]:
    return list(Worker.objects.filter(expires__gt=DatabaseNow()).order_by("started"))


def running_work() -> dict[str | None, list[WorkItem]]:
    """The items that each worker holds, by its name, the next to run first."""
    held = WorkItem.stored.filter(UNDER_LEASE).defer("args", "kwargs", "result", "error")
    by_worker = defaultdict(list)
    for item in sorted(held, key=lambda item: (item.rank, item.due, item.id)):
        by_worker[item.worker].append(item)
    return dict(by_worker)


def unserved(queue: str | None = None) -> list[Unserved]:
    """Ready jobs for which no live worker has both the queue and the handler."""
    workers = live_workers()
    return [
        Unserved(name, handler, jobs)
        for (name, handler, state), jobs in sorted(counts.by_lane().items())
        if state == READY
        and queue in (None, name)
        and not any(worker.can_take(name, handler) for worker in workers)
    ]
