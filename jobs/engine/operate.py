"""Applies an action to one job, to a list, or to all that match a query."""

import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple
from uuid import UUID

from django.db import DatabaseError, IntegrityError, transaction

from jobs.core import values
from jobs.core.states import DISABLED, ENDED, RUNNING
from jobs.core.work import START_WITHIN_SECONDS
from jobs.db import sql
from jobs.db.errors import is_contention, is_sqlite_busy
from jobs.engine import closing, dependencies, effects, items, wakeups
from jobs.engine.actions import ACTIONS, Action
from jobs.engine.locks import LockedJob, current_states, lock_jobs
from jobs.engine.unique import UniqueKey, find_duplicates
from jobs.errors import InvalidInput, NotFound, Refused
from jobs.models import History

JOBS_PER_TRANSACTION = 1_000
STOPPED_WITHIN = timedelta(seconds=2)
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
    action: str | Action, matches: Iterable[Sequence[UUID]], actor: Actor, dry_run: bool = False
) -> Iterator[Report]:
    """Act on ids that come in chunks, in short transactions. Yields the totals so far, at least once."""
    action = _named(action)
    report = Report()
    rehearsal: Rehearsal | None = {} if dry_run else None
    # All the ids are found first, so that the action does not change what the search sees.
    with tempfile.TemporaryFile() as snapshot:
        for chunk in matches:
            snapshot.write(b"".join(job_id.bytes for job_id in chunk))
            report.total += len(chunk)
        snapshot.seek(0)
        yield report
        while packed := snapshot.read(16 * JOBS_PER_TRANSACTION):
            ids = [UUID(bytes=packed[start : start + 16]) for start in range(0, len(packed), 16)]
            refused = len(_apply(action, ids, actor, {}, rehearsal))
            report = Report(report.total, report.done + len(ids) - refused, report.not_eligible + refused)
            yield report
            if rehearsal is None:
                sql.let_others_write()


def _named(action: str | Action) -> Action:
    if isinstance(action, Action):
        return action
    if (known := ACTIONS.get(action.replace("-", "_"))) is None:
        raise InvalidInput(f"{values.shown(action)} is not an action. Use one of: {', '.join(ACTIONS)}.")
    return known


def _apply(
    action: Action, ids: Sequence[UUID], actor: Actor, shown: Mapping[UUID, str], rehearsal: Rehearsal | None
) -> dict[UUID, str]:
    """Returns the reason for each job that was refused."""
    # A collision means that a duplicate was enqueued after the check, which the next round will see.
    for tries_left in reversed(range(10)):
        try:
            with sql.atomic() as now:
                jobs = lock_jobs(ids)
                # Locking very many items would put off a stop; `closing` deals with claims that slip in.
                hold = [job for job in jobs.values() if not (action.stops and closing.may_have_many(job))]
                states = current_states(jobs.values(), hold)
                reasons = _refusals(action, jobs, states, shown, {} if rehearsal is None else rehearsal)
                reasons |= {id: MISSING for id in ids if id not in jobs}
                eligible = [job for job in jobs.values() if job.id not in reasons and rehearsal is None]
                if eligible:
                    perform(action, eligible, states, actor, now)
            break
        except DatabaseError as error:
            is_deadlock = is_contention(error) and not is_sqlite_busy(error)
            if not (tries_left and (is_deadlock or isinstance(error, IntegrityError))):
                raise
    if action.name in ("fail", "discard", "cancel"):
        closing.close_leftovers([job.id for job in eligible if job.fanned_out])
    ours = (job for job in eligible if not job.rq_job_id)
    # A disabled job's last execution may still be running.
    if action.stops and any(states[job.id] in (RUNNING, DISABLED) or job.fanned_out for job in ours):
        # A worker has this long to finish a claim and as long again to start it, or else it looks again.
        # So nothing starts after the reply.
        transaction.on_commit(lambda: time.sleep(2 * START_WITHIN_SECONDS))
    return reasons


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
        elif job.is_follower and action.name == "promote":
            reasons[job.id] = "it follows the job that has its unique_key, which must end first"
        elif job.unique_key and action.revives and state in ENDED:
            keyed.append(((job.handler, job.unique_key), job.id))
    if keyed:
        holders |= {key: holder.id for key, holder in find_duplicates({key for key, _ in keyed}).items()}
    for key, job_id in keyed:
        if (holder := holders.setdefault(key, job_id)) != job_id:
            reasons[job_id] = f"job {holder} has the same unique_key and has not ended"
    if in_rq := [job for job in jobs.values() if job.rq_job_id and job.id not in reasons]:
        reasons |= rq_actions().refusals(action, in_rq, states)
    return reasons


def perform(
    action: str | Action, jobs: Sequence[LockedJob], states: Mapping[UUID, str], actor: Actor, now: datetime
) -> None:
    """Apply an action to locked jobs that allow it, and record who did."""
    action = _named(action)
    ours = [job for job in jobs if not job.rq_job_id]
    if action.stops and (running := [job.id for job in ours if states[job.id] in (RUNNING, DISABLED)]):
        effects.keep_live_fields(running)
        dependencies.delay_followers(running, now + STOPPED_WITHIN)
    items.expand([job.id for job in ours if job.single_item])
    if in_rq := [job for job in jobs if job.rq_job_id]:
        rq_actions().perform(action, in_rq, now)
    if affected := jobs if action.name == "delete" else ours:
        effects.EFFECTS[action.name](affected, now)
    notes = [{"job_id": job.id, "note": f"was {states[job.id]}"} for job in jobs]
    sql.insert(sql.Rows(History, notes, {"action": action.name} | actor.signature(now)))
    wakeups.wake({job.queue for job in jobs})


def rq_actions() -> ModuleType:
    """Imported when first needed, because it loads RQ and Redis."""
    return import_module("jobs.engine.rq.actions")
