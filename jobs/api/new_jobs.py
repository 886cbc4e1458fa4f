"""A job as a REST client describes it, and how that becomes a job spec."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from rest_framework.exceptions import PermissionDenied

from jobs.api import copies, reading
from jobs.core import values
from jobs.core.specs import JobSpec
from jobs.core.states import JOB_TYPES
from jobs.declaring.handler import Handler
from jobs.declaring.options import CHECKS
from jobs.declaring.registry import registry
from jobs.errors import InvalidInput
from jobs.records import parsing
from jobs.records.shapes import WHEN, described

MAX_JOBS = 10_000
Name = Annotated[str, described(maxLength=values.MAX_TEXT)]
Time = Annotated[str, described(format="date-time")]
Id = Annotated[str, described(format="uuid")]
Priority = Annotated[int | str, Meta(description="high, normal, low, or from -100 to 100.")]
Seconds = Annotated[float, Meta(description="In seconds.")]


class NewJob(Struct, forbid_unknown_fields=True, gc=False):
    """Null means the same as leaving a key out. A stored job's record is taken too, and makes a copy."""

    handler: (
        Annotated[Name, Meta(description="Declared with api=True. By default, the data_source.")] | None
    ) = None
    args: list[Any] | None = None
    kwargs: dict[str, Any] | None = None
    delay: Seconds | None = None
    run_at: Time | None = None
    preferred_start_time: Annotated[Time, Meta(description="Another name for run_at.")] | None = None
    ready: Annotated[bool, Meta(description="False holds the job until it is promoted.")] | None = None
    priority: Priority | None = None
    priority_value: int | None = None
    max_attempts: Annotated[int, Meta(ge=1, le=values.MAX_ATTEMPTS)] | None = None
    queue: Name | None = None
    timeout: Seconds | None = None
    backoff: Seconds | list[Seconds] | None = None
    unique_key: Name | int | None = None
    debounce: Seconds | None = None
    concurrency_key: Name | int | None = None
    after: list[Id] | Id | None = None
    when: Annotated[str, described(enum=list(WHEN))] | None = None
    type: Literal["job"] | None = None
    job_type: Annotated[str, described(enum=list(JOB_TYPES))] | None = None
    schedule: Annotated[Name, Meta(description="A cron expression, which makes the job periodic.")] | None = (
        None
    )
    timezone: Name | None = None
    job_name: Name | None = None
    label: Name | None = None
    tags: Annotated[list[Name], described(maxItems=values.MAX_TAGS)] | None = None
    data_source: Name | None = None
    organization_id: Name | None = None
    pipeline_id: Name | None = None
    step_id: Name | None = None
    query: Any = None
    query_from: Time | None = None
    query_to: Time | None = None
    query_start_offset: int | None = None
    start_time_offset: int | None = None
    max_documents: int | None = None


def specs(records: list[msgspec.Raw]) -> list[JobSpec]:
    if len(records) > MAX_JOBS:
        raise InvalidInput(f"The list has {len(records):,} jobs; the limit is {MAX_JOBS:,}.")
    checked = []
    for index, record in enumerate(records):
        try:
            with reading.clear_errors():
                checked.append(spec(msgspec.json.decode(record)))
        except (InvalidInput, PermissionDenied) as error:
            raise type(error)(f"Nothing was enqueued. At index {index}: {error}") from None
    return checked


def spec(record: Any) -> JobSpec:
    if copies.is_stored_record(record):
        record = copies.as_new_job(record, NewJob.__struct_fields__)
    with reading.clear_errors():
        job = msgspec.convert(record, NewJob)
    parsing.require_matching_type(record)
    if job.run_at and job.preferred_start_time:
        raise InvalidInput("Give either run_at or preferred_start_time, not both.")
    options = {
        name: value for name, value in record.items() if name in CHECKS and (value != "" or name == "query")
    }
    for name in ("run_at", "preferred_start_time", "query_from", "query_to"):
        if record.get(name):
            options[name if name in CHECKS else "run_at"] = parsing.moment(name, record[name])
    options["priority"] = parsing.priority(record)
    return _handler(job).using(**options).spec_from_json(job.args or [], job.kwargs or {})


def _handler(job: NewJob) -> Handler[..., Any]:
    if not (name := job.handler or job.data_source):
        raise InvalidInput("Name the job to run in `handler`, or else in `data_source`.")
    registry.load()
    if (handler := registry.handlers.get(name)) is None:
        offered = [known.name for known in registry.handlers.values() if known.api]
        hint = values.suggestion(name, offered)
        raise InvalidInput(f"No job is registered as {values.shown(name)}. {hint}".rstrip())
    if not handler.api:
        raise PermissionDenied(f"{name!r} is not open to REST clients; declare it with @job(api=True).")
    return handler
