"""Keeps running work's leases alive, and brings back the work of workers that did not."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime
from uuid import UUID

from django.db import Error

from jobs.core.states import RUNNING
from jobs.core.work import NO_HANDLERS, Batch, HandlerLimits, Outcome, Report, Work
from jobs.db import sql
from jobs.db.errors import is_contention, is_sqlite_busy
from jobs.engine import holding, items, keys, settle
from jobs.engine.attempts import AttemptRows, Secrets, times_of
from jobs.engine.locks import lock_jobs
from jobs.models import Attempt, Lease, WorkItem
from jobs.models.fields import DatabaseNow

LOST = "WorkerLost: the worker stopped renewing its lease; it was killed, frozen or cut off."
# Items that were lost in a group this small run alone next. A larger group first gets one more ordinary run.
FEW = 8
# After this many losses in a row an item is charged, even if it never had a worker to itself.
MOST_FREE_LOSSES = 4
ITEMS_PER_RESCUE = 5_000


def renew(batches: Collection[Batch]) -> set[UUID]:
    """Extend these leases. Returns those that are lost."""
    tokens = {batch.lease for batch in batches}
    listed, param = sql.id_list(tokens)
    with sql.atomic() as now:
        statement = (
            f"UPDATE jobs_lease SET expires = %s WHERE id {sql.any_of(listed)} AND {_in_force()} RETURNING id"
        )
        renewed = sql.select(tuple[UUID], statement, [holding.lease_end(now), param], prepare=True)
    return tokens - {token for (token,) in renewed}


def revoked(batches: Collection[Batch]) -> set[UUID]:
    """The items of these batches that are no longer theirs to run. It only reads."""
    listed, param = sql.id_list({batch.lease for batch in batches})
    leases = sql.any_of(f"SELECT id FROM jobs_lease WHERE id {sql.any_of(listed)} AND {_in_force()}")
    statement = f"""
        SELECT id FROM jobs_workitem
        WHERE lease IS NOT NULL AND lease {leases} AND (stored_state = 'running') IS TRUE
    """
    with sql.indexed_reads():
        running = {id.int for (id,) in sql.select(tuple[UUID], statement, [param])}
    return {work.id for batch in batches for work in batch.work if work.id.int not in running}


def _in_force() -> str:
    # While one writer holds SQLite nobody can renew, so there a lease lasts until it is taken back.
    return "true" if sql.has_one_writer() else f"expires > {sql.now()}"


def show_progress(reports: Sequence[Report]) -> None:
    """Store running attempts' progress, provider task ids and logs so far. Locked jobs are passed over."""
    with sql.atomic() as now:
        live = holding.live_leases(reports, now)
        jobs = lock_jobs({each.work.job_id for each in reports}, skip_locked=True)
        ours = [each for each in reports if each.batch.lease in live and each.work.job_id in jobs]
        states = holding.held_states(ours)
        running = [
            each for each in ours if each.outcome and states.get((each.batch.lease, each.work.id)) == RUNNING
        ]
        secrets, attempts, rows, single = Secrets(running), AttemptRows(), [], []
        for each in running:
            if columns := secrets.reported_columns(each):
                rows.append({"id": each.work.id} | columns)
                single += [each.work.job_id] * jobs[each.work.job_id].single_item
            if each.outcome and each.outcome.logs:
                attempts.add(each, Attempt.RUNNING, times_of(each, now)[0], None)
        items.expand(single)
        sql.update(WorkItem, rows)
        attempts.store()


def rescue(limits: HandlerLimits = NO_HANDLERS) -> tuple[int, dict[UUID, bool]]:
    """Return work whose lease has expired. Gives its amount, and the executions that this ended.

    The worker may have died of anything, so nobody is charged at first. An item that is lost again while
    it is all that its worker holds spends an attempt.
    """
    try:
        with sql.atomic(lock_wait_ms=keys.LOCK_WAIT_MS) as now:
            batches = _expired_batches()
            held = _held_by({batch.worker for batch in batches})
            reports = [
                Report(batch, work, _lost(work, batch, held[batch.worker], now))
                for batch in batches
                for work in batch.work
            ]
            settled = settle.store(reports, now, limits)
            holding.drop_empty([batch.lease for batch in batches])
    except Error as error:
        if is_sqlite_busy(error) or not is_contention(error):
            raise
        return 0, {}
    return len(reports) - len(settled.deferred), settled.ended


def _expired_batches() -> list[Batch]:
    expired = Lease.objects.filter(expires__lte=DatabaseNow()).select_for_update(skip_locked=True)
    batches, total = [], 0
    for lease in expired[:ITEMS_PER_RESCUE]:
        batches.append(Batch(lease.id, lease.worker, lease.claimed, holding.leased_work(lease.id)))
        if (total := total + len(batches[-1].work)) >= ITEMS_PER_RESCUE:
            break
    return batches


def _held_by(workers: Collection[str]) -> Counter[str]:
    tokens = list(Lease.objects.filter(worker__in=workers).values_list("id", flat=True))
    held = WorkItem.stored.filter(lease__isnull=False, lease__in=sql.among(tokens))
    return Counter(worker or "" for worker in held.values_list("worker", flat=True))


def _lost(work: Work, batch: Batch, held: int, now: datetime) -> Outcome:
    was_alone = held == 1 and len(batch.work) == 1
    is_charged = (was_alone and work.losses > 0) or work.losses >= MOST_FREE_LOSSES
    return Outcome(
        Attempt.LOST,
        started=0,
        finished=(now - batch.claimed).total_seconds(),
        error=LOST,
        retry_in=0 if is_charged else None,
        provider_task_id=work.provider_task_id,
        suspect=held <= FEW or work.losses > 0,
    )
