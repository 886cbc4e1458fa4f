"""The options of `using`, and the checks on each and on their combinations."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Literal, Protocol, TypedDict, get_args
from uuid import UUID

from jobs.core import cron, values
from jobs.errors import InvalidInput

MAX_DEPENDENCIES = 100_000


class HasId(Protocol):
    @property
    def id(self) -> UUID | str: ...


Seconds = float | timedelta
Backoff = Seconds | Sequence[Seconds]
Key = str | int | UUID
JobReference = HasId | UUID | str
When = Literal["succeeded", "failed", "ended"]


class Options(TypedDict, total=False):
    """What `using` takes. None means the same as leaving an option out."""

    delay: Seconds | None
    run_at: datetime | None
    ready: bool | None
    priority: int | str | None
    queue: str | None
    timeout: Seconds | None
    max_attempts: int | None
    backoff: Backoff | None
    unique_key: Key | None
    debounce: Seconds | None
    concurrency_key: Key | None
    after: Iterable[JobReference] | JobReference | None
    when: When | None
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


def _job_ids(name: str, value: Any) -> list[UUID]:
    references = value if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]
    ids: dict[UUID, None] = {}
    for reference in references:
        try:
            ids[values.job_id(getattr(reference, "id", reference))] = None
        except InvalidInput:
            raise InvalidInput(f"{name} takes jobs or their ids, not {values.shown(reference)}.") from None
        if len(ids) > MAX_DEPENDENCIES:
            raise InvalidInput(f"{name} can name at most {MAX_DEPENDENCIES:,} jobs.")
    return list(ids)


def _when(name: str, value: Any) -> str:
    if value not in get_args(When):
        raise InvalidInput(f"{name} must be 'succeeded', 'failed' or 'ended', not {values.shown(value)}.")
    return str(value)


CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "delay": values.seconds,
    "run_at": values.moment,
    "ready": values.boolean,
    "priority": values.priority,
    "queue": values.queue_name,
    "timeout": values.timeout,
    "max_attempts": values.max_attempts,
    "backoff": values.backoff,
    "unique_key": values.key,
    "debounce": values.seconds,
    "concurrency_key": values.key,
    "after": _job_ids,
    "when": _when,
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
TIMING = ("delay", "run_at", "ready", "schedule", "timezone", "unique_key", "debounce", "after", "when")
# An option, another that it needs, and why.
NEEDS = (
    ("timezone", "schedule", "timezone applies to a schedule, and there is none."),
    ("debounce", "unique_key", "debounce needs a unique_key, which says which job to replace."),
    ("when", "after", "when applies to the jobs in after, and there are none."),
)
CONFLICTS = (
    ("delay", "run_at"),
    ("debounce", "delay"),
    ("debounce", "run_at"),
    ("debounce", "after"),
    ("debounce", "schedule"),
    ("after", "schedule"),
)


def with_options(fields: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """`fields` with these options checked and added."""
    merged = dict(fields)
    for name, value in options.items():
        if name not in CHECKS:
            hint = values.suggestion(name, CHECKS, f"Use one of: {', '.join(CHECKS)}.")
            raise InvalidInput(f"{values.shown(name)} is not an option. {hint}")
        if value is not None and (checked := CHECKS[name](name, value)) is not None:
            merged[name] = checked
    for one, other in CONFLICTS:
        if one in merged and other in merged:
            raise InvalidInput(f"Give either {one} or {other}, not both.")
    if merged.get("ready") is False and (
        other := next((o for o in ("debounce", "after") if o in merged), "")
    ):
        raise InvalidInput(
            f"Give either ready=False or {other}, not both: each decides when the job may run."
        )
    for option, needed, reason in NEEDS:
        if option in merged and needed not in merged:
            raise InvalidInput(reason)
    if merged.get("when") == "failed" and not merged["after"]:
        raise InvalidInput("when='failed' needs at least one job in after, or the job could never run.")
    if "timezone" in merged:
        cron.require_a_tick(merged["schedule"], merged["timezone"])
    if "query_from" in merged and "query_to" in merged and merged["query_from"] > merged["query_to"]:
        raise InvalidInput("query_from is after query_to.")
    return merged
