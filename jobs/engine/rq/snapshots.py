"""What is known of an RQ job at one moment. Snapshots may be stored late, twice or out of order."""

from datetime import UTC, datetime, timedelta
from hashlib import blake2b
from typing import Any, NamedTuple
from uuid import UUID

from msgspec import Struct

# RQ's hash of a job. Latin-1 gives each byte a character, so that pickles pass through JSON unopened.
Fields = dict[str, str]
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Ref(NamedTuple):
    """Names a job. With no `id`, it is whichever job has RQ's id at that moment."""

    id: UUID | None
    rq_id: str
    queue: str


class Call(Struct):
    """A job's function and arguments, in a form that people can read."""

    handler: str
    args: list[Any] | None = None
    kwargs: dict[str, Any] | None = None
    # None if the function's parameters were not known.
    secret_args: list[int] | None = None
    label: str | None = None


class Run(Struct, omit_defaults=True):
    """One attempt. Only those that our workers run have an `id`."""

    outcome: str
    started: datetime
    finished: datetime | None = None
    id: UUID | None = None
    worker: str | None = None
    runner: str | None = None
    error: str | None = None
    # Set if the error quotes a secret that the job's readable arguments may not show.
    masked_error: str | None = None
    traceback: str | None = None
    logs: str | None = None
    result: Any = None


class Snapshot(Struct, omit_defaults=True):
    id: UUID
    rq_id: str
    queue: str
    server: str
    # Redis's clock and mark when it was read. Zero and empty if Redis could not be reached.
    seen: float = 0
    mark: str = ""
    # None if Redis did not have the job.
    fields: Fields | None = None
    run_at: float | None = None
    expires: float | None = None
    # It was taken out of Redis, or out of its queue, on purpose.
    is_removed: bool = False
    # It ended before recording began, so it sends no signal and is not in today's statistics.
    is_history: bool = False

    call: Call | None = None
    # False if a worker could say more about the call.
    is_described: bool = True
    meta: dict[str, Any] | None = None
    run: Run | None = None

    @property
    def status(self) -> str:
        return self.fields.get("status", "created") if self.fields else ""

    @property
    def ref(self) -> Ref:
        return Ref(self.id, self.rq_id, self.queue)


def record_id(rq_id: str, created: datetime) -> UUID:
    """The id of the Job that records an RQ job: a version 7 UUID, which any process works out alike.

    RQ's ids may be reused, so the time of creation is part of it. These ids sort by that time.
    """
    milliseconds, microseconds = divmod((created - EPOCH) // timedelta(microseconds=1), 1000)
    digest = int.from_bytes(blake2b(rq_id.encode(), digest_size=8).digest()) >> 2
    return UUID(int=milliseconds % 2**48 << 80 | 7 << 76 | microseconds << 64 | 2 << 62 | digest)


def stored_id(rq_id: str, created_at: bytes) -> UUID:
    """`record_id`, from the time as Redis has it."""
    return record_id(rq_id, datetime.fromisoformat(created_at.decode()))


def text_in(fields: Fields, name: str) -> str:
    return fields.get(name, "").encode("latin-1").decode(errors="replace")


def time_in(fields: Fields, name: str) -> datetime | None:
    return datetime.fromisoformat(text) if (text := fields.get(name)) else None


def number_in(fields: Fields, name: str) -> int:
    return int(fields.get(name) or 0)
