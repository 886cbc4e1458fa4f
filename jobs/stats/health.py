"""Whether work is moving: waits, expired leases, live workers, and work that none of them can take."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Min
from django.utils import timezone

from jobs.core.states import READY, SCHEDULED
from jobs.db import sql
from jobs.db.expressions import DatabaseNow
from jobs.models import Job, Worker, WorkItem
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
    """How long each queue's oldest ready work has been due. Work that waits for its key is left out."""
    overdue = WorkItem.stored.filter(LEASE_EXPIRED), WorkItem.stored.filter(ITEM_COME_DUE)
    lanes = ready_lanes()
    dues = [(lane.queue, lane.due) for lane in lanes]
    ready = {(queue, handler) for queue, handler, state in counts.stored() if state == READY}
    in_rq = _ready_in_rq(ready - {(lane.queue, lane.handler) for lane in lanes})
    dues += [(queue, due) for (queue, _), due in in_rq.items()]
    for items in overdue:
        dues += items.values_list("queue").annotate(Min("due"))
    now = timezone.now()
    waits: dict[str, timedelta] = defaultdict(timedelta)
    for queue, due in dues:
        waits[queue] = max(waits[queue], now - due)
    return dict(waits)


def _ready_in_rq(lanes: Collection[tuple[str, str]]) -> dict[tuple[str, str], datetime]:
    """Those of these queues and handlers whose oldest ready job is RQ's, and when it came due."""
    oldest = f"""
        SELECT queue, handler, rq_job_id IS NOT NULL, {sql.time("preferred_start_time")} FROM jobs_job
        WHERE queue = {{queue}} AND stored_state = '{READY}' AND handler = {{handler}}
        ORDER BY created LIMIT 1
    """
    inputs = [{"queue": queue, "handler": handler} for queue, handler in lanes]
    found = sql.select_for_each(
        tuple[str, str, bool, datetime], oldest, {"queue": "text", "handler": "text"}, inputs
    )
    return {(queue, handler): due for queue, handler, is_in_rq, due in found if is_in_rq}


def live_workers() -> list[Worker]:
    return list(Worker.objects.filter(expires__gt=DatabaseNow()).order_by("started"))


def running_work() -> dict[str | None, list[WorkItem]]:
    """The items that each worker holds, by its name, the next to run first."""
    held = WorkItem.stored.filter(UNDER_LEASE).defer("args", "kwargs", "result", "error", "masked_error")
    by_worker = defaultdict(list)
    for item in sorted(held, key=lambda item: (item.rank, item.due, item.id)):
        by_worker[item.worker].append(item)
    return dict(by_worker)


def unserved(queue: str | None = None) -> list[Unserved]:
    """Ready jobs for which no live worker has both the queue and the handler."""
    workers = live_workers()
    lanes = [
        Unserved(name, handler, jobs)
        for (name, handler, state), jobs in sorted(counts.by_lane().items())
        if state == READY
        and queue in (None, name)
        and not any(worker.can_take(name, handler) for worker in workers)
    ]
    # An RQ job needs no registered handler, only an `rqworker`, which always names its queues.
    named = {name for worker in workers for name in worker.queues or ()}
    in_rq = _ready_in_rq([lane[:2] for lane in lanes if lane.queue in named])
    return [lane for lane in lanes if lane[:2] not in in_rq]
