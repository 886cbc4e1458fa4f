"""Keeps the periodic jobs that stand for `recurring` declarations in step with the code that workers run."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from hashlib import sha256
from typing import Any, NamedTuple
from uuid import UUID, uuid5

import msgspec

from jobs.core.states import DELETED, UNFINISHED
from jobs.db import sql
from jobs.db.expressions import DatabaseNow
from jobs.db.sql import Row
from jobs.engine.executions import await_tick
from jobs.models import Job, JobText, Worker
from jobs.models.text import search_text

_IDS = UUID("6f0b1f0e-6a52-4a6b-9d0c-5b6f3f1f7c21")
# What a declaration passes on to each job that it enqueues.
TARGET_FIELDS = (
    *("handler", "queue", "priority", "max_attempts", "timeout", "backoff", "concurrency_key"),
    *("job_name", "label", "tags", "data_source", "organization_id", "pipeline_id", "step_id"),
    *("query", "query_from", "query_to", "query_start_offset", "start_time_offset", "max_documents"),
)
_DECLARED = (*TARGET_FIELDS, "declared_schedule", "declared_timezone")


class Declaration(NamedTuple):
    name: str
    schedule: str
    timezone: str
    # Those of the job that it enqueues.
    fields: Mapping[str, Any]

    def columns(self) -> Row:
        defaults = {"query_start_offset": 0, "start_time_offset": 0}
        given = {name: self.fields.get(name, defaults.get(name)) for name in TARGET_FIELDS}
        timing = {"declared_schedule": self.schedule, "declared_timezone": self.timezone}
        return given | timing | {"job_name": self.name}


def declaration_id(name: str) -> UUID:
    return uuid5(_IDS, name)


def versions(declarations: Iterable[Declaration]) -> dict[str, str]:
    """For `Worker.recurring`, so that each worker can tell what the others' code says."""
    return {declaration.name: _version(declaration.columns()) for declaration in declarations}


def is_edited(schedule: str | None, timezone: str | None, declared: tuple[str | None, str | None]) -> bool:
    return declared[0] is not None and (schedule, timezone) != declared


def declare(declarations: Sequence[Declaration], starting: bool = False) -> None:
    """Store what this worker's code declares, keeping what operators did. Call it every few seconds.

    In a rolling deploy, workers disagree. A version that is new to the live workers is stored when its first
    worker starts. Any other waits until no live worker has the stored one, so they never take turns.
    """
    if _to_store(declarations, starting):
        with sql.atomic() as now:
            sql.lock("jobs declare")
            for declaration in _to_store(declarations, starting):
                _store(declaration, now)


def _to_store(declarations: Sequence[Declaration], starting: bool) -> list[Declaration]:
    if not declarations:
        return []
    ours = versions(declarations)
    jobs = Job.objects.filter(id__in=[declaration_id(name) for name in ours]).exclude(stored_state=DELETED)
    stored = {job["recurring"]: job for job in jobs.values("recurring", "stored_state", *_DECLARED)}
    differing = {
        name: _version(job)
        for name, job in stored.items()
        if job["stored_state"] in UNFINISHED and _version(job) != ours.get(name)
    }
    live = _live_versions() if differing else set()

    def replaces(name: str) -> bool:
        return (name, differing[name]) not in live or (starting and (name, ours[name]) not in live)

    return [
        each
        for each in declarations
        if each.name not in stored or (each.name in differing and replaces(each.name))
    ]


def _live_versions() -> set[tuple[str, str]]:
    declared = Worker.objects.filter(expires__gt=DatabaseNow()).values_list("recurring", flat=True)
    # A worker of an earlier release lists only names.
    return {version for each in declared if isinstance(each, dict) for version in each.items()}


def _version(columns: Mapping[str, Any]) -> str:
    return sha256(msgspec.json.encode([columns[name] for name in _DECLARED])).hexdigest()[:16]


def _store(declaration: Declaration, now: datetime) -> None:
    job_id = declaration_id(declaration.name)
    columns = declaration.columns() | {"recurring": declaration.name, "updated": now}
    timing = {"schedule": declaration.schedule, "timezone": declaration.timezone}
    waiting = await_tick(declaration.schedule, declaration.timezone, now)
    stored = Job.objects.filter(id=job_id)
    if (job := stored.select_for_update().first()) is None:
        Job.objects.bulk_create([Job(id=job_id, created=now, **columns | timing | waiting)])
    elif job.stored_state == DELETED:  # The way to undo a cancel.
        stored.update(finished=None, **columns | timing | waiting)
    elif job.stored_state not in UNFINISHED:
        return
    elif is_edited(job.schedule, job.timezone, (job.declared_schedule, job.declared_timezone)):
        stored.update(**columns)
    else:
        retimed = job.next_tick and (job.schedule, job.timezone) != (
            declaration.schedule,
            declaration.timezone,
        )
        stored.update(**columns | timing | (waiting if retimed else {}))
    JobText.objects.filter(job_id=job_id).delete()
    JobText.objects.bulk_create([JobText(job_id=job_id, text=search_text(columns) or "")])
