"""The lines of an export: the API's records, with what it takes to carry on from them."""

from datetime import datetime
from uuid import UUID

from msgspec import UNSET, Raw, Struct, UnsetType

from jobs.records.shapes import AttemptRecord, HistoryRecord, JobRecord, StepRecord, WorkItemRecord


class ExportedHistory(HistoryRecord):
    job_id: UUID


class ExportedDependency(Struct, gc=False):
    job_id: UUID
    outcome: str
    # The job that waits.
    dependant_id: UUID


class ExportedAttempt(AttemptRecord):
    masked_error: str | None = None


class ExportedJob(JobRecord, tag="job"):
    args: Raw
    kwargs: Raw
    secret_args: Raw
    metadata: Raw
    result: Raw
    masked_error: str | None
    execution_documents: int
    fanned_out: bool
    single_item: bool
    worker: str | None
    is_follower: bool
    recurring: str | None
    declared_schedule: str | None
    declared_timezone: str | None
    history: list[ExportedHistory] | UnsetType = UNSET
    dependencies: list[ExportedDependency] | UnsetType = UNSET


class ExportedWorkItem(WorkItemRecord, tag="work_item"):
    args: Raw
    kwargs: Raw
    result: Raw
    masked_error: str | None
    worker: str | None
    suspect: bool
    attempt_history: list[ExportedAttempt] | UnsetType = UNSET
    steps: list[StepRecord] | UnsetType = UNSET


class ExportedPause(Struct, tag_field="type", tag="pause"):
    queue: str
    at: datetime
    actor: str
    interface: str
