"""The soak's jobs that use keys, rates, workflows and steps."""

import secrets
import time

from chaos.handlers import recorded
from jobs import RetryLater, current
from tests.faults.ledger import note

KEY_CONCURRENCY = 2
# Starts a second.
RATE, KEY_RATE = 10, 3
PARTS = 3
STEPS = ("reserve", "charge", "ship")


@recorded(slots=4)
def in_order(luck):
    """Some fail once or ask to wait once, and must keep their turn."""
    if luck < 0.1 and current().attempt == 1:
        raise ValueError("a first attempt")
    if luck > 0.9 and not current().provider_task_id:
        current().set_provider_task_id("waited")
        raise RetryLater(0.2)
    time.sleep(0.02)


@recorded(slots=4, key_concurrency=KEY_CONCURRENCY)
def two_for_each_key():
    time.sleep(0.05)


@recorded(slots=4, rate=f"{RATE}/s")
def rated():
    pass


@recorded(slots=4, key_concurrency=10, key_rate=f"{KEY_RATE}/s")
def rated_by_key():
    pass


@recorded()
def workflow():
    parts = [part.spawn() for _ in range(PARTS)]
    join.using(after=parts).spawn()
    false_alarm.using(after=parts, when="failed").spawn()
    alarm.using(after=[bad_part.spawn()], when="failed").spawn()
    if current().attempt == 1 and current().id.int % 3 == 0:
        raise ValueError("what this attempt spawned must not be enqueued")


@recorded(slots=4)
def part():
    time.sleep(0.05)


@recorded(max_attempts=1)
def bad_part():
    raise ValueError("it always fails")


@recorded()
def join():
    note("joined", "/".join([str(current().id), *(str(each.result) for each in current().dependencies)]))


@recorded()
def alarm():
    pass


@recorded()
def false_alarm():
    pass


@recorded(slots=4)
def stepping():
    for name in STEPS:
        result = current().step(name, take_step, name)
        note("stepped", f"{current().id}/{name}/{result}")
        if current().attempt == 1 and current().id.int % 4 == 0:
            raise ValueError("between two steps")


def take_step(name):
    token = secrets.token_hex(4)
    note("step", f"{current().id}/{name}/{token}")
    time.sleep(0.05)
    return token
