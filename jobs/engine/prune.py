"""Removes ended jobs, and periodic jobs' old executions, once they are past their retention."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

from django.db import transaction
from django.db.models import Count, Max, OuterRef, ProtectedError, Q, RestrictedError, Subquery
from django.db.models.functions import Coalesce

from jobs.core import values
from jobs.core.conf import setting
from jobs.core.states import CANCELLED, COMPLETED, DELETED, ENDED, SUCCEEDED
from jobs.db import scans, sql
from jobs.engine import dependencies, items, removal
from jobs.engine.locks import lock_jobs
from jobs.models import Attempt, History, Job, Step, WorkItem

MAX_LIMIT = 10_000
ENDED_AT = Coalesce("finished", "updated")


class Cutoffs(NamedTuple):
    """What ended at or before these times has expired."""

    completed: datetime
    failed: datetime


def prune(limit: int = 1_000) -> int:
    """Remove up to `limit` jobs and old executions, and return how many."""
    values.integer("limit", limit, 1, MAX_LIMIT)
    with sql.atomic() as now:
        cutoffs = Cutoffs(
            *(now - timedelta(days=setting(f"JOBS_KEEP_{kind}_DAYS")) for kind in ("COMPLETED", "FAILED"))
        )
        pruned = 0
        # Successes go last, because a failed job keeps its dependencies for as long as it stays.
        for queue, state, handler in sorted(
            _expired_groups(cutoffs), key=lambda group: group[1] == SUCCEEDED
        ):
            if pruned < limit:
                before = cutoffs.completed if state == SUCCEEDED else cutoffs.failed
                group = Job.objects.filter(queue=queue, stored_state=state, handler=handler)
                pruned += _prune_jobs(group, before, limit - pruned)
        if pruned < limit:
            pruned += _prune_executions(cutoffs, limit - pruned)
    return pruned


def _expired_groups(cutoffs: Cutoffs) -> list[tuple[str, str, str]]:
    """The groups of one queue, state and handler whose first job is old enough to be worth a look."""
    statement = """
        SELECT queue, stored_state, handler FROM jobs_job
        WHERE queue = {queue} AND stored_state = {state} AND handler = {handler} AND created <= {before}
        ORDER BY created LIMIT 1
    """
    types = {"queue": "text", "state": "text", "handler": "text", "before": "timestamptz"}
    inputs = [
        {"queue": queue, "state": state, "handler": handler}
        | {"before": cutoffs.completed if state == SUCCEEDED else cutoffs.failed}
        for queue, state, handler in scans.distinct(Job._meta.db_table, ("queue", "stored_state", "handler"))
        if state in (*ENDED, DELETED)
    ]
    return sql.select_for_each(tuple[str, str, str], statement, types, inputs)


def _prune_jobs(group: Any, before: datetime, limit: int) -> int:
    # A job cannot end before it is created, which lets the index bound the search. The lock skips
    # a job that someone is retrying. A cancelled declaration stays, or a worker would store it afresh.
    expired = group.alias(ended=ENDED_AT).filter(
        Q(recurring=None) | Q(stored_state=DELETED),
        ~dependencies.is_needed(),
        removal.is_unprotected(),
        created__lte=before,
        ended__lte=before,
    )
    in_order = (
        expired.order_by("created", "id").select_for_update(skip_locked=True).values_list("id", flat=True)
    )
    pruned = passed = 0
    while pruned < limit and (ids := list(in_order[passed : passed + limit - pruned])):
        # A dependant may have been committed between the search's start and its locks.
        needed = dependencies.needed(ids)
        removed = _remove_what_may_go([id for id in ids if id not in needed])
        pruned, passed = pruned + removed, passed + len(ids) - removed - len(needed)
        if removed == len(ids):
            break
    return pruned


def _remove_what_may_go(ids: Sequence[UUID]) -> int:
    try:
        with transaction.atomic():
            removal.remove(ids)
    except (ProtectedError, RestrictedError):  # By way of another model, which the search could not see.
        half = len(ids) // 2
        return half and _remove_what_may_go(ids[:half]) + _remove_what_may_go(ids[half:])
    return len(ids)


def _prune_executions(cutoffs: Cutoffs, limit: int) -> int:
    """Two passes over a job's oldest executions, each of which reads little more than it removes.

    The first removes all that is past the longer retention. The second removes the kind that has the shorter
    one, and remembers in `pruned_through` how far it has come, so as not to reread the other kind.
    """

    def first_change(after: Any) -> Subquery:
        earlier = WorkItem.stored.filter(
            full_row=True, job_id=OuterRef("id"), execution__lt=OuterRef("execution")
        )
        return Subquery(earlier.filter(execution__gt=after).order_by("execution").values("updated")[:1])

    periodic = Job.objects.filter(
        schedule__isnull=False, execution__gt=1, created__lte=max(cutoffs)
    ).annotate(
        mark=Coalesce("pruned_through", -1), oldest=first_change(-1), next=first_change(OuterRef("mark"))
    )
    due = periodic.filter(Q(oldest__lte=min(cutoffs)) | Q(next__lte=max(cutoffs)))
    marks = dict(due.values_list("id", "mark")[:limit])
    pruned = 0
    for job in lock_jobs(marks, skip_locked=True).values():
        earlier = items.of_jobs([job.id]).filter(execution__lt=job.execution)
        old = _ended_by(earlier, min(cutoffs), limit - pruned)
        pruned += _remove_executions(job.id, old)
        recent = _ended_by(earlier.filter(execution__gt=marks[job.id]), max(cutoffs), limit - pruned)
        expired = [
            each for each in recent if each.ended <= (cutoffs.failed if each.failures else cutoffs.completed)
        ]
        pruned += _remove_executions(job.id, expired)
        if recent:
            Job.objects.filter(id=job.id).update(pruned_through=recent[-1].number)
    return pruned


class Execution(NamedTuple):
    number: int
    ended: datetime
    failures: int


def _ended_by(own: Any, cutoff: datetime, most: int) -> list[Execution]:
    """The first executions among a job's items, for as long as they ended by the cutoff."""
    numbers = own.order_by("execution").values_list("execution", flat=True)
    if not most or (first := numbers.first()) is None:
        return []
    window = numbers.filter(execution__lt=first + most)
    too_new = window.alias(ended=ENDED_AT).filter(ended__gt=cutoff).first()
    rows = (window if too_new is None else window.filter(execution__lt=too_new)).values_list("execution")
    unwell = Count("id", filter=~Q(stored_state__in=(COMPLETED, CANCELLED)))
    return [Execution(*row) for row in rows.annotate(ended=Max(ENDED_AT), failures=unwell)]


def _remove_executions(job_id: UUID, executions: Sequence[Execution]) -> int:
    if not executions:
        return 0
    own = items.of_jobs([job_id]).filter(execution__in=[each.number for each in executions])
    ids, last = sql.among(list(own.values_list("id", flat=True))), max(each.ended for each in executions)
    Attempt.objects.filter(job_id=job_id, started__lte=last, work_item_id__in=ids).delete()
    Step.objects.filter(job_id=job_id, work_item_id__in=ids).delete()
    WorkItem.stored.filter(id__in=ids).delete()
    History.objects.filter(job_id=job_id, interface="worker", at__lte=last).delete()
    return len(executions)
