"""Tells idle workers, through Redis, that a queue has work.

A wake-up only saves a worker the wait for its next poll, so one that is lost costs nothing. Threads do
all the talking, so that a Redis that is down or hung delays nobody.
"""

import atexit
import logging
import os
import threading
import time
from collections.abc import Callable, Collection
from functools import cache
from typing import Any

from django.conf import settings
from django.core.signals import setting_changed
from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.dispatch import receiver

logger = logging.getLogger("jobs.wakeups")
# Wake-ups that follow each other within this time go as one.
GATHER_SECONDS = 0.005
UNHEARD_SECONDS = 0.1
RETRY_SECONDS = 1
TIMEOUT_SECONDS = 2


def wake(queues: Collection[str]) -> None:
    """Announce work in these queues once the current transaction commits."""
    if queues and _redis_settings() is not None:
        database = connections[DEFAULT_DB_ALIAS]
        if database.in_atomic_block:
            database.on_commit(lambda: _publisher.add(queues), robust=True)
        else:
            _publisher.add(queues)


def listen(on_wake: Callable[[str], None]) -> None:
    """Call `on_wake`, from a thread, with each queue that is announced."""
    if _redis_settings() is not None:
        threading.Thread(
            target=_subscribe, args=(_channel(), on_wake), name="jobs-listener", daemon=True
        ).start()


class _Publisher:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.pending: set[str] = set()
        self.has_pending = threading.Event()
        self.is_idle = threading.Event()
        self.is_idle.set()
        self.unstarted = threading.Semaphore()
        self.started = False

    def add(self, queues: Collection[str]) -> None:
        self.pending.update(queues)
        if not self.has_pending.is_set():
            self.is_idle.clear()
            self.has_pending.set()
        if not self.started and self.unstarted.acquire(blocking=False):
            self.started = True
            threading.Thread(
                target=self._publish, args=(_channel(),), name="jobs-publisher", daemon=True
            ).start()

    def _publish(self, channel: str) -> None:
        from redis import RedisError

        client = _client()
        while self.has_pending.wait():
            self.has_pending.clear()
            queues = [self.pending.pop() for _ in range(len(self.pending))]
            try:
                listeners = client.publish(channel, " ".join(queues))
                pause = GATHER_SECONDS if listeners else UNHEARD_SECONDS
            except (RedisError, OSError):
                pause = RETRY_SECONDS
            self.is_idle.set()
            time.sleep(pause)


def _subscribe(channel: str, on_wake: Callable[[str], None]) -> None:
    from redis import RedisError

    client = _client()
    was_up = True
    while True:
        try:
            with client.pubsub() as subscription:
                subscription.subscribe(channel)
                while True:
                    if not (message := subscription.get_message(timeout=5)):
                        subscription.ping()
                        if not (message := subscription.get_message(timeout=TIMEOUT_SECONDS)):
                            raise TimeoutError("it does not answer")
                    if not was_up:
                        was_up = True
                        logger.info("Redis is back.")
                    if message["type"] == "message":
                        for queue in os.fsdecode(message["data"]).split():
                            on_wake(queue)
        except (RedisError, OSError) as error:
            if was_up:
                was_up = False
                logger.warning("Redis is unavailable (%s). Work goes on by polling the database.", error)
            time.sleep(RETRY_SECONDS)


@cache
def _redis_settings() -> Any:
    queues = getattr(settings, "RQ_QUEUES", None) or {}
    return queues["default"] if "default" in queues else next(iter(queues.values()), None)


@receiver(setting_changed)
def _forget_settings(**_: object) -> None:
    _redis_settings.cache_clear()


def _client() -> Any:
    """A client of our own for the project's Redis, which gives up quickly."""
    from django_rq.connection_utils import get_redis_connection
    from redis import ConnectionPool, Redis
    from redis.backoff import NoBackoff
    from redis.retry import Retry

    pool = get_redis_connection(_redis_settings()).connection_pool
    impatient: dict[str, Any] = {
        "socket_timeout": TIMEOUT_SECONDS,
        "retry": Retry(NoBackoff(), 1),
    }
    return Redis(
        connection_pool=ConnectionPool(
            connection_class=pool.connection_class, **pool.connection_kwargs | impatient
        )
    )


def _channel() -> str:
    # Channels are shared by all of a server's Redis databases, so this names our own database.
    return f"jobs:wake:{connection.settings_dict['NAME']}"


_publisher = _Publisher()
os.register_at_fork(after_in_child=_publisher.reset)
atexit.register(lambda: _publisher.is_idle.wait(0.05))
