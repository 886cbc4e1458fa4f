"""The queues, with their pauses and their counts."""

from collections import Counter
from typing import NamedTuple

from jobs.declaring.registry import registry
from jobs.models import PausedQueue
from jobs.stats import counts


class Queue(NamedTuple):
    name: str
    paused: PausedQueue | None
    # By their state at this moment.
    jobs: Counter[str]


def known() -> list[Queue]:
    """Each queue that is declared, is paused or holds jobs, by name."""
    stored, pauses = counts.by_queue(), paused()
    names = sorted({*stored, *pauses, *registry.queues()})
    return [Queue(name, pauses.get(name), stored.get(name, Counter())) for name in names]


def paused() -> dict[str, PausedQueue]:
    return PausedQueue.objects.in_bulk()
