"""What an enqueue does when its unique_key is taken: give the duplicate, debounce it, or follow it."""

import copy
from collections.abc import Collection, Sequence
from datetime import datetime
from uuid import UUID

from django.db.models import QuerySet

from jobs.core.specs import JobSpec
from jobs.core.states import NOT_READY, READY, RUNNING, SCHEDULED, UNFINISHED, WAITING
from jobs.db import sql
from jobs.db.sql import Row, Rows
from jobs.engine import items, keys, wakeups
from jobs.engine.job_errors import NO_ERROR
from jobs.engine.locks import LockedJob, current_states, lock_jobs
from jobs.engine.new_jobs import NewJobs, start_time
from jobs.errors import InvalidInput
from jobs.models import Dependency, Job, Step, WorkItem

# A handler and a unique_key.
UniqueKey = tuple[str, str]
_OF_EARLIER_ATTEMPTS = (
    *("error", "masked_error", "provider_task_id", "provider_text"),
    *("progress_done", "progress_total", "progress_message"),
)


def find_duplicates(wanted: Collection[UniqueKey]) -> dict[UniqueKey, Job]:
    """The unfinished job that has each of these keys; where it has a follower, the follower."""
    if not wanted:
        return {}
    statement = f"""
        SELECT id FROM jobs_job WHERE handler = {{handler}} AND unique_key = {{key}}
            AND unique_key IS NOT NULL AND stored_state IN {UNFINISHED}
    """
    inputs = [{"handler": handler, "key": key} for handler, key in wanted]
    ids = [
        id
        for (id,) in sql.select_for_each(tuple[UUID], statement, {"handler": "text", "key": "text"}, inputs)
    ]
    if not ids:
        return {}
    found = (
        Job.objects.filter(id__in=sql.among(ids))
        .defer("args", "kwargs", "query", "result", "metadata")
        .order_by("is_follower")
    )
    return {(job.handler, str(job.unique_key)): job for job in found if job.stored_state in UNFINISHED}


