"""Stores what became of claimed work."""

from collections.abc import Sequence
from datetime import datetime
from time import monotonic
from uuid import UUID

from django.db import Error
from msgspec.structs import replace

from jobs.core.states import SUCCEEDED
from jobs.core.work import NO_HANDLERS, Ending, HandlerLimits, Report, Settled
from jobs.db import sql
from jobs.db.errors import is_contention, is_sqlite_busy
from jobs.engine import endings, holding, keys
from jobs.engine.attempts import AttemptRows, times_of
from jobs.engine.locks import lock_jobs
from jobs.engine.settlement import Settlement
from jobs.errors import InvalidInput
from jobs.models import Attempt, Job

# How long one call may spend finding which reports wait for someone else's lock.
PATIENCE_SECONDS = 0.3


def settle(reports: Sequence[Report], limits: HandlerLimits = NO_HANDLERS) -> Settled:
    """Store the reports whose leases are still good, and drop the others. It never waits long for a lock."""
    settled = Settled({}, [])
    gives_up = monotonic() + PATIENCE_SECONDS
    parts, blocked, careful = [reports], list[Report](), False
    while parts:
        part = parts.pop()
        if monotonic() > gives_up and careful:
            settled.deferred.extend(part)
            continue
        try:
            with sql.atomic(lock_wait_ms=keys.LOCK_WAIT_MS) as now:
                live = holding.live_leases(part, now)
                is_live = {id(batch): batch.lease in live for batch in holding.batches_of(part)}
                covered = [each for each in part if is_live[id(each.batch)]]
                done = store(covered, now, limits, lock_first=careful)
        except InvalidInput as error:  # An attempt has spawned a job that cannot be stored.
            parts += _halves(part) if len(part) > 1 else [[_as_failure(part[0], error)]]
        except Error as error:
            if is_sqlite_busy(error) or not is_contention(error):
                raise
            if not careful:
                careful, gives_up = True, monotonic() + PATIENCE_SECONDS
                parts.append(part)
            elif len(part) > 1:
                parts += _halves(part)
            else:
                blocked += part
        else:
            settled.ended.update(done.ended)
            settled.deferred.extend(done.deferred)
    settled.deferred.extend(blocked)  # Last, so that the next call reaches the others first.
    return settled


def _halves(reports: Sequence[Report]) -> list[Sequence[Report]]:
    return [reports[len(reports) // 2 :], reports[: len(reports) // 2]]


def _as_failure(report: Report, error: InvalidInput) -> Report:
    if not (report.outcome and report.outcome.spawned):
        raise error
    failed = replace(
        report.outcome, kind=Attempt.FAILED, error=f"InvalidInput: {error}", retry_in=None, spawned=()
    )
    return replace(report, outcome=failed)


def store(
    reports: Sequence[Report], now: datetime, limits: HandlerLimits, lock_first: bool = True
) -> Settled:
    """Inside a transaction, store reports whose leases the caller has checked.

    Without `lock_first`, quiet successes are written without a pass to lock their jobs, which is quicker
    but may wait for someone else's lock.
    """
    settled = Settled({}, [])
    if not reports:
        return settled
    tokens = [batch.lease for batch in holding.batches_of(reports)]
    quiet: list[Report] = []
    others: list[Report] = []
    for each in reports:
        (quiet if _is_quiet(each) else others).append(each)
    if lock_first and quiet:
        locked = lock_jobs([each.work.job_id for each in quiet], skip_locked=True)
        others += [each for each in quiet if each.work.job_id not in locked]
        quiet = [each for each in quiet if each.work.job_id in locked]
    if quiet:
        others += _store_quiet(quiet, tokens, now, limits, settled.ended)
    if others:
        _store_in_full(others, now, limits, settled)
    holding.drop_empty(tokens)
    return settled


def _is_quiet(report: Report) -> bool:
    """Whether it is a single item's success, and the job's row can say all that there is to say."""
    outcome = report.outcome
    return (
        outcome is not None
        and outcome.kind == Attempt.SUCCEEDED
        and not report.work.full_row
        and not (outcome.progress or outcome.provider_task_id or outcome.documents)
        and not (outcome.children or outcome.spawned)
    )


def _store_quiet(
    reports: list[Report], tokens: list[UUID], now: datetime, limits: HandlerLimits, ended: dict[UUID, bool]
) -> list[Report]:
    """Returns the reports whose items something else has changed since the claim."""
    listed, ids = sql.id_list([each.work.id for each in reports])
    statement = f"""
        DELETE FROM jobs_workitem WHERE id {sql.any_of(listed)}
            AND (lease {sql.any_of(listed)} AND stored_state = 'running' AND NOT full_row) IS TRUE
        RETURNING CAST(id AS text)
    """
    deleted = sql.run(statement, [ids, sql.id_list(tokens)[1]], prepare=True)
    changed = []
    if len(deleted) < len(reports):
        gone = {UUID(id) for (id,) in deleted}
        changed = [each for each in reports if each.work.id not in gone]
        reports = [each for each in reports if each.work.id in gone]
    rows, tally, touched = [], [], set()
    attempts = AttemptRows()
    for each in reports:
        work, outcome = each.work, each.outcome
        assert outcome
        started, finished = times_of(each, now)
        rows.append(
            {
                "id": work.id,
                "stored_started": started,
                "finished": finished,
                "result": outcome.result,
                "worker": each.batch.worker,
            }
        )
        waited = (started - (work.due or started)).total_seconds()
        tally.append(Ending(work.queue, work.handler, True, outcome.finished - outcome.started, waited))
        ended[work.id] = True
        if outcome.logs:
            attempts.add(each, outcome.kind, started, finished)
        if work.concurrency_key:
            touched.add((work.handler, work.concurrency_key))
    attempts.store()
    shared = {"stored_state": SUCCEEDED, "stored_attempts": 1}
    endings.store(rows, now, tally, shared=shared, touched_keys=touched, limits=limits)
    return changed


def _store_in_full(reports: list[Report], now: datetime, limits: HandlerLimits, settled: Settled) -> None:
    wanted = {each.work.job_id for each in reports}
    jobs = lock_jobs(wanted, skip_locked=True)
    busy: set[UUID] = set()
    if missing := wanted - jobs.keys():
        busy.update(Job.objects.filter(id__in=sql.among(missing)).values_list("id", flat=True))
    settled.deferred.extend(each for each in reports if each.work.job_id in busy)
    states = holding.held_states(reports)
    held = [
        (each, jobs[each.work.job_id], state)
        for each in reports
        if each.work.job_id in jobs and (state := states.pop((each.batch.lease, each.work.id), None))
    ]
    settled.ended.update(Settlement(held, now).store(limits))
