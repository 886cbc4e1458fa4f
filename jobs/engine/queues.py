"""Pausing a queue stops claims from it. Running work and enqueueing go on."""

from django.utils import timezone

from jobs import values
from jobs.engine import wakeups
from jobs.engine.operate import Actor
from jobs.models import PausedQueue


def pause(queue: str, actor: Actor) -> None:
    entry = {"at": timezone.now(), "actor": values.storable(actor.name, 255), "interface": actor.interface}
    PausedQueue.objects.bulk_create(
        [PausedQueue(values.queue_name("queue", queue), **entry)], ignore_conflicts=True
    )


def resume(queue: str) -> None:
    PausedQueue.objects.filter(name=values.queue_name("queue", queue)).delete()
    wakeups.wake([queue])


def paused() -> dict[str, PausedQueue]:
    return PausedQueue.objects.in_bulk()
