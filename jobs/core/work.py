"""What passes between the engine and a worker: work going out, outcomes coming back."""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from msgspec import Struct

# A worker starts claimed work within this time, or hands it back.
START_WITHIN_SECONDS = 0.1
MAX_ERROR = 2_000
MAX_TRACEBACK = 64_000
MAX_LOGS = 64_000


class Work(Struct, array_like=True, gc=False):
    """A claimed work item, with all that its handler needs. JSON is still text."""

    id: UUID
    job_id: UUID
    parent_id: UUID | None
    queue: str
    handler: str
    rank: int
    attempts: int
    failure_count: int
    max_attempts: int
    args: str | None
    kwargs: str | None
    query: str | None
    query_from: datetime | None
    query_to: datetime | None
    query_start_offset: int
    start_time_offset: int
    max_documents: int | None
    provider_task_id: str | None


class Batch(Struct):
    """Work that was claimed together, under one lease token."""

    lease: UUID
    worker: str
    # By the database's clock.
    claimed: datetime
    work: list[Work]


class Outcome(Struct, omit_defaults=True, gc=False):
    """How an attempt ended. Its times are seconds after the claim, so no two clocks are compared."""

    # One of Attempt's outcomes.
    kind: str
    started: float
    finished: float
    result: str | None = None
    documents: int = 0
    children: Sequence[tuple[str | None, str | None]] = ()
    error: str | None = None
    traceback: str | None = None
    # Seconds to wait if attempts remain; None allows no retry.
    retry_in: float | None = None
    logs: str | None = None
    progress: tuple[int, int | None] | None = None
    provider_task_id: str | None = None
    # The attempt's id, if one was shown while it ran.
    id: UUID | None = None
