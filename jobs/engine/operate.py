"""Applies an action to one job, to a list, or to all that match a query."""

import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.db import IntegrityError, transaction
from django.db.models import QuerySet

from jobs.core import values
from jobs.core.states import DISABLED, ENDED, RUNNING
from jobs.core.work import START_WITHIN_SECONDS
from jobs.db import sql
from jobs.engine import effects, wakeups
from jobs.engine.actions import ACTIONS, Action
from jobs.engine.enqueue import UniqueKey, find_duplicates
from jobs.engine.executions import LockedJob, lock_jobs
from jobs.errors import InvalidInput, NotFound, Refused
from jobs.models import History, Job

JOBS_PER_TRANSACTION = 1_000
MISSING = "no job has this id"
# A dry run stores nothing, so it must remember which job it would have given each unique_key.
Rehearsal = dict[UniqueKey, UUID]


class Actor(NamedTuple):
    name: str
    # "admin", "api", "command" or "python".
    interface: str

    def signature(self, at: datetime) -> sql.Row:
        """The columns that record who did something, when, and through which interface."""
        return {"at": at, "actor": values.storable(self.name, values.MAX_TEXT), "interface": self.interface}


@dataclass
class Report:
    total: int = 0
    done: int = 0
    not_eligible: int = 0
    # Why each job was refused. An action on all matches leaves this empty.
    reasons: dict[UUID, str] = field(default_factory=dict)


def act(action: str | Action, job_id: UUID | str, actor: Actor) -> None:
    action, job_id = _named(action), values.job_id(job_id)
    if reason := _apply(action, [job_id], actor, {}, None).get(job_id):
        if reason == MISSING:
            raise NotFound(f"No job has the id {job_id}.")
        raise Refused(f"Job {job_id} was not {action.past}: {reason}.")


def act_on_ids(
    action: str | Action,
    ids: Iterable[UUID | str],
    actor: Actor,
    shown: Mapping[Any, str] | None = None,
    dry_run: bool = False,
) -> Report:
    """`shown` gives the state in which the person saw each job; one that has moved on is refused."""
    action = _named(action)
    distinct = list(dict.fromkeys(values.job_id(job_id) for job_id in ids))
    seen = {values.job_id(job_id): state for job_id, state in (shown or {}).items()}
    reasons: dict[UUID, str] = {}
    rehearsal: Rehearsal | None = {} if dry_run else None
    for start in range(0, len(distinct), JOBS_PER_TRANSACTION):
        reasons |= _apply(action, distinct[start : start + JOBS_PER_TRANSACTION], actor, seen, rehearsal)
    return Report(len(distinct), len(distinct) - len(reasons), len(reasons), reasons)


def act_on_matches(
    action: str | Action, matches: QuerySet[Job], actor: Actor, dry_run: bool = False
) -> Iterator[Report]:
    """Act on the jobs that match now, in short transactions. Yields the totals so far, at least once."""
    action = _named(action)
    report = Report()
    rehearsal: Rehearsal | None = {} if dry_run else None
    # With twins side by side, only the latest keys need remembering.
    order = ("unique_key", "handler") if dry_run and action.revives else ()
    with tempfile.TemporaryFile() as snapshot:
        # Outside a transaction PostgreSQL's cursor would not survive a connection pooler.
        with transaction.atomic() if sql.on_postgres() else nullcontext():
            for job_id in matches.order_by(*order).values_list("id", flat=True).iterator(10_000):
                snapshot.write(job_id.bytes)
                report.total += 1
        snapshot.seek(0)
        yield report
        while packed := snapshot.read(16 * JOBS_PER_TRANSACTION):
            ids = [UUID(bytes=packed[start : start + 16]) for start in range(0, len(packed), 16)]
            refused = len(_apply(action, ids, actor, {}, rehearsal))
            report = Report(report.total, report.done + len(ids) - refused, report.not_eligible + refused)
            yield report
            if rehearsal is None:
                sql.let_others_write()
            else:
                rehearsal = dict(list(rehearsal.items())[-JOBS_PER_TRANSACTION:])


