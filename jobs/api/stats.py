"""The figures of the dashboard and of the queue list. They cost the same however long the history is."""

from collections import Counter
from typing import Annotated

from msgspec import Meta, Struct

from jobs.core import states
from jobs.stats import counts, queues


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
        total=sum(now[state] for state in states.LISTED),
        waiting=sum(now[state] for state in states.WAITING),
        active=now[states.RUNNING],
        completed=ever.completed,
        failed=ever.failed,
        error_rate=ever.error_rate,
    )


def queue_summaries() -> list[QueueSummary]:
    return [QueueSummary(name, bool(paused), _counts(jobs)) for name, paused, jobs in queues.known()]


def _counts(jobs: Counter[str]) -> QueueCounts:
    return QueueCounts(
        waiting=sum(jobs[state] for state in states.WAITING),
        delayed=jobs[states.SCHEDULED],
        active=jobs[states.RUNNING],
        completed=jobs[states.SUCCEEDED],
        failed=jobs[states.FAILED],
    )
