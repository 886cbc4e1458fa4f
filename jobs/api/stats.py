"""The figures of the dashboard and of the queue list. They come from kept counts, whatever the history."""

from collections import Counter
from typing import Annotated

from msgspec import Meta, Struct

from jobs import states
from jobs.engine import counts, queues
from jobs.registry import registry

# Cancelled and deleted jobs are found only by search or id.
LISTED = tuple(state for state in states.JOB_STATES if state not in (states.CANCELLED, states.DELETED))


class Stats(Struct):
    """`completed` and `failed` count every execution that ended here, and survive pruning."""

    total: int
    waiting: int
    active: int
    completed: int
    failed: int
    error_rate: Annotated[float, Meta(ge=0, le=1)]


class QueueCounts(Struct):
    """Stored jobs. `delayed` is part of `waiting`."""

    waiting: int
    delayed: int
    active: int
    completed: int
    failed: int


class QueueSummary(Struct):
    name: str
    paused: bool
    counts: QueueCounts


def dashboard() -> Stats:
    now, ever = counts.totals(), counts.lifetime()
    return Stats(
        total=sum(now[state] for state in LISTED),
        waiting=sum(now[state] for state in states.WAITING),
        active=now[states.RUNNING],
        completed=ever.completed,
        failed=ever.failed,
        error_rate=ever.error_rate,
    )


def known_queues() -> dict[str, tuple[bool, Counter[str]]]:
    """Each queue that is declared, is paused or holds jobs: whether it is paused, and its jobs by state."""
    stored, paused = counts.by_queue(), queues.paused()
    names = sorted({*stored, *paused, *registry.queues()})
    return {name: (name in paused, stored.get(name, Counter())) for name in names}


def queue_summaries() -> list[QueueSummary]:
    return [QueueSummary(name, paused, _counts(jobs)) for name, (paused, jobs) in known_queues().items()]


def _counts(jobs: Counter[str]) -> QueueCounts:
    return QueueCounts(
        waiting=sum(jobs[state] for state in states.WAITING),
        delayed=jobs[states.SCHEDULED],
        active=jobs[states.RUNNING],
        completed=jobs[states.SUCCEEDED],
        failed=jobs[states.FAILED],
    )
