"""Tells idle workers that a queue has work: through Redis if the project has one, or else through PostgreSQL.

A wake-up only saves a worker the wait for its next poll, so one that is lost costs nothing. Threads do
all the talking, so that a server that is down or hung delays nobody. NOTIFY is never part of the caller's
transaction, where it would take a lock that every other commit waits for.
"""

import atexit
import logging
import os
import threading
import time
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from functools import cache
from typing import Any

from django.conf import settings
from django.core.signals import setting_changed
from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.dispatch import receiver

from jobs.db import notifications

logger = logging.getLogger("jobs.wakeups")
# Wake-ups that follow each other within this time go as one. In a steady stream it grows to the longest.
GATHER_SECONDS, LONGEST_GATHER_SECONDS = 0.002, 0.04
UNHEARD_SECONDS = 0.1
RETRY_SECONDS = 1
TIMEOUT_SECONDS = 2
# Less than the 5 s that DROP DATABASE waits for other sessions, as at the end of a project's tests.
IDLE_SECONDS = 2
OnWake = Callable[[list[str]], None]


def wake(queues: Collection[str]) -> None:
    """Announce work in these queues once the current transaction commits."""
    database = connections[DEFAULT_DB_ALIAS]
    if queues and (_redis_settings() is not None or notifications.are_supported(database)):
        if database.in_atomic_block:
            database.on_commit(lambda: _publisher.add(queues), robust=True)
        else:
            _publisher.add(queues)


def listen(on_wake: OnWake, may_connect: Callable[[], bool] = lambda: True) -> None:
    """Call `on_wake`, from a thread, with the queues that are announced. An empty list stands for any.

    It holds a connection to the database only while `may_connect()`.
    """
    if _redis_settings() is not None:
        _start("jobs-listener", _listen_to_redis, _channel(), on_wake)
    elif notifications.are_supported(connections[DEFAULT_DB_ALIAS]):
        _start("jobs-listener", _listen_to_postgres, on_wake, may_connect)


def flush() -> None:
    """Give the last wake-ups a moment to leave, before the process exits."""
    _publisher.is_idle.wait(0.1)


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
        self._redis: Any = None
        self._postgres: notifications.Notifications | None = None

    def add(self, queues: Collection[str]) -> None:
        self.pending.update(queues)
        if not self.has_pending.is_set():
            self.is_idle.clear()
            self.has_pending.set()
        if not self.started and self.unstarted.acquire(blocking=False):
            self.started = True
            _start("jobs-publisher", self._publish)

    def _publish(self) -> None:
        gather = GATHER_SECONDS
        while True:
            if not self.has_pending.wait(IDLE_SECONDS if self._postgres else None):
                self._disconnect()
                continue
            self.has_pending.clear()
            message = "\n".join([self.pending.pop() for _ in range(len(self.pending))])
            try:
                pause = gather if self._send(message) else UNHEARD_SECONDS
            except Exception:
                self._disconnect()
                pause = RETRY_SECONDS
            if not self.has_pending.is_set():
                self.is_idle.set()
            time.sleep(pause)
            gather = min(2 * gather, LONGEST_GATHER_SECONDS) if self.has_pending.is_set() else GATHER_SECONDS

    def _send(self, message: str) -> bool:
        """Returns whether anyone may have heard."""
        if _redis_settings() is not None:
            self._redis = self._redis or _client()
            return bool(self._redis.publish(_channel(), message))
        self._postgres = self._postgres or notifications.Notifications()
        self._postgres.notify(message)
        return True

    def _disconnect(self) -> None:
        if self._postgres:
            self._postgres.close()
        self._postgres = None


def _start(name: str, target: Callable[..., None], *args: object) -> None:
    threading.Thread(target=target, args=args, name=name, daemon=True).start()


def _listen_to_postgres(on_wake: OnWake, may_connect: Callable[[], bool]) -> None:
    """The worker itself reports an outage of the database."""
    while True:
        while not may_connect():
            time.sleep(0.05)
        with suppress(OSError), closing(notifications.Notifications()) as server:
            if server.is_through_a_pooler():
                logger.info("The database is behind a pooler, so this worker finds new jobs by polling.")
                return
            for message in server.listen(may_connect):
                on_wake(message.splitlines())
        time.sleep(RETRY_SECONDS)


def _listen_to_redis(channel: str, on_wake: OnWake) -> None:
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
                        on_wake(os.fsdecode(message["data"]).splitlines())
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
atexit.register(flush)
