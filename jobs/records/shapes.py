"""The keys of each record, in order. A `Raw` value is stored JSON, passed on without being parsed."""

from datetime import datetime
from typing import Annotated, Any
from uuid import UUID

from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from jobs.core.states import JOB_STATES, JOB_TYPES, WORK_ITEM_STATES


def described(**schema: Any) -> Meta:
    """What the OpenAPI schema should say of a value, beyond its type."""
    return Meta(extra_json_schema=schema)


RawList = Annotated[Raw, described(type="array", items={})]
RawObject = Annotated[Raw, described(type="object")]
WHEN = ("succeeded", "failed", "ended")


class JobRecord(Struct, tag_field="type", tag="job", gc=False):
    organization_id: str | None
    pipeline_id: str | None
    step_id: str | None
    job_id: UUID
    state: Annotated[str, described(enum=list(JOB_STATES))]
    job_name: str
    data_source: str | None
    job_type: Annotated[str, described(enum=list(JOB_TYPES))]
    priority: Annotated[str, described(enum=["high", "normal", "low"])]
    label: str | None
    preferred_start_time: datetime
    query_from: datetime | None
    query_to: datetime | None
    query: Raw
    query_start_offset: int
    start_time_offset: int
    max_documents: int | None
    created: datetime
    updated: datetime
    schedule_time: datetime | None
    document_count: int
    tags: Annotated[Raw, described(type="array", items={"type": "string"})]
    queue: str
    handler: str
    priority_value: int
    attempts: int
    max_attempts: int
    started: datetime | None
    finished: datetime | None
    error: str | None
    schedule: str | None
    timezone: str | None
    unique_key: str | None
    execution: int
    covered_until: datetime | None
    concurrency_key: str | None
    workflow_id: UUID | None
    spawned_by: UUID | None
    when: Annotated[str, described(enum=list(WHEN))] | None
    rq_job_id: str | None
    timeout: float | None
    backoff: Annotated[Raw, Meta(description="Seconds, a list of them, or null for the declaration's.")]
    progress_done: int | None
    progress_total: int | None
    progress_message: str | None


class WorkItemRecord(Struct, tag_field="type", tag="work_item", gc=False):
    organization_id: str | None
    pipeline_id: str | None
    step_id: str | None
    work_item_id: UUID
    job_id: UUID
    data_source: str | None
    provider_task_id: str | None
    parent_work_item_id: UUID | None
    state: Annotated[str, described(enum=list(WORK_ITEM_STATES))]
    preferred_start_time: datetime
    document_count: int
    max_documents: int | None
    failure_count: int
    created: datetime
    updated: datetime
    actioned: datetime | None
    action_id: UUID | None
    query_from: datetime | None
    query_to: datetime | None
    query: Raw
    label: str | None
    execution: int
    attempts: int
    progress_done: int | None
    progress_total: int | None
    finished: datetime | None
    error: str | None
    progress_message: str | None


class AttemptRecord(Struct, gc=False):
    """One run of a work item. `traceback` and `logs` are there for those who may see payloads."""

    action_id: UUID | None
    work_item_id: UUID
    number: int
    outcome: str
    worker: str | None
    started: datetime
    finished: datetime | None
    error: str | None
    traceback: str | UnsetType | None = UNSET
    logs: str | UnsetType | None = UNSET


class HistoryRecord(Struct, gc=False):
    """Who did what to a job, when, and through which interface."""

    at: datetime
    action: str
    actor: str
    interface: str
    note: str | None


class DependencyRecord(Struct, gc=False):
    """A job that was named in `after`. Its `outcome` is `pending` until it ends."""

    job_id: UUID
    outcome: str


class WaitRecord(Struct, gc=False):
    """One reason why a job has not started, and the jobs that it concerns."""

    kind: str
    text: str
    job_ids: list[UUID]


class StepRecord(Struct, gc=False):
    """A finished step. `result` is there for those who may see payloads."""

    work_item_id: UUID
    name: str
    started: datetime
    finished: datetime
    result: Raw | UnsetType = UNSET


class JobDetail(JobRecord, tag="job"):
    """`args`, `kwargs`, `result` and `metadata` are there for those who may see payloads."""

    # For a `recurring` declaration: its name, and the timing in the code, which a reschedule overrides.
    recurring: str | None
    declared_schedule: str | None
    declared_timezone: str | None
    args: RawList | UnsetType = UNSET
    kwargs: RawObject | UnsetType = UNSET
    result: Raw | UnsetType = UNSET
    metadata: RawObject | UnsetType = UNSET
    attempt_history: list[AttemptRecord] | UnsetType = UNSET
    history: list[HistoryRecord] | UnsetType = UNSET
    dependencies: list[DependencyRecord] | UnsetType = UNSET
    waiting: list[WaitRecord] | UnsetType = UNSET
    steps: list[StepRecord] | UnsetType = UNSET