def _named(action: str | Action) -> Action:
    if isinstance(action, Action):
        return action
    if (known := ACTIONS.get(action.replace("-", "_"))) is None:
        raise InvalidInput(f"{values.shown(action)} is not an action. Use one of: {', '.join(ACTIONS)}.")
    return known


def _apply(
    action: Action, ids: Sequence[UUID], actor: Actor, shown: Mapping[UUID, str], rehearsal: Rehearsal | None
) -> dict[UUID, str]:
    """One transaction. Returns the reason for each job that was refused."""
    # A collision means that a twin was enqueued after the check, which the next round will see.
    for _ in range(10):
        try:
            with sql.atomic() as now:
                jobs = lock_jobs(ids)
                states = _current_states(jobs)
                reasons = _refusals(action, jobs, states, shown, {} if rehearsal is None else rehearsal)
                reasons |= {id: MISSING for id in ids if id not in jobs}
                eligible = [job for job in jobs.values() if job.id not in reasons]
                if eligible and rehearsal is None:
                    _perform(action, eligible, states, actor, now)
                return reasons
        except IntegrityError as error:
            collision = error
    raise collision


def _current_states(jobs: Mapping[UUID, LockedJob]) -> dict[UUID, str]:
    stored = {id: job.state for id, job in jobs.items()}
    # Neither a claim nor the clock changes a job that has ended.
    if not (ids := [id for id, state in stored.items() if state not in ENDED]):
        return stored
    if sql.on_postgres():  # Wait for claims that are under way, and keep new ones out.
        listed, param = sql.id_list(ids)
        ready = (
            f"SELECT 1 FROM jobs_workitem WHERE job_id IN ({listed}) AND stored_state IN ('ready', 'running')"
        )
        sql.run(f"SELECT count(*) FROM ({ready} {sql.for_update()}) locked", [param])
    return stored | dict(Job.objects.filter(id__in=sql.among(ids)).live("state").values_list("id", "state"))


def _refusals(
    action: Action,
    jobs: Mapping[UUID, LockedJob],
    states: Mapping[UUID, str],
    shown: Mapping[UUID, str],
    holders: dict[UniqueKey, UUID],
) -> dict[UUID, str]:
    reasons = {}
    keyed = []
    for job in jobs.values():
        state, periodic = states[job.id], job.schedule is not None
        if not action.allows(state, periodic):
            reasons[job.id] = action.refusal(state, periodic)
        elif shown.get(job.id, state) != state:
            reasons[job.id] = f"it was {shown[job.id]} and is now {state}"
        elif job.unique_key and action.revives and state in ENDED:
            keyed.append(((job.handler, job.unique_key), job.id))
    if keyed:
        holders |= {key: twin.id for key, twin in find_duplicates({key for key, _ in keyed}).items()}
    for key, job_id in keyed:
        if (twin := holders.setdefault(key, job_id)) != job_id:
            reasons[job_id] = f"job {twin} has the same unique_key and has not ended"
    return reasons


def _perform(
    action: Action, jobs: Sequence[LockedJob], states: Mapping[UUID, str], actor: Actor, now: datetime
) -> None:
    # A disabled job's last execution may still be running.
    running = [job.id for job in jobs if states[job.id] in (RUNNING, DISABLED)]
    if action.stops and running:
        effects.keep_live_fields(running)
        # A worker has this long to finish a claim and as long again to start it, or else it looks again.
        # So nothing starts after the reply.
        transaction.on_commit(lambda: time.sleep(2 * START_WITHIN_SECONDS))
    effects.EFFECTS[action.name](jobs, now)
    notes = [{"job_id": job.id, "note": f"was {states[job.id]}"} for job in jobs]
    sql.insert(sql.Rows(History, notes, {"action": action.name} | actor.signature(now)))
    wakeups.wake({job.queue for job in jobs})
