"""Puts locked items under a new lease, and reads what a lease holds."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

import msgspec
from uuid_utils.compat import uuid7

from jobs.core.conf import setting
from jobs.core.states import CANCELLED, DELETED, DISCARDED, FAILED
from jobs.core.work import Batch, Report, StepResult, Work
from jobs.db import sql
from jobs.engine import items
from jobs.models import Lease, WorkItem
from jobs.models.work_item import any_lease

_ENDED_BY_HAND = frozenset((FAILED, DISCARDED, CANCELLED, DELETED))


def lease_end(now: datetime) -> datetime:
    return now + timedelta(seconds=setting("JOBS_LEASE_SECONDS"))


def lease(ids: Sequence[UUID], worker: str, now: datetime, origin: float) -> Batch | None:
    """The work is in the order of `ids`."""
    token = uuid7()
    claimed = {"stored_state": "running", "lease": token, "claimed": now, "worker": worker}
    rows = sql.update_and_select(WorkItem, ids, claimed, _columns())
    if any(row[-1] in _ENDED_BY_HAND for row in rows):
        rows = _close_leftovers(rows, now)
    if not rows:
        return None
    row = {"id": token, "worker": worker, "claimed": now, "expires": lease_end(now)}
    sql.insert(sql.Rows(Lease, [row]))
    work = _as_work(rows)
    if len(work) > 1:
        places = {id.int: place for place, id in enumerate(ids)}
        work.sort(key=lambda each: places[each.id.int])
    _load_steps([each for each in work if each.full_row and not each.is_first])
    return Batch(token, worker, now, work, origin)


def leased_work(token: UUID) -> list[Work]:
    statement = (
        f"SELECT {_columns()} FROM jobs_workitem item JOIN jobs_job job ON job.id = job_id WHERE lease = %s"
    )
    return _as_work(sql.run(statement, [token]))


def leased_count(handler: str) -> int:
    """Items of this handler that workers hold, counting those not yet stopped or taken back."""
    live = any_lease()
    statement = f"""
        SELECT count(*) FROM jobs_workitem WHERE lease IS NOT NULL AND lease {live} AND (handler = %s) IS TRUE
    """
    return int(sql.run(statement, [handler])[0][0])


def batches_of(reports: Collection[Report | StepResult]) -> list[Batch]:
    """Each once. They are told apart by identity, which is much quicker than hashing their leases."""
    return list({id(each.batch): each.batch for each in reports}.values())


def live_leases(reports: Collection[Report | StepResult], now: datetime) -> set[UUID]:
    """Those of the reports' leases that have not expired."""
    listed, param = sql.id_list([batch.lease for batch in batches_of(reports)])
    statement = f"SELECT id FROM jobs_lease WHERE id {sql.any_of(listed)} AND expires > %s"
    return {token for (token,) in sql.select(tuple[UUID], statement, [param, now], prepare=True)}


def held_states(reports: Collection[Report | StepResult], lock: bool = False) -> dict[tuple[UUID, UUID], str]:
    """The stored state of each of these items that is under any lease, by lease and item."""
    listed, param = sql.id_list([each.work.id for each in reports])
    statement = f"""
        SELECT lease, id, stored_state FROM jobs_workitem
        WHERE id {sql.any_of(listed)} {sql.for_update() * lock}
    """
    rows = sql.select(tuple[UUID | None, UUID, str], statement, [param], prepare=True)
    return {(token, id): state for token, id, state in rows if token}


def drop_empty(tokens: Collection[UUID]) -> None:
    """Delete those of these leases that no longer hold anything."""
    listed, param = sql.id_list(tokens)
    statement = f"""
        DELETE FROM jobs_lease WHERE id {sql.any_of(listed)}
            AND (SELECT 1 FROM jobs_workitem WHERE lease = jobs_lease.id ORDER BY lease LIMIT 1) IS NULL
    """
    sql.run(statement, [param], prepare=True)


def _columns() -> str:
    """Those of `Work`, and then the job's stored state."""
    time = sql.time
    return f"""
        item.id, job_id, parent_id, item.queue, item.handler, rank, attempts, failure_count, max_attempts,
        CASE WHEN parent_id IS NULL THEN job.args ELSE item.args END,
        CASE WHEN parent_id IS NULL THEN job.kwargs ELSE item.kwargs END,
        query, {time("item.query_from")}, {time("item.query_to")},
        query_start_offset, start_time_offset, max_documents, provider_task_id,
        metadata, timeout, backoff, workflow_id, item.concurrency_key, suspect, losses, full_row,
        actioned IS NULL, {time("due")}, NULL, job.stored_state
    """


def _as_work(rows: Sequence[tuple[Any, ...]]) -> list[Work]:
    return msgspec.convert(rows, list[Work], strict=False)


def _close_leftovers(rows: Sequence[tuple[Any, ...]], now: datetime) -> list[tuple[Any, ...]]:
    """An action on a job with very many items ends the job first, and may not have reached these yet."""
    for state in _ENDED_BY_HAND:
        if ids := [work.id for work in _as_work([row for row in rows if row[-1] == state])]:
            leftovers = WorkItem.stored.filter(id__in=sql.among(ids))
            leftovers.update(stored_state="ready", lease=None)
            items.close(leftovers, state, now)
    return [row for row in rows if row[-1] not in _ENDED_BY_HAND]


def _load_steps(work: Sequence[Work]) -> None:
    statement = (
        "SELECT work_item_id, name, result FROM jobs_step WHERE job_id = {job} AND work_item_id = {item}"
    )
    inputs = [{"job": each.job_id, "item": each.id} for each in work]
    steps: dict[UUID, dict[str, str]] = defaultdict(dict)
    for id, name, result in sql.select_for_each(
        tuple[UUID, str, str | None], statement, {"job": "uuid", "item": "uuid"}, inputs
    ):
        steps[id][name] = result or "null"
    for each in work:
        each.steps = steps.get(each.id)
