"""What passes between the engine and a worker: work going out, outcomes coming back."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from msgspec import Struct

from jobs.core.specs import Call

# A worker starts claimed work within this time, or hands it back.
START_WITHIN_SECONDS = 0.1
MAX_ERROR = 2_000
MAX_TRACEBACK = 64_000
MAX_LOGS = 64_000


class Rate(Struct, frozen=True):
    """At most `count` starts in any `seconds`."""

    count: int
    seconds: float


class Limits(Struct, frozen=True, omit_defaults=True):
    """What a handler's declaration allows, across all workers."""

    concurrency: int | None = None
    key_concurrency: int = 1
    rate: Rate | None = None
    key_rate: Rate | None = None


# A worker's handlers, by name.
HandlerLimits = Mapping[str, Limits]
NO_HANDLERS: HandlerLimits = {}


class Room(NamedTuple):
    """How much of one handler's work a worker can take now."""

    items: int
    # For handlers that run one after another: the part of a batch that one item fills.
    share: float = 0
    # Whether it can take an item that has to run alone.
    suspects: bool = True


class Progress(NamedTuple):
    done: int
    total: int | None = None
    message: str | None = None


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
    metadata: str | None = None
    # These two are set only if the caller chose them, in place of the declaration's.
    timeout: float | None = None
    backoff: str | None = None
    workflow_id: UUID | None = None
    concurrency_key: str | None = None
    # It may have killed a worker or refused to stop, so it runs in a process of its own.
    suspect: bool = False
    # How many times in a row a worker has vanished while holding it.
    losses: int = 0
    full_row: bool = True
    # Whether no attempt at it has been recorded.
    is_first: bool = False
    due: datetime | None = None
    # The results of the steps that earlier attempts finished, by name.
    steps: dict[str, str] | None = None


class Batch(Struct):
    """Work that was claimed together, under one lease."""

    lease: UUID
    worker: str
    # The moment of the claim by the database's clock; `origin` is that moment by `time.monotonic`.
    claimed: datetime
    work: list[Work]
    origin: float = 0
    # By `time.monotonic`. Work that has not started by then must be handed back.
    start_by: float = math.inf
    # The limits of the handlers whose starts in this batch count against a rate.
    rated: dict[str, Limits] = {}
    # Until they are confirmed, those starts count as made this many seconds after the claim.
    rated_until: float = 0

    @property
    def is_rated(self) -> bool:
        return bool(self.rated)


class Outcome(Struct, omit_defaults=True, gc=False):
    """How an attempt ended, or stands. Its times are seconds after the claim, so no clocks are compared."""

    # One of Attempt's outcomes.
    kind: str
    started: float
    finished: float
    result: str | None = None
    documents: int = 0
    children: Sequence[Call] = ()
    error: str | None = None
    traceback: str | None = None
    # Seconds to wait, if it was postponed or attempts remain; None allows no retry.
    retry_in: float | None = None
    logs: str | None = None
    progress: Progress | None = None
    provider_task_id: str | None = None
    # Jobs to enqueue with a success, each from `JobSpec.encode`.
    spawned: Sequence[bytes] = ()
    # For a stopped attempt: whether the item has to run alone next.
    suspect: bool = False


class Report(Struct, gc=False):
    """What became of one claimed item. With no outcome it never started, and goes back as it was."""

    batch: Batch
    work: Work
    outcome: Outcome | None


class Settled(NamedTuple):
    # The jobs whose executions ended, and whether each succeeded.
    ended: dict[UUID, bool]
    # Reports whose rows someone else has locked. Keep their leases, and send them again.
    deferred: list[Report]


class StepResult(Struct, gc=False):
    """A step that a running attempt has finished. Its times are seconds after the claim."""

    batch: Batch
    work: Work
    name: str
    result: str
    started: float
    finished: float


class Ending(Struct, gc=False):
    """An execution that has succeeded or failed, for the statistics. A time that is unknown is None."""

    queue: str
    handler: str
    succeeded: bool
    run_seconds: float | None = None
    wait_seconds: float | None = None
