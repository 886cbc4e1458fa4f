"""Pausing a queue stops claims from it; running work and enqueueing go on."""

from django.utils import timezone

from jobs.core import values
from jobs.engine import wakeups
from jobs.engine.operate import Actor
from jobs.models import PausedQueue


def pause(queue: str, actor: Actor) -> None:
    entry = PausedQueue(values.queue_name("queue", queue), **actor.signature(timezone.now()))
    PausedQueue.objects.bulk_create([entry], ignore_conflicts=True)


def resume(queue: str) -> None:
    PausedQueue.objects.filter(name=values.queue_name("queue", queue)).delete()
    wakeups.wake([queue])
