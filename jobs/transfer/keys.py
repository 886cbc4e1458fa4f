"""The keys that each kind of record may have, with the column and the check of each."""

import re
from collections.abc import Mapping
from typing import Any
from uuid import UUID

from jobs.core import cron, states, values
from jobs.core.work import MAX_ERROR
from jobs.db import sql
from jobs.db.sql import Row
from jobs.errors import InvalidInput
from jobs.models import Dependency
from jobs.records.parsing import Check, moment, one_of, whole_number

_PLAIN_ID = re.compile("[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_DECIMAL = re.compile(r"\s*[0-9]+(\.[0-9]+)?\s*")
# Empty text means unset, except in these.
_ANY_JSON = ("query", "result")
MOST_UNKNOWN_KEYS = 20


class Keys:
    """`checks` is by the keys that share one, with spaces between. A key with no check is left out.

    `renamed` has the keys whose columns have other names.
    """

    def __init__(
        self, required: str, checks: Mapping[str, Check | None], **renamed: tuple[str, Check]
    ) -> None:
        self._required = required.split()
        named = {name: check and (name, check) for names, check in checks.items() for name in names.split()}
        self._columns = named | renamed

    def columns(self, record: object, unknown_keys: set[str]) -> Row:
        record = as_object(record)
        for name in self._required:
            if record.get(name) in (None, ""):
                raise InvalidInput(f"{name} is missing.")
        row, columns = {}, self._columns
        for name, value in record.items():
            if value is None or (value == "" and name not in _ANY_JSON):
                continue
            if column := columns.get(name):
                if (checked := column[1](name, value)) is not None:
                    row[column[0]] = checked
            elif name not in columns and len(unknown_keys) < MOST_UNKNOWN_KEYS:
                unknown_keys.add(name)
        return row

    def list_of(self, name: str, value: object) -> list[Row]:
        if not isinstance(value, list):
            raise InvalidInput(f"{name} must be a list, not {values.shown(value)}.")
        try:
            return [self.columns(entry, set()) for entry in value]
        except InvalidInput as error:
            raise InvalidInput(f"in {name}, {error}") from None


def as_object(record: object) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise InvalidInput(f"a record must be a JSON object, not {values.shown(record)}.")
    return record


def _id(name: str, value: Any) -> str:
    if type(value) is str and _PLAIN_ID.fullmatch(value):  # Several times quicker, and there are millions.
        return value.replace("-", "")
    try:
        return UUID(value.strip()).hex
    except (AttributeError, ValueError):
        raise InvalidInput(f"{name} must be a UUID, not {values.shown(value)}.") from None


def _name(name: str, value: object) -> str:
    return values.text(name, str(value) if type(value) is int else value)


def _long_text(limit: int) -> Check:
    def check(name: str, value: object) -> str:
        return values.storable(value if isinstance(value, str) else values.text(name, value), limit)

    return check


def _json(kind: type, words: str) -> Check:
    def check(name: str, value: object) -> str | None:
        if not isinstance(value, kind):
            raise InvalidInput(f"{name} must be {words}, not {values.shown(value)}.")
        return values.json_text(name, value) if value else None

    return check


def _positions(name: str, value: object) -> str:
    if not isinstance(value, list):
        raise InvalidInput(f"{name} must be a list of positions, not {values.shown(value)}.")
    return values.json_text(name, [_position(name, each) for each in value]) if value else "[]"


def _unquoted(value: object) -> object:
    return float(value) if isinstance(value, str) and _DECIMAL.fullmatch(value) else value


def _timeout(name: str, value: object) -> float:
    return values.timeout(name, _unquoted(value))


def _backoff(name: str, value: object) -> str:
    waits = list(map(_unquoted, value)) if isinstance(value, list) else _unquoted(value)
    return sql.to_json(values.backoff(name, waits))


# The counters are 32-bit columns, and must have room to grow.
_counter = whole_number(0, 10**9)
_position = whole_number(-(10**6), 10**6)
# An error that a worker cut is longer than the limit by the words that say so, and masking lengthens it.
_error, _masked_error = _long_text(MAX_ERROR + 100), _long_text(values.MAX_JSON_BYTES)
_WORDS = {"canceled": states.CANCELLED, "active": states.RUNNING, "delayed": states.SCHEDULED}
_WORDS |= {"waiting": states.READY, "pending": states.READY}
_ERROR = {"error": _error, "masked_error": _masked_error}
_PAYLOAD = {"args": _json(list, "a list"), "kwargs": _json(dict, "an object"), "result": values.json_text}

record_type = one_of(["job", "work_item", "pause"])
PAUSE = Keys(
    "queue", {"at": moment, "actor interface": _name, "type": None}, queue=("name", values.queue_name)
)
HISTORY = Keys("at action interface", {"at": moment, "action interface": _name, "actor note": _error})
DEPENDENCY = Keys(
    "job_id", {"outcome": one_of([Dependency.PENDING, *states.ENDED])}, job_id=("depends_on_id", _id)
)
STEP = Keys("name started finished", {"name": _name, "started finished": moment, "result": values.json_text})
ATTEMPT = Keys(
    "number outcome started",
    {
        "number": _counter,
        "outcome worker": _name,
        "started finished": moment,
        "traceback logs": _long_text(values.MAX_JSON_BYTES),
        **_ERROR,
    },
    action_id=("id", _id),
)
JOB = Keys(
    "job_id state",
    {
        "job_name label data_source organization_id pipeline_id step_id handler recurring worker": _name,
        "unique_key concurrency_key rq_job_id": _name,
        "workflow_id spawned_by": _id,
        "created updated finished preferred_start_time schedule_time query_from query_to": moment,
        "covered_until": moment,
        "document_count execution_documents max_documents": whole_number(),
        "query_start_offset start_time_offset": whole_number(-values.MAX_NUMBER),
        "execution": _counter,
        "max_attempts": whole_number(1, values.MAX_ATTEMPTS),
        "timeout": _timeout,
        "backoff": _backoff,
        "fanned_out single_item is_follower": values.boolean,
        "queue": values.queue_name,
        "schedule declared_schedule": cron.stored_schedule,
        "timezone declared_timezone": cron.timezone,
        "when": one_of([states.SUCCEEDED, states.FAILED, "ended"]),
        "tags": values.tags,
        "query": values.json_text,
        "secret_args": _positions,
        "metadata": _json(dict, "an object"),
        "history": HISTORY.list_of,
        "dependencies": DEPENDENCY.list_of,
        # These are read together, are its work items', or are not stored.
        "type job_type priority priority_value": None,
        "attempt_history steps progress_done progress_total progress_message waiting duplicate": None,
        **_ERROR,
        **_PAYLOAD,
    },
    job_id=("id", _id),
    state=("stored_state", one_of(states.JOB_STATES, completed=states.SUCCEEDED, **_WORDS)),
    attempts=("stored_attempts", _counter),
    started=("stored_started", moment),
)
WORK_ITEM = Keys(
    "work_item_id job_id state",
    {
        "job_id action_id": _id,
        "provider_task_id worker": _name,
        "created updated finished actioned query_from query_to": moment,
        "document_count progress_done progress_total": whole_number(),
        "progress_message": _masked_error,
        "execution attempts failure_count": _counter,
        "suspect": values.boolean,
        "attempt_history": ATTEMPT.list_of,
        "steps": STEP.list_of,
        # These are its job's.
        "type organization_id pipeline_id step_id data_source max_documents query label": None,
        **_ERROR,
        **_PAYLOAD,
    },
    work_item_id=("id", _id),
    parent_work_item_id=("parent_id", _id),
    state=("stored_state", one_of(states.WORK_ITEM_STATES, succeeded=states.COMPLETED, **_WORDS)),
    preferred_start_time=("due", moment),
)
