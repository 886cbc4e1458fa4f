"""Stores drafts as jobs, each with its first work item."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, IntegrityError, transaction
from django.db.models import NOT_PROVIDED
from django.db.models.base import ModelState
from uuid_utils.compat import uuid7

from jobs.core.specs import JSON_FIELDS, JobSpec
from jobs.core.states import NOT_READY, READY, SCHEDULED, UNFINISHED
from jobs.db import sql
from jobs.db.sql import Row, Rows
from jobs.engine import wakeups
from jobs.engine.executions import await_tick
from jobs.models import Job, JobText, WorkItem
from jobs.models.text import search_text

DECLARED = {"handler", "queue", "priority", "max_attempts"}
UniqueKey = tuple[str, str]


def enqueue(drafts: Sequence[JobSpec]) -> list[Job]:
    """Store all the drafts or none. A duplicate of an unfinished job's unique_key gives that job."""
    keys = {(draft.fields["handler"], key) for draft in drafts if (key := draft.fields.get("unique_key"))}
    if not keys:
        return _store(drafts, {})
    # Each collision means that another enqueue won; its job may end again before it is read.
    for _ in range(100):
        try:
            twins = find_duplicates(keys)
            with transaction.atomic():
                return _store(drafts, twins)
        except IntegrityError as error:
            collision = error
    raise collision


def find_duplicates(keys: set[UniqueKey]) -> dict[UniqueKey, Job]:
    """The unfinished jobs that hold these pairs of handler and unique_key."""
    holders = Job.objects.filter(
        handler__in={handler for handler, _ in keys},
        unique_key__in={key for _, key in keys},
        stored_state__in=UNFINISHED,
    )
    return {(job.handler, str(job.unique_key)): job for job in holders.defer("args", "kwargs", "query")}


def _store(drafts: Sequence[JobSpec], twins: dict[UniqueKey, Job]) -> list[Job]:
    now = datetime.now(UTC)
    jobs: list[Job] = []
    tables: list[Rows] = []
    for draft in drafts:
        if key := draft.fields.get("unique_key"):
            identity = draft.fields["handler"], key
            if identity not in twins and draft.calls:
                [twins[identity]] = _prepare(JobSpec(draft.fields, draft.calls[:1]), now, tables)
            jobs += [twins[identity] for _ in draft.calls]
        else:
            jobs += _prepare(draft, now, tables)
    sql.insert(*(tables if len(drafts) == 1 else _merged(tables)))
    wakeups.wake({draft.fields["queue"] for draft in drafts})
    return jobs


def _prepare(draft: JobSpec, now: datetime, tables: list[Rows]) -> list[Job]:
    """Add the draft's rows to `tables`, and return its jobs."""
    fields = _first_state(draft.fields, now)
    # Most jobs have no more than their declaration's fields, and then nothing to encode or to search.
    is_described = not DECLARED.issuperset(draft.fields)
    stored = fields
    if is_described:
        stored = fields | {
            name: sql.to_json(fields[name]) for name in JSON_FIELDS if fields.get(name) is not None
        }
    known = _unset_fields() | fields
    weight = len(stored.get("query", ""))
    jobs, rows, roots = [], [], []
    for args, kwargs in draft.calls:
        job_id = uuid7()
        jobs.append(_instance(job_id, known))
        rows.append({"id": job_id, "args": args, "kwargs": kwargs})
        roots.append(
            {"id": uuid7(), "job_id": job_id, "weight": weight + len(args or "") + len(kwargs or "")}
        )
    tables.append(Rows(Job, rows, stored))
    if "execution" in fields:
        window = {name: fields.get(name) for name in ("query_from", "query_to")} if is_described else {}
        tables.append(Rows(WorkItem, roots, _root_fields(fields) | window))
    if is_described and (text := search_text(fields)):
        tables.append(Rows(JobText, [{"job_id": job.id} for job in jobs], {"text": text}))
    return jobs


def _first_state(described: Mapping[str, Any], now: datetime) -> Row:
    fields = dict(described)
    start = fields.pop("run_at", now)
    if "delay" in fields:
        start += timedelta(seconds=fields.pop("delay"))
    fields["created"] = fields["updated"] = now
    fields["preferred_start_time"] = start
    if not fields.pop("ready", True):
        fields["stored_state"] = NOT_READY
    elif "schedule" in fields:
        fields |= await_tick(fields["schedule"], fields.get("timezone"), max(start, now))
    else:
        fields |= {"stored_state": SCHEDULED if start > now else READY, "execution": 1, "schedule_time": now}
    return fields


def _root_fields(job: Row) -> Row:
    return {
        "stored_state": job["stored_state"],
        "queue": job["queue"],
        "handler": job["handler"],
        "rank": -job["priority"],
        "due": job["preferred_start_time"],
        "created": job["created"],
        "updated": job["created"],
    }


def _merged(tables: list[Rows]) -> list[Rows]:
    """Many small drafts as few tables, so that they need few statements."""
    alike: dict[tuple[sql.Model, frozenset[str]], list[Row]] = defaultdict(list)
    for model, rows, shared in tables:
        alike[model, frozenset(shared)] += [{**shared, **row} for row in rows]
    return [Rows(model, rows) for (model, _), rows in alike.items()]


@cache
def _unset_fields() -> Row:
    """Arguments are left out, so that they load from the database if they are asked for."""
    fields: list[Any] = [field for field in Job._meta.concrete_fields if field.name not in ("args", "kwargs")]
    return {field.name: None if field.db_default is NOT_PROVIDED else field.db_default for field in fields}


def _instance(job_id: UUID, fields: Row) -> Job:
    # Model.__init__ would take longer than storing the job does.
    job = Job.__new__(Job)
    state = ModelState()
    state.adding, state.db = False, DEFAULT_DB_ALIAS
    job.__dict__ = {**fields, "id": job_id, "_state": state}
    return job
