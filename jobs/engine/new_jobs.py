"""The rows of new jobs: each job, its first work item, and its searchable text."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import cache
from typing import Any
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS
from django.db.models import NOT_PROVIDED
from django.db.models.base import ModelState
from uuid_utils.compat import uuid7

from jobs.core.specs import JSON_FIELDS, JobSpec
from jobs.core.states import NOT_READY, READY, SCHEDULED, SUCCEEDED
from jobs.db import sql
from jobs.db.sql import Row, Rows
from jobs.engine import items, keys, wakeups
from jobs.engine.executions import await_tick
from jobs.errors import InvalidInput
from jobs.models import Job, JobText, WorkItem
from jobs.models.text import SEARCHED_FIELDS, search_text


class NewJobs:
    def __init__(self, now: datetime) -> None:
        self.now = now
        self._tables: list[Rows] = []
        self._keys: dict[keys.Key, datetime] = {}
        self._queues: set[str] = set()
        self._specs = 0

    def add(self, spec: JobSpec) -> list[Job]:
        fields = _first_state(spec.fields, self.now)
        stored = fields | {name: sql.to_json(fields[name]) for name in JSON_FIELDS.intersection(fields)}
        known = _unset_fields() | fields
        ids = spec.ids or [uuid7() for _ in spec.calls]
        rows = [
            {"id": id, "args": args, "kwargs": kwargs}
            for id, (args, kwargs) in zip(ids, spec.calls, strict=True)
        ]
        self._tables.append(Rows(Job, rows, stored))
        if "single_item" in fields:
            self._add_items(fields, rows, len(stored.get("query", "")))
        if not SEARCHED_FIELDS.isdisjoint(fields) and (text := search_text(fields)):
            self._tables.append(Rows(JobText, [{"job_id": id} for id in ids], {"text": text}))
        self._queues.add(fields["queue"])
        self._specs += 1
        return [_instance(id, known) for id in ids]

    def _add_items(self, job: Row, rows: list[Row], query_size: int) -> None:
        own = [
            {
                "id": row["id"],
                "job_id": row["id"],
                "weight": query_size + len(row["args"] or "") + len(row["kwargs"] or ""),
            }
            for row in rows
        ]
        shared = items.columns(job, job["stored_state"], job["preferred_start_time"], self.now)
        shared["full_row"] = False
        if "query_from" in job or "query_to" in job:
            shared |= {"query_from": job.get("query_from"), "query_to": job.get("query_to")}
        self._tables.append(Rows(WorkItem, own, shared))
        if rows and "concurrency_key" in shared:
            self._keys[job["handler"], job["concurrency_key"]] = self.now

    def store(self) -> None:
        tables = self._tables if self._specs == 1 else _merged(self._tables)
        sql.insert(*tables, *([keys.checks(self._keys)] if self._keys else ()))
        wakeups.wake(self._queues)


def start_time(described: Mapping[str, Any], now: datetime) -> datetime:
    start: datetime = described.get("run_at") or now
    wait = described.get("delay") or described.get("debounce")
    return start + timedelta(seconds=wait) if wait else start


def _first_state(described: Mapping[str, Any], now: datetime) -> Row:
    fields = {
        name: value for name, value in described.items() if name in _unset_fields() and value is not None
    }
    start = fields["preferred_start_time"] = start_time(described, now)
    fields["created"] = fields["updated"] = now
    is_held = described.get("ready") is False
    if described.get("after"):
        if is_held or "schedule" in fields:
            raise InvalidInput("A job that waits for others cannot also be held, or have a schedule.")
        fields |= {"stored_state": NOT_READY, "when": fields.get("when", SUCCEEDED)}
        return fields
    fields.pop("when", None)
    if is_held or fields.get("is_follower"):
        fields["stored_state"] = NOT_READY
    elif "schedule" in fields:
        fields |= await_tick(fields["schedule"], fields.get("timezone"), max(start, now))
    else:
        fields["stored_state"] = SCHEDULED if start > now else READY
        fields |= {"execution": 1, "schedule_time": now, "single_item": True}
    return fields


def _merged(tables: list[Rows]) -> list[Rows]:
    """Many small specs as few tables, so that they need few statements."""
    alike: dict[tuple[sql.Model, frozenset[str]], list[Row]] = defaultdict(list)
    keyed: list[Row] = []
    for model, rows, shared in tables:
        target = keyed if model is Job and "unique_key" in shared else alike[model, frozenset(shared)]
        target += [{**shared, **row} for row in rows]
    # Every enqueue takes its unique keys in one order, so that two lists of the same keys cannot deadlock.
    keyed.sort(key=lambda row: (row["handler"], row["unique_key"]))
    unset = {name: _unset_fields().get(name) for name in sorted(set().union(*keyed))}
    return [
        Rows(Job, [unset | row for row in keyed]),
        *(Rows(model, rows) for (model, _), rows in alike.items()),
    ]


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
    job.__dict__ = {**fields, "id": job_id, "_state": state, "reads_state_afresh": True}
    return job
