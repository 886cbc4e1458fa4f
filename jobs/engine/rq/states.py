"""How a snapshot changes the record of an RQ job. Nothing here reads or writes anything."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from uuid import UUID, uuid5

from msgspec import Struct
from msgspec.structs import replace

from jobs.core import values
from jobs.core.states import (
    CANCELLED,
    DELETED,
    DISCARDED,
    ENDED,
    FAILED,
    NOT_READY,
    READY,
    RUNNING,
    SCHEDULED,
    SUCCEEDED,
    WAITING,
)
from jobs.engine.rq.snapshots import Call, Fields, Ref, Run, Snapshot, number_in, time_in
from jobs.models import Attempt

STATES = {
    "queued": READY,
    "ready_to_enqueue": READY,
    "rate_limited": READY,
    "deferred": NOT_READY,
    "scheduled": SCHEDULED,
    "started": RUNNING,
    "finished": SUCCEEDED,
    "failed": FAILED,
    "stopped": FAILED,
    "canceled": CANCELLED,
}
# Statuses that RQ reaches after a record has ended, and that say nothing new about how it ended.
ECHOES = {CANCELLED: ("stopped",), DISCARDED: ("stopped", "canceled"), SUCCEEDED: ("canceled",)}
LOST = "The worker vanished while it ran the job"


class Copy(Struct):
    """A row of RQJob."""

    id: UUID
    server: str
    fields: Fields
    status: str = ""
    mark: str = ""
    seen: float = 0
    run_at: float | None = None
    expires: float | None = None
    is_unfinished: bool = True
    is_described: bool = False
    attempt_id: UUID | None = None
    runner: str | None = None


@dataclass
class Record:
    """An RQ job's rows, while they are locked or before they exist."""

    copy: Copy
    rq_id: str
    queue: str
    handler: str = ""
    state: str = READY
    attempts: int = 0
    max_attempts: int = 1
    started: datetime | None = None
    finished: datetime | None = None
    due: datetime | None = None
    # The outcome and number of each stored attempt that is running or that a snapshot names.
    known: dict[UUID, tuple[str, int]] = field(default_factory=dict)
    # Which of those have a row.
    stored: set[UUID] = field(default_factory=set)

    # What follows is unset unless it is to be written.
    call: Call | None = None
    meta: dict[str, object] | None = None
    runs: dict[UUID, tuple[Run, int]] = field(default_factory=dict)
    last_run: Run | None = None
    # Its result and error belong to an earlier life.
    is_revived: bool = False
    # An action and a note for its history.
    event: tuple[str, str] | None = None

    @property
    def id(self) -> UUID:
        return self.copy.id

    @property
    def ref(self) -> Ref:
        return Ref(self.id, self.rq_id, self.queue)


def is_enqueued(snapshot: Snapshot) -> bool:
    """Whether there is a job to record. RQ also lets a job be saved without being put anywhere."""
    if snapshot.fields is None or snapshot.status not in STATES:
        return False
    if snapshot.status == "scheduled":
        return snapshot.run_at is not None
    return snapshot.status != "queued" or "enqueued_at" in snapshot.fields


def apply(record: Record, snapshot: Snapshot, now: datetime) -> None:
    if record.state == DELETED:
        return
    copy = record.copy
    if snapshot.call and not copy.is_described:
        record.call, copy.is_described = snapshot.call, snapshot.is_described
        record.handler = values.storable(snapshot.call.handler, values.MAX_TEXT)
    is_newer = snapshot.seen >= copy.seen
    if snapshot.meta is not None and is_newer:
        record.meta = snapshot.meta
    has_moved = is_newer and _take_view(record, snapshot)
    run = snapshot.run
    # An account from outside counts only where no worker of ours gives its own.
    if run and not run.id and (copy.attempt_id or not (has_moved or record.state not in ENDED)):
        run = None
    ended = take_run(record, run, now, is_stale=bool(snapshot.seen) and not is_newer) if run else None

    if copy.attempt_id:
        state = RUNNING
    elif ended and (not snapshot.seen or snapshot.is_removed or copy.status in ("", "started")):
        # RQ has lost the job, or never heard how the attempt ended.
        is_removed = snapshot.is_removed or (not copy.status and snapshot.mark == copy.mark)
        state = _after(copy, ended, may_go_on=not is_removed)
        if state in WAITING:
            copy.status = ""
    elif not is_newer and not ended:
        return
    elif copy.status:
        state = _as_in_redis(record, snapshot, has_moved or ended is not None)
    else:
        state = _when_missing(record, snapshot)
    move(record, state, now)


def move(record: Record, state: str, now: datetime) -> None:
    copy, run = record.copy, record.last_run
    if record.state in ENDED and state not in ENDED:
        _revive(record)
    if state == SCHEDULED and copy.run_at is not None:
        record.due = datetime.fromtimestamp(copy.run_at, UTC)
    elif state == READY:
        record.due = time_in(copy.fields, "enqueued_at") or record.due
    if state == RUNNING and not record.started:
        record.started = time_in(copy.fields, "started_at") or now
    if state in ENDED and (record.state not in ENDED or run):
        record.finished = (run and run.finished) or now
    record.state, copy.is_unfinished = state, state not in ENDED


