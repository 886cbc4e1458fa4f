"""Jobs that wait for others.

Each Dependency row mirrors how its job stands, and is changed in the transaction that changes that job. A
job is locked while a dependant is linked to it, and a dependant while it is judged. So whichever of two
transactions comes second sees the first, and a dependant is released exactly once.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet

from jobs.core.states import CANCELLED, DELETED, DISCARDED, ENDED, FAILED, NOT_READY, REVIVABLE, SUCCEEDED
from jobs.db import sql
from jobs.db.sql import Rows
from jobs.engine.locks import LockedJob, lock_jobs
from jobs.errors import InvalidInput
from jobs.models import Dependency, History, Job

PENDING = Dependency.PENDING
MAX_LINKS = 1_000_000


class Link(NamedTuple):
    job: Job
    after: Sequence[UUID]


class Verdicts(NamedTuple):
    run: list[UUID]
    # With the reason for each.
    cancel: dict[UUID, str]


def of(job_id: UUID) -> list[Job]:
    """The jobs that this one was enqueued after, in that order, without any that has been removed."""
    links = Dependency.objects.filter(job_id=job_id, position__gte=0).order_by("position")
    ids = list(links.values_list("depends_on_id", flat=True))
    jobs = {job.id: job for job in Job.objects.filter(id__in=sql.among(ids))}
    return [jobs[id] for id in ids if id in jobs]


def require_known(ids: Collection[UUID]) -> None:
    """Raise InvalidInput unless a job can wait for each of these."""
    _require(ids, dict(Job.objects.filter(id__in=sql.among(ids)).values_list("id", "schedule")))


def _require(ids: Iterable[UUID], schedules: Mapping[UUID, str | None]) -> None:
    for id in ids:
        if id not in schedules:
            raise InvalidInput(f"after names {id}, and no job has that id.")
        if schedules[id]:
            raise InvalidInput(f"after names {id}, which is periodic and so never ends.")


def link(links: Sequence[Link]) -> Verdicts:
    """Make jobs that have just been stored wait for others, and join them in a workflow."""
    if (total := sum(len(after) for _, after in links)) > MAX_LINKS:
        raise InvalidInput(f"These jobs have {total:,} dependencies in all; the limit is {MAX_LINKS:,}.")
    wanted = {id for _, after in links for id in after}
    jobs = lock_jobs(wanted)
    _require(wanted, {id: job.schedule for id, job in jobs.items()})
    outcomes = _outcomes(jobs.values())
    workflows = {id: job.workflow_id for id, job in jobs.items()}
    joined = []
    for job, after in links:
        workflows.setdefault(job.id, job.workflow_id)
        job.workflow_id = job.workflow_id or workflows[after[0]] or after[0]
        for id in (job.id, *after):
            if workflows[id] is None:
                workflows[id] = job.workflow_id
                joined.append({"id": id, "workflow_id": job.workflow_id})
    sql.update(Job, joined)
    rows = [
        {"job_id": job.id, "depends_on_id": id, "position": position, "outcome": outcomes[id]}
        for job, after in links
        for position, id in enumerate(after)
    ]
    sql.insert(Rows(Dependency, rows))
    return judge([job.id for job, _ in links])


def _outcomes(jobs: Collection[LockedJob]) -> dict[UUID, str]:
    outcomes = {job.id: _outcome(job.state, PENDING) for job in jobs}
    if deleted := [job.id for job in jobs if job.state == DELETED]:
        had_succeeded = History.objects.filter(
            job_id__in=sql.among(deleted), action="delete", note=f"was {SUCCEEDED}"
        )
        outcomes |= dict.fromkeys(had_succeeded.values_list("job_id", flat=True), SUCCEEDED)
    return outcomes


def _outcome(state: str, before: str) -> str:
    if state == DELETED:
        return SUCCEEDED if before == SUCCEEDED else CANCELLED
    return state if state in ENDED else PENDING


def follow(ids: Collection[UUID], states: Iterable[tuple[UUID, str]]) -> Verdicts:
    """Mirror the new states of these locked jobs, which are read only if anything waits for one."""
    if not ids:
        return Verdicts([], {})
    listed, param = sql.id_list(ids)
    statement = f"""
        SELECT id, job_id, depends_on_id, position, outcome FROM jobs_dependency
        WHERE EXISTS (SELECT 1 FROM jobs_dependency) AND depends_on_id {sql.any_of(listed)}
    """
    if not (links := sql.select(tuple[int, UUID, UUID, int, str], statement, [param], prepare=True)):
        return Verdicts([], {})
    state_of = dict(states)
    changed, dependants, followers = [], set(), {}
    for id, job_id, depends_on, position, before in links:
        if (outcome := _outcome(state_of[depends_on], before)) != before:
            if outcome != PENDING:
                dependants.add(job_id)
            if position == Dependency.FOLLOWS:
                followers[id] = job_id
            else:
                changed.append({"id": id, "outcome": outcome})
    sql.update(Dependency, changed)
    lock_jobs(dependants)
    if followers:  # Each now holds its unique_key itself.
        Dependency.objects.filter(id__in=followers).delete()
        sql.update(Job, [{"id": id} for id in followers.values()], {"is_follower": False})
    return judge(dependants)


def judge(ids: Collection[UUID]) -> Verdicts:
    """Which of these locked jobs may now run, and which never will."""
    verdicts = Verdicts([], {})
    if not ids:
        return verdicts
    listed, param = sql.id_list(ids)
    tests = ", ".join(
        f"(SELECT 1 FROM jobs_dependency WHERE job_id = job.id AND outcome = '{outcome}' LIMIT 1) IS NOT NULL"
        for outcome in (PENDING, FAILED, DISCARDED, CANCELLED)
    )
    statement = f"""
        SELECT id, "when", {tests} FROM jobs_job job
        WHERE id {sql.any_of(listed)}
            AND (stored_state = '{NOT_READY}' AND execution = 0 AND NOT is_follower) IS TRUE
    """
    rows = sql.select(tuple[UUID, str | None, bool, bool, bool, bool], statement, [param])
    for id, when, pending, failed, discarded, cancelled in rows:
        if when == SUCCEEDED and cancelled:
            verdicts.cancel[id] = "A job that had to succeed first was cancelled or deleted."
        elif when == FAILED and not failed and not pending:
            verdicts.cancel[id] = "It was to run after a failure, and its dependencies ended without one."
        elif failed if when == FAILED else not (pending or (when == SUCCEEDED and (failed or discarded))):
            verdicts.run.append(id)
    return verdicts


def record_cancellations(reasons: Mapping[UUID, str], now: datetime) -> None:
    notes = [{"job_id": id, "note": reason} for id, reason in reasons.items()]
    sql.insert(
        Rows(History, notes, {"action": "cancel", "actor": "workflow", "interface": "worker", "at": now})
    )


def needed(ids: Collection[UUID]) -> set[UUID]:
    """Those of these jobs on which an unfinished job depends."""
    return set(
        _unfinished_links().filter(depends_on_id__in=sql.among(ids)).values_list("depends_on_id", flat=True)
    )


def _unfinished_links() -> QuerySet[Dependency]:
    """A failed or discarded job counts too: a retry would read its dependencies' results."""
    return Dependency.objects.filter(job__stored_state__in=REVIVABLE)


def delay_followers(holders: Collection[UUID], until: datetime) -> None:
    """For jobs that an action is about to end while their handlers still run."""
    links = Dependency.objects.filter(depends_on_id__in=sql.among(holders), position=Dependency.FOLLOWS)
    followers = Job.objects.filter(id__in=sql.among(list(links.values_list("job_id", flat=True))))
    followers.filter(preferred_start_time__lt=until).update(preferred_start_time=until)


def is_needed() -> Exists:
    """For a queryset of jobs: whether an unfinished job depends on this one."""
    return Exists(_unfinished_links().filter(depends_on_id=OuterRef("id")))
