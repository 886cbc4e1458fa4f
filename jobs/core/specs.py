"""A job as its caller describes it: checked, and not yet stored."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple, TypedDict
from uuid import UUID

import msgspec

from jobs.core import cron, values
from jobs.errors import InvalidInput

# Positional and keyword arguments as JSON text; each is None when empty.
Call = tuple[str | None, str | None]
# The fields of a spec that are stored as JSON text.
JSON_FIELDS = frozenset(("query", "tags", "metadata", "backoff", "secret_args"))


class Options(TypedDict, total=False):
    """What `using` takes. None means the same as leaving an option out."""

    delay: float | timedelta | None
    run_at: datetime | None
    ready: bool | None
    priority: int | str | None
    queue: str | None
    unique_key: str | None
    schedule: str | None
    timezone: str | None
    job_name: str | None
    label: str | None
    tags: list[str] | tuple[str, ...] | None
    data_source: str | None
    organization_id: str | None
    pipeline_id: str | None
    step_id: str | None
    query: Any
    query_from: datetime | None
    query_to: datetime | None
    query_start_offset: int | None
    start_time_offset: int | None
    max_documents: int | None


CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "delay": values.seconds,
    "run_at": values.moment,
    "ready": values.boolean,
    "priority": values.priority,
    "queue": values.queue_name,
    "unique_key": values.optional_text,
    "schedule": cron.schedule,
    "timezone": cron.timezone,
    "job_name": values.optional_text,
    "label": values.optional_text,
    "tags": values.tags,
    "data_source": values.optional_text,
    "organization_id": values.optional_text,
    "pipeline_id": values.optional_text,
    "step_id": values.optional_text,
    "query": values.json_copy,
    "query_from": values.moment,
    "query_to": values.moment,
    "query_start_offset": values.signed_integer,
    "start_time_offset": values.signed_integer,
    "max_documents": values.integer,
}
# The options that decide when, or whether, a job runs. For a recurring declaration its schedule does.
TIMING = ("delay", "run_at", "ready", "schedule", "timezone", "unique_key")


@dataclass(slots=True)
class JobSpec:
    """Jobs that differ only in their arguments.

    `fields` holds Job fields, and also `delay`, `run_at`, `ready`, `debounce`, `after` and
    `enqueued_by`, the id of the job whose handler made the spec.
    """

    fields: Mapping[str, Any]
    calls: list[Call]
    # One for each call, if the caller has chosen them.
    ids: list[UUID] | None = None

    def encode(self) -> bytes:
        """For the way from a handler's process to its worker."""
        return msgspec.msgpack.encode((_as_plain(self.fields), self.calls, self.ids))

    @classmethod
    def decode(cls, encoded: bytes) -> "JobSpec":
        fields, calls, ids = _decode(encoded)
        for name in JSON_FIELDS.intersection(fields):
            fields[name] = msgspec.json.decode(fields[name])
        if "after" in fields:
            fields["after"] = [UUID(text) for text in fields["after"]]
        for name in {"workflow_id", "enqueued_by"}.intersection(fields):
            fields[name] = UUID(fields[name])
        return cls(fields, calls, ids)


class Arguments(NamedTuple):
    """A call's decoded arguments. `secret_args` lists the secret positions; None if unknown."""

    args: list[Any] | None
    kwargs: dict[str, Any] | None
    secret_args: list[int] | None


_decode = msgspec.msgpack.Decoder(tuple[dict[str, Any], list[Call], list[UUID] | None]).decode


def _as_plain(fields: Mapping[str, Any]) -> dict[str, Any]:
    # MessagePack keeps times as they are, but not JSON's largest numbers.
    return {
        name: msgspec.json.encode(value) if name in JSON_FIELDS else value for name, value in fields.items()
    }


def with_options(fields: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(fields)
    for name, value in options.items():
        if name not in CHECKS:
            hint = values.suggestion(name, CHECKS, f"Use one of: {', '.join(CHECKS)}.")
            raise InvalidInput(f"{values.shown(name)} is not an option. {hint}")
        if value is not None and (checked := CHECKS[name](name, value)) is not None:
            merged[name] = checked
    if "delay" in merged and "run_at" in merged:
        raise InvalidInput("Give either delay or run_at, not both.")
    if "timezone" in merged:
        if "schedule" not in merged:
            raise InvalidInput("timezone applies to a schedule, and there is none.")
        cron.require_a_tick(merged["schedule"], merged["timezone"])
    if "query_from" in merged and "query_to" in merged and merged["query_from"] > merged["query_to"]:
        raise InvalidInput("query_from is after query_to.")
    return merged
