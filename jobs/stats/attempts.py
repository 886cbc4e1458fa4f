from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef, Q

from jobs.core.states import COMPLETED, DELETED, SUCCEEDED
from jobs.models import Attempt, Job, WorkItem
from jobs.models.work_item import UNDER_LEASE

# The items whose latest attempt has no row of its own.
UNRECORDED = Q(~Exists(Attempt.objects.filter(id=OuterRef("action_id"))), actioned__isnull=False)


def attempts_of(job_id: UUID, limit: int = 100, work_item_id: UUID | None = None) -> list[Attempt]:
    """A job's attempts, newest first, including those that only their work items record."""
    stored = Attempt.objects.filter(job_id=job_id)
    items = WorkItem.objects.filter(job_id=job_id).defer("args", "kwargs", "result")
    if Job.objects.filter(id=job_id, rq_job_id__isnull=False).exists():  # Each of its attempts has a row.
        items = items.none()
    if limit > 200:  # A deep page shows few of these, and each one's text can be large.
        stored = stored.defer("traceback", "logs")
    if work_item_id:
        stored, items = stored.filter(work_item_id=work_item_id), items.filter(id=work_item_id)
    completed = items.filter(UNRECORDED, stored_state__in=(COMPLETED, SUCCEEDED, DELETED))
    attempts = list(stored.order_by("-started")[:limit])
    attempts += [
        _attempt(item, item.attempts, Attempt.SUCCEEDED, item.actioned, item.finished)
        for item in completed.order_by("-actioned")[:limit]
    ]
    logging = {attempt.work_item_id for attempt in attempts if attempt.outcome == Attempt.RUNNING}
    attempts += [
        _attempt(item, item.attempts + 1, Attempt.RUNNING, item.claimed, None)
        for item in items.filter(UNDER_LEASE)[:limit]
        if item.id not in logging
    ]
    return sorted(attempts, key=lambda attempt: attempt.started, reverse=True)[:limit]


def _attempt(item: Any, number: int, outcome: str, started: Any, finished: Any) -> Attempt:
    if not finished:  # Its id is that of the attempt before.
        item.action_id = None
    return Attempt(
        id=item.action_id,
        job_id=item.job_id,
        work_item_id=item.id,
        number=max(1, number),
        outcome=outcome,
        worker=item.worker,
        started=started,
        finished=finished,
    )