class KeyedJobs:
    """The specs with a unique_key in one enqueue."""

    def __init__(self, specs: Sequence[JobSpec], new: NewJobs, has_collided: bool) -> None:
        self._new = new
        # Of several calls with one key the first counts, unless a later one debounces it.
        self._winners: dict[UniqueKey, tuple[JobSpec, int]] = {}
        for spec in specs:
            if spec.calls and ("debounce" in spec.fields or _key(spec) not in self._winners):
                self._winners[_key(spec)] = spec, len(spec.calls) - 1 if "debounce" in spec.fields else 0
        self._holders = find_duplicates(self._winners)
        self._unseen: set[UniqueKey] = set()
        if (self._holders or has_collided) and sql.sees_old_snapshot():
            self._look_past_snapshot(has_collided)
        self._locked: dict[UUID, LockedJob] = {}
        self._states: dict[UUID, str] = {}
        self._lock_those_to_change()
        self._jobs: dict[UniqueKey, Job] = {}
        self._replaced: list[tuple[LockedJob, JobSpec]] = []
        self._links: list[Row] = []

    def _look_past_snapshot(self, has_collided: bool) -> None:
        """Under REPEATABLE READ, a holder may have ended or appeared since the transaction began."""
        with sql.outside_transaction():
            seen = Job.objects.filter(id__in=sql.among([job.id for job in self._holders.values()]))
            ended = set(seen.exclude(stored_state__in=UNFINISHED).values_list("id", flat=True))
            latest = find_duplicates(self._winners) if has_collided else {}
        self._holders = {key: job for key, job in self._holders.items() if job.id not in ended}
        self._unseen = latest.keys() - self._holders.keys()
        self._holders = latest | self._holders

    def _lock_those_to_change(self) -> None:
        """A holder that gets a follower stays locked until the commit, so that it cannot end unnoticed."""
        while wanted := {
            key: job
            for key, job in self._holders.items()
            if key not in self._unseen and job.id not in self._locked and self._wants_a_run(key, job)
        }:
            locked = lock_jobs([job.id for job in wanted.values()])
            self._locked |= locked
            self._states |= current_states(locked.values(), locked.values())
            # While this waited for the locks, a holder may have ended or gained a follower.
            self._holders = {key: job for key, job in self._holders.items() if key not in wanted}
            self._holders |= find_duplicates(wanted)

    def _wants_a_run(self, key: UniqueKey, holder: Job) -> bool:
        """Whether the holder is not enough as it is, because it may already have read what has changed."""
        fields = self._winners[key][0].fields
        return not holder.schedule and ("debounce" in fields or fields.get("enqueued_by") == holder.id)

    def jobs_for(self, spec: JobSpec) -> list[Job]:
        if not spec.calls:
            return []
        key = _key(spec)
        winner, place = self._winners[key]
        if key not in self._jobs:
            ids = winner.ids and winner.ids[place : place + 1]
            self._jobs[key] = self._job_for(key, JobSpec(winner.fields, [winner.calls[place]], ids))
        duplicate = copy.copy(self._jobs[key])
        duplicate.is_duplicate = True
        return [
            self._jobs[key] if spec is winner and number == place else duplicate
            for number in range(len(spec.calls))
        ]

    def _job_for(self, key: UniqueKey, spec: JobSpec) -> Job:
        if (holder := self._holders.get(key)) is None:
            return self._new.add(spec)[0]
        if self._wants_a_run(key, holder):
            if (
                key in self._unseen
            ):  # This transaction cannot change it, and the new arguments must still run.
                return self._new.add(JobSpec({**spec.fields, "unique_key": None}, spec.calls, spec.ids))[0]
            locked = self._locked[holder.id]
            if "debounce" not in spec.fields or not self._is_idle(locked):
                return self._follow(holder, spec)
            self._replaced.append((locked, spec))
            holder.preferred_start_time = start_time(spec.fields, self._new.now)
        holder.is_duplicate = True
        holder.reads_state_afresh = key not in self._unseen
        return holder

    def _is_idle(self, job: LockedJob) -> bool:
        """One whose lease has expired counts as running: its worker may yet store its outcome."""
        is_waiting = self._states[job.id] in WAITING and not job.fanned_out
        return is_waiting and not _items_of(job).filter(stored_state=RUNNING).exists()

    def _follow(self, holder: Job, spec: JobSpec) -> Job:
        if spec.fields.get("ready") is False or spec.fields.get("schedule"):
            raise InvalidInput(
                "A job that follows the one with its unique_key cannot be held, or have a schedule."
            )
        [job] = self._new.add(JobSpec({**spec.fields, "is_follower": True}, spec.calls, spec.ids))
        self._links.append({"job_id": job.id, "depends_on_id": holder.id})
        return job

    def store(self) -> None:
        """Call after the new jobs are stored."""
        sql.insert(
            Rows(Dependency, self._links, {"position": Dependency.FOLLOWS, "outcome": Dependency.PENDING})
        )
        for job, spec in self._replaced:
            self._replace(job, spec, self._new.now)

    def _replace(self, job: LockedJob, spec: JobSpec, now: datetime) -> None:
        [(args, kwargs)] = spec.calls
        start = start_time(spec.fields, now)
        state = job.state if job.state == NOT_READY else SCHEDULED if start > now else READY
        row: Row = {"id": job.id, "args": args, "kwargs": kwargs, "stored_state": state, "updated": now}
        for name in ("metadata", "secret_args"):
            row[name] = None if spec.fields.get(name) is None else sql.to_json(spec.fields[name])
        item: Row = {"stored_state": state, "due": start, "updated": now}
        own = _items_of(job)
        if job.started:  # Its attempts and all that they kept were for the old arguments.
            row |= NO_ERROR | {"stored_attempts": 0}
            item |= dict.fromkeys(_OF_EARLIER_ATTEMPTS) | {"attempts": 0}
            Step.objects.filter(job_id=job.id, work_item_id__in=own.values("id")).delete()
        sql.update(Job, [row | {"preferred_start_time": start}])
        own.update(weight=len(args or "") + len(kwargs or ""), **item)
        items.rejoin([job], own)
        keys.review(items.keys_of([job]), now, {})
        wakeups.wake([job.queue])


def _items_of(job: LockedJob) -> QuerySet[WorkItem]:
    return WorkItem.stored.filter(id=job.id) if job.single_item else items.of_jobs([job.id], *UNFINISHED)


def _key(spec: JobSpec) -> UniqueKey:
    return spec.fields["handler"], spec.fields["unique_key"]