def _revive(record: Record) -> None:
    record.state, record.attempts, record.started, record.finished = NOT_READY, 0, None, None
    record.last_run, record.is_revived, record.event = None, True, None


def _take_view(record: Record, snapshot: Snapshot) -> bool:
    """Returns whether RQ has moved the job since it was last seen."""

    def position() -> tuple[object, ...]:
        return copy.status, copy.run_at, copy.fields.get("enqueued_at"), copy.fields.get("started_at")

    copy = record.copy
    before = position()
    copy.seen, copy.status = snapshot.seen, snapshot.status
    if snapshot.fields:
        copy.fields, copy.mark, copy.server = snapshot.fields, snapshot.mark, snapshot.server
        copy.run_at, copy.expires, record.queue = snapshot.run_at, snapshot.expires, snapshot.queue
    return position() != before


def take_run(record: Record, run: Run, now: datetime, is_stale: bool = False) -> Run | None:
    """Returns the attempt if it is the job's latest and has only now ended."""
    copy, run_id = record.copy, attempt_id(record.id, run)
    outcome, number = record.known.get(run_id, (None, 0))
    if outcome not in (None, Attempt.RUNNING):
        # Of an attempt that has ended, only a worker that was taken for lost, or told to stop, can say more.
        if run.outcome == Attempt.RUNNING or outcome not in (Attempt.LOST, Attempt.STOPPED):
            return None
        if outcome == Attempt.STOPPED and run.outcome != Attempt.SUCCEEDED:
            _note(record, run_id, replace(run, outcome=outcome))
            return None
    is_overtaken = copy.attempt_id != run_id and (
        (is_stale and record.attempts > (outcome is not None))
        or (outcome is not None and number < record.attempts)
        or (copy.attempt_id is not None and run.outcome != Attempt.RUNNING)
    )
    if is_overtaken:
        _note(record, run_id, _presumed_lost(run, now) if run.outcome == Attempt.RUNNING else run)
        return None
    if outcome is None and record.state in ENDED:
        _revive(record)
    if copy.attempt_id and copy.attempt_id != run_id:
        _note(record, copy.attempt_id, _presumed_lost(run, now))
    _note(record, run_id, run)
    record.started = record.started or run.started
    if run.outcome == Attempt.RUNNING:
        copy.attempt_id, copy.runner = run_id, run.runner
        return None
    copy.attempt_id = copy.runner = None
    record.last_run = run
    return run


def _note(record: Record, run_id: UUID, run: Run) -> None:
    if run_id in record.known:
        number = record.known[run_id][1]
    else:
        number = record.attempts = record.attempts + 1
    record.known[run_id], record.runs[run_id] = (run.outcome, number), (run, number)


def _presumed_lost(run: Run, now: datetime) -> Run:
    """For an attempt that another has followed. Its own report may yet arrive, and then replaces this."""
    return Run(Attempt.LOST, run.started, max(now, run.started), error=LOST)


def attempt_id(job_id: UUID, run: Run) -> UUID:
    return run.id or uuid5(job_id, str(run.finished))


def _as_in_redis(record: Record, snapshot: Snapshot, is_news: bool) -> str:
    status = record.copy.status
    state = STATES.get(status, record.state)
    if record.state in ENDED and (not is_news or status in ECHOES.get(record.state, ())):
        return record.state
    if state in WAITING and (snapshot.is_removed or (state == SCHEDULED and record.copy.run_at is None)):
        if record.state not in WAITING:  # RQ gives a job that it will retry the status before the time.
            return record.state
        record.event = "discard", "it was taken out of its queue in Redis"
        return DISCARDED
    if state == CANCELLED:
        record.event = "cancel", "through RQ"
    return state


def _when_missing(record: Record, snapshot: Snapshot) -> str:
    """A job that Redis has lost goes on waiting, until a worker puts it back."""
    copy = record.copy
    if record.state not in WAITING:
        return record.state
    if copy.expires and copy.expires <= snapshot.seen:
        record.event = "discard", "its ttl ran out"
    elif snapshot.is_removed or snapshot.mark == copy.mark:
        record.event = "discard", "it was removed from Redis, or its id was given to another job"
    else:
        return record.state
    return DISCARDED


def _after(copy: Copy, run: Run, may_go_on: bool) -> str:
    """Decide what RQ would have: only the job's own Retry or Repeat runs it again."""
    succeeded = run.outcome == Attempt.SUCCEEDED
    counter = "repeats_left" if succeeded else "retries_left"
    left, wait = number_in(copy.fields, counter), 0
    if not may_go_on or run.outcome == Attempt.STOPPED or (left <= 0 and run.outcome != Attempt.POSTPONED):
        return SUCCEEDED if succeeded else FAILED
    if run.outcome != Attempt.POSTPONED:
        waits = json.loads(copy.fields.get("repeat_intervals" if succeeded else "retry_intervals", "[]")) or [
            0
        ]
        wait = waits[0 if succeeded else max(len(waits) - left, 0)]
        copy.fields = copy.fields | {counter: str(left - 1)}
    copy.expires = None
    copy.run_at = (run.finished or run.started).timestamp() + wait if wait else None
    return SCHEDULED if wait else READY
