"""Checks one record, and fills in the defaults that need no lookup."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from jobs.core import cron
from jobs.core.states import SUCCEEDED
from jobs.db import sql
from jobs.db.sql import Row
from jobs.declaring.registry import registry
from jobs.engine.importing import ImportedJob, ImportedWorkItem
from jobs.engine.recurring import declaration_id
from jobs.errors import InvalidInput
from jobs.models import Dependency
from jobs.models.text import search_text
from jobs.records import parsing
from jobs.transfer import keys
from jobs_lucene.text import fold

Record = Mapping[str, Any]
# For a record that names neither a handler nor a data source.
UNKNOWN_HANDLER = "unknown"
_JOB_DEFAULTS: Row = {
    "queue": "default",
    "max_attempts": 3,
    **dict.fromkeys(("fanned_out", "single_item", "is_follower"), False),
    **dict.fromkeys(("query_start_offset", "start_time_offset"), 0),
    **dict.fromkeys(("execution_documents", "document_count", "stored_attempts"), 0),
}
_ITEM_DEFAULTS: Row = {"suspect": False, "attempts": 0, "failure_count": 0, "document_count": 0}


def record_type(record: object) -> str:
    record = keys.as_object(record)
    if given := record.get("type"):
        return keys.record_type("type", given)
    return "work_item" if "work_item_id" in record else "job"


def job(place: str, record: Record, now: datetime, unknown_keys: set[str]) -> ImportedJob:
    row = _JOB_DEFAULTS | keys.JOB.columns(record, unknown_keys)
    parsing.require_matching_type(record)
    row["priority"] = parsing.priority(record) or 0
    row.setdefault("handler", row.get("data_source", UNKNOWN_HANDLER))
    row.setdefault("created", row.get("stored_started") or row.get("finished") or row.get("updated") or now)
    row.setdefault("updated", row.get("finished") or row["created"])
    if "schedule" in row:
        row.setdefault("preferred_start_time", cron.next_tick(row["schedule"], row.get("timezone"), now))
        if declaration_id(row.get("job_name", "")).hex == row["id"]:
            row.setdefault("recurring", row["job_name"])
    row.setdefault("preferred_start_time", row["created"])
    if row.get("job_name", "").replace("-", "") == row["id"]:
        del row["job_name"]
    handler = registry.handlers.get(row["handler"])
    # With no positions at all, every positional argument would be masked.
    if "secret_args" not in record and handler:
        row["secret_args"] = sql.to_json(handler.parameters.secret_positions)
    imported = ImportedJob(place, row, search_text(row | {"query": record.get("query")}))
    # Only a search reply has this key and no arguments. A query document takes their place.
    if (
        "priority_value" in record
        and "args" not in record
        and row.keys().isdisjoint(("kwargs", "query", "recurring"))
    ):
        imported.lacks_arguments = not handler or bool(handler.parameters.accepted.signature.parameters)
    if "tags" in row:
        row["tags"] = sql.to_json(row["tags"])
    if history := row.pop("history", None):
        imported.history = [{"actor": ""} | entry for entry in reversed(history)]
    if links := row.pop("dependencies", None):
        if "schedule" in row:
            raise InvalidInput("it is periodic, so it cannot have dependencies.")
        _require_distinct("dependencies", "job_id", [link["depends_on_id"] for link in links])
        imported.dependencies = [{"outcome": Dependency.PENDING} | link for link in links]
        row.setdefault("when", SUCCEEDED)
    return imported


def work_item(place: str, record: Record, unknown_keys: set[str]) -> ImportedWorkItem:
    row = _ITEM_DEFAULTS | keys.WORK_ITEM.columns(record, unknown_keys)
    if row.get("parent_id") == row["id"]:
        raise InvalidInput("parent_work_item_id is the work item's own id.")
    if "provider_task_id" in row:
        row["provider_text"] = fold(row["provider_task_id"])
    if steps := row.pop("steps", ()):
        _require_distinct("steps", "name", [step["name"] for step in steps])
    attempts = row.pop("attempt_history", ())[::-1]
    has_window = "query_from" in record or "query_to" in record
    return ImportedWorkItem(place, row, attempts, steps, "suspect" in record, has_window)


def pause(record: Record, unknown_keys: set[str]) -> Row:
    return keys.PAUSE.columns(record, unknown_keys)


def _require_distinct(name: str, key: str, entries: Sequence[str]) -> None:
    if len(set(entries)) < len(entries):
        raise InvalidInput(f"two of its {name} have the same {key}.")
