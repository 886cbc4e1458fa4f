"""The queues. Pausing one stops claims from it; running work and enqueueing go on."""

from collections import Counter
from typing import NamedTuple

from django.utils import timezone

from jobs import values
from jobs.engine import counts, wakeups
from jobs.engine.operate import Actor
from jobs.models import PausedQueue
from jobs.registry import registry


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


def pause(queue: str, actor: Actor) -> None:
    entry = PausedQueue(values.queue_name("queue", queue), **actor.signature(timezone.now()))
    PausedQueue.objects.bulk_create([entry], ignore_conflicts=True)


def resume(queue: str) -> None:
    PausedQueue.objects.filter(name=values.queue_name("queue", queue)).delete()
    wakeups.wake([queue])


def paused() -> dict[str, PausedQueue]:
    return PausedQueue.objects.in_bulk()
