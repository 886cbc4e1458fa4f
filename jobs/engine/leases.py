"""Keeps a running item's lease alive, and brings back the work of workers that did not."""

from datetime import timedelta
from typing import Any
from uuid import UUID

from jobs.core.conf import setting
from jobs.core.states import RUNNING
from jobs.core.work import Batch, Outcome, Work
from jobs.db import sql
from jobs.engine.claim import leased_work
from jobs.engine.settle import Report, reported_columns, settle
from jobs.models import Attempt, WorkItem
from jobs.models.work_item import UNDER_LEASE

LOST = "WorkerLost: the worker stopped renewing its lease; it was killed, frozen or cut off."


def is_intact(batch: Batch) -> bool:
    """Whether the lease still covers all of a batch."""
    return WorkItem.stored.filter(UNDER_LEASE, lease=batch.lease).count() == len(batch.work)


def renew(batch: Batch, work: Work, so_far: Outcome) -> bool:
    """Extend the lease and store the handler's progress. False means that the handler must stop."""
    with sql.atomic() as now:
        held = WorkItem.stored.filter(
            id=work.id, lease=batch.lease, stored_state=RUNNING, lease_until__gt=now
        )
        return bool(
            held.update(
                lease_until=now + timedelta(seconds=setting("JOBS_LEASE_SECONDS")),
                action_id=so_far.id,
                actioned=batch.claimed + timedelta(seconds=so_far.started),
                **reported_columns(so_far.progress, so_far.provider_task_id),
            )
        )


def rescue() -> tuple[int, dict[UUID, bool]]:
    """Return work whose lease has expired. Gives its amount, and the executions that this ended.

    The worker may have died of anything, so nobody is charged. The items become suspects and run
    singly; a suspect that loses a worker again spends an attempt.
    """
    with sql.atomic() as now:
        expired = WorkItem.stored.filter(lease__isnull=False, lease_until__lte=now)
        leases: list[Any] = list(
            expired.values_list("lease", "worker", "claimed", "id", "suspect").order_by()
        )
    suspects = {item for *_, item, suspect in leases if suspect}
    ended: dict[UUID, bool] = {}
    for lease, worker, claimed in {row[:3] for row in leases}:
        with sql.atomic():
            batch = Batch(lease, worker, claimed, leased_work(lease))
        reports: list[Report] = [
            (
                work,
                Outcome(
                    Attempt.LOST,
                    started=0,
                    finished=(now - claimed).total_seconds(),
                    error=LOST,
                    retry_in=0 if work.id in suspects else None,
                    provider_task_id=work.provider_task_id,
                ),
            )
            for work in batch.work
        ]
        ended |= settle(batch, reports, expired=True)
    return len(leases), ended
