"""Stores the results of steps."""

from collections.abc import Sequence
from datetime import timedelta

from jobs.core.states import RUNNING
from jobs.core.work import StepResult
from jobs.db import sql
from jobs.engine import holding
from jobs.models import Step

LOCK_WAIT_MS = 500


def store(results: Sequence[StepResult]) -> list[bool]:
    """Whether each was stored. One whose attempt has lost its lease, or been stopped, is not."""
    with sql.atomic(lock_wait_ms=LOCK_WAIT_MS) as now:
        live = holding.live_leases(results, now)
        # The lock keeps a rescue from handing the item on before these rows can be seen.
        states = holding.held_states(results, lock=True)
        allowed = [
            each.batch.lease in live and states.get((each.batch.lease, each.work.id)) == RUNNING
            for each in results
        ]
        rows = [
            {
                "job_id": each.work.job_id,
                "work_item_id": each.work.id,
                "name": each.name,
                "result": each.result,
                "started": each.batch.claimed + timedelta(0, each.started),
                "finished": each.batch.claimed + timedelta(0, each.finished),
            }
            for each, is_allowed in zip(results, allowed, strict=True)
            if is_allowed
        ]
        # A worker that lost its connection during the commit sends the same step again.
        sql.insert_new(Step, rows)
    return allowed
