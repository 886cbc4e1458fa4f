"""Checks one record, and turns it into the columns that it settles by itself."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any
from uuid import UUID

from uuid_utils.compat import uuid7

from jobs.core import cron, states, values
from jobs.core.work import MAX_ERROR
from jobs.db import sql
from jobs.db.sql import Row
from jobs.engine.job_errors import error_columns
from jobs.engine.recurring import declaration_id
from jobs.errors import InvalidInput
from jobs.models.text import search_text
from jobs.records import written
from jobs.records.written import Check, moment, one_of, whole_number
from jobs_lucene.text import fold

# A record that names neither a handler nor a data source.
UNKNOWN_HANDLER = "unknown"
_PLAIN_ID = re.compile("[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# The key in a record, and its column and check. Keys with no check are derived, or are read together.
Keys = Mapping[str, tuple[str, Check] | None]


def _keys(checks: Mapping[str, Check | None], **renamed: tuple[str, Check]) -> Keys:
    return {
        name: check and (name, check) for names, check in checks.items() for name in names.split()
    } | renamed


def _id(name: str, value: Any) -> str:
    if type(value) is str and _PLAIN_ID.fullmatch(value):  # Several times quicker, and there are millions.
        return value.replace("-", "")
    try:
        return UUID(value.strip()).hex
    except (AttributeError, ValueError):
        raise InvalidInput(f"{name} must be a UUID, not {values.shown(value)}.") from None


def _name(name: str, value: Any) -> str:
    return values.text(name, str(value) if type(value) is int else value)


def _long_text(limit: int) -> Check:
    def check(name: str, value: Any) -> str:
        return values.storable(value if isinstance(value, str) else values.text(name, value), limit)

    return check


def _json(kind: type, words: str) -> Check:
    def check(name: str, value: Any) -> str | None:
        if not isinstance(value, kind):
            raise InvalidInput(f"{name} must be {words}, not {values.shown(value)}.")
        return values.json_text(name, value) if value else None

    return check


def _list_of(keys: Keys, *required: str) -> Check:
    def check(name: str, value: Any) -> list[Row]:
        if not isinstance(value, list):
            raise InvalidInput(f"{name} must be a list, not {values.shown(value)}.")
        try:
            return [_columns(entry, keys, required, set()) for entry in reversed(value)]
        except InvalidInput as error:
            raise InvalidInput(f"in {name}, {error}") from None

    return check


# The counters are 32-bit columns, and must have room to grow.
_counter = whole_number(0, 10**9)
# An error that a worker cut is longer than the limit by the words that say so.
_error = _long_text(MAX_ERROR + 100)
_WORDS = {"canceled": states.CANCELLED, "active": states.RUNNING, "delayed": states.SCHEDULED}
_WORDS |= {"waiting": states.READY, "pending": states.READY}
_job_state = one_of(states.JOB_STATES, completed=states.SUCCEEDED, **_WORDS)
_item_state = one_of(states.WORK_ITEM_STATES, succeeded=states.COMPLETED, **_WORDS)
_record_type = one_of(["job", "work_item"])
_PAYLOAD = {"args": _json(list, "a list"), "kwargs": _json(dict, "an object"), "result": values.json_text}
# Empty text means unset, except in these.
_ANY_JSON = ("query", "result")

HISTORY = _keys({"at": moment, "action interface": _name, "actor note": _error, "job_id": None})
ATTEMPT = _keys(
    {
        "number": _counter,
        "outcome worker": _name,
        "started finished": moment,
        "error": _error,
        "traceback logs": _long_text(values.MAX_JSON_BYTES),
        "work_item_id": None,
    },
    action_id=("id", _id),
)
JOB = _keys(
    {
        "job_name label data_source organization_id pipeline_id step_id handler unique_key recurring": _name,
        "created updated finished preferred_start_time schedule_time query_from query_to": moment,
        "covered_until": moment,
        "document_count execution_documents max_documents": whole_number(),
        "query_start_offset start_time_offset": whole_number(-values.MAX_NUMBER),
        "execution": _counter,
        "max_attempts": whole_number(1, values.MAX_ATTEMPTS),
        "fanned_out": values.boolean,
        "queue": values.queue_name,
        "schedule": cron.schedule,
        "timezone": cron.timezone,
        "tags": values.tags,
        "query": values.json_text,
        "error": _error,
        "history": _list_of(HISTORY, "at", "action", "interface"),
        "type job_type priority priority_value attempt_history": None,
        **_PAYLOAD,
    },
    job_id=("id", _id),
    state=("stored_state", _job_state),
    attempts=("stored_attempts", _counter),
    started=("stored_started", moment),
)
WORK_ITEM = _keys(
    {
        "job_id action_id": _id,
        "provider_task_id worker": _name,
        "created updated finished actioned query_from query_to": moment,
        "document_count progress_done progress_total": whole_number(),
        "execution attempts failure_count": _counter,
        "suspect": values.boolean,
        "error": _error,
        "attempt_history": _list_of(ATTEMPT, "number", "outcome", "started"),
        # These are its job's.
        "type organization_id pipeline_id step_id data_source max_documents query label": None,
        **_PAYLOAD,
    },
    work_item_id=("id", _id),
    parent_work_item_id=("parent_id", _id),
    state=("stored_state", _item_state),
    preferred_start_time=("due", moment),
)
_JOB_DEFAULTS: Row = {"queue": "default", "max_attempts": 3, "fanned_out": False} | dict.fromkeys(
    ("query_start_offset", "start_time_offset", "execution_documents", "document_count", "stored_attempts"), 0
)
_ITEM_DEFAULTS: Row = {"suspect": False, "attempts": 0, "failure_count": 0, "document_count": 0}


def is_work_item(record: Any) -> bool:
    _require_object(record)
    if kind := record.get("type"):
        return _record_type("type", kind) == "work_item"
    return "work_item_id" in record


def job_row(record: Mapping[str, Any], now: datetime, ignored: set[str]) -> Row:
    """Beside its columns, the row has `text` for search, and may have `history`."""
    row = _JOB_DEFAULTS | _columns(record, JOB, ("job_id", "state"), ignored)
    written.require_matching_type(record)
    row["priority"] = written.priority(record) or 0
    row.setdefault("handler", row.get("data_source", UNKNOWN_HANDLER))
    row.setdefault("created", row.get("stored_started") or row.get("finished") or row.get("updated") or now)
    row.setdefault("updated", row.get("finished") or row["created"])
    if "schedule" in row:
        row.setdefault("preferred_start_time", cron.next_tick(row["schedule"], row.get("timezone"), now))
        if declaration_id(row.get("job_name", "")).hex == row["id"]:
            row.setdefault("recurring", row["job_name"])
    row.setdefault("preferred_start_time", row["created"])
    not_begun = "schedule_time" not in row and ("schedule" in row or row["stored_state"] == states.NOT_READY)
    row.setdefault("execution", 0 if not_begun else 1)
    if row.get("job_name", "").replace("-", "") == row["id"]:
        del row["job_name"]
    if "error" in row:
        row |= error_columns(row["error"], None)
    for entry in row.get("history", ()):
        entry |= {"job_id": row["id"], "actor": entry.get("actor", "")}
    row["text"] = search_text(row | {"query": record.get("query")})
    if "tags" in row:
        row["tags"] = sql.to_json(row["tags"])
    return row


def work_item_row(record: Mapping[str, Any], ignored: set[str]) -> Row:
    """Beside its columns, the row has `exported` and `has_window`, and may have `attempt_history`."""
    row = _ITEM_DEFAULTS | _columns(record, WORK_ITEM, ("work_item_id", "job_id", "state"), ignored)
    row["exported"] = "suspect" in record
    row["has_window"] = "query_from" in record or "query_to" in record
    if row.get("parent_id") == row["id"]:
        raise InvalidInput("parent_work_item_id is the work item's own id.")
    if "provider_task_id" in row:
        row["provider_text"] = fold(row["provider_task_id"])
    for attempt in row.get("attempt_history", ()):
        attempt |= {
            "id": attempt.get("id") or uuid7().hex,
            "job_id": row["job_id"],
            "work_item_id": row["id"],
        }
    return row


def _columns(record: Any, keys: Keys, required: tuple[str, ...], ignored: set[str]) -> Row:
    _require_object(record)
    for name in required:
        if record.get(name) in (None, ""):
            raise InvalidInput(f"{name} is missing.")
    row = {}
    for name, value in record.items():
        if value is None or (value == "" and name not in _ANY_JSON):
            continue
        if key := keys.get(name):
            if (checked := key[1](name, value)) is not None:
                row[key[0]] = checked
        elif name not in keys and len(ignored) < 20:
            ignored.add(name)
    return row


def _require_object(record: Any) -> None:
    if not isinstance(record, dict):
        raise InvalidInput(f"a record must be a JSON object, not {values.shown(record)}.")
