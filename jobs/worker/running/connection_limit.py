"""Holds a process with many threads to a few database connections.

Django gives each thread its own. At the limit, a thread takes over one that is idle: outside a transaction,
with no open cursor, and with no state in its session. Its last user gets another when it next needs one.
"""

import functools
import os
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from time import monotonic, sleep
from typing import Any

from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper

from jobs.db import sessions
from jobs.worker.running.attempt import RunningAttempt, running_attempt
from jobs.worker.running.databases import session_of

# An attempt that holds a connection and waits this long for a second may be waiting for itself.
DEADLOCK_SECONDS = 1


def limit_connections(most: int) -> None:
    create = connections.create_connection
    gates = {alias: _Gate(most) for alias in connections}

    def create_limited(alias: str) -> BaseDatabaseWrapper:
        database = create(alias)
        if alias in gates and sessions.has_a_server(database) and not sessions.is_pooled(database):
            _Borrower(database, gates[alias])
        return database

    connections.create_connection = create_limited  # type: ignore[method-assign]


class _Borrower:
    """Wraps the methods of one thread's connection, to know when it is idle."""

    def __init__(self, database: Any, gate: "_Gate") -> None:
        self.database = database
        self.session = session_of(database)
        self.attempt: RunningAttempt | None = None
        self._gate = gate
        self._depth = 0
        self._cursors: weakref.WeakSet[Any] = weakref.WeakSet()
        self._connect, self._create_cursor = database.get_new_connection, database.create_cursor
        self._ensure_connection = database.ensure_connection
        database.get_new_connection, database.create_cursor = self._get_connection, self._get_cursor
        database.ensure_connection = self._ensure
        for name in (
            *("_cursor", "close", "commit", "connect", "ensure_connection", "get_autocommit", "is_usable"),
            *("rollback", "set_autocommit", "close_if_health_check_failed", "close_if_unusable_or_obsolete"),
        ):
            setattr(database, name, functools.partial(self._locked, getattr(database, name)))

    @property
    def is_idle(self) -> bool:
        database, session = self.database, self.session
        is_in_use = session.has_state or session.is_in_raw_use or not database.autocommit
        has_cursors = not all(getattr(cursor, "closed", False) for cursor in self._cursors)
        return not (is_in_use or has_cursors or sessions.is_in_a_transaction(database))

    def _locked(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        with self.session.lock:
            self._depth += 1
            try:
                return method(*args, **kwargs)
            finally:
                self._depth -= 1

    def _ensure(self) -> None:
        self._ensure_connection()
        self.attempt = running_attempt()
        if self._depth == 1:
            self.session.is_in_raw_use = True

    def _get_cursor(self, name: str | None = None) -> Any:
        cursor = self._create_cursor(name)
        self._cursors.add(cursor)
        return cursor

    def _get_connection(self, parameters: dict[str, Any]) -> Any:
        self._cursors.clear()
        return self._gate.admit(self) or self._connect(parameters)


class _Gate:
    def __init__(self, most: int) -> None:
        self._most = most
        self.clear()
        os.register_at_fork(after_in_child=self.clear)

    def clear(self) -> None:
        # Oldest first. Only the thread at the head of the line changes them.
        self._holders: list[_Borrower] = []
        self._line = threading.Lock()

    def admit(self, borrower: _Borrower) -> Any:
        """Wait for a turn. Returns a connection to take over, or None for leave to open one."""
        attempt = running_attempt()
        began = waited_to = monotonic()

        def is_stuck() -> bool:
            nonlocal waited_to
            if attempt:  # The wait is not the handler's doing.
                attempt.deadline += monotonic() - waited_to
            waited_to = monotonic()
            has_one = any(each.attempt is attempt and each is not borrower for each in self._holders[:])
            return bool(attempt) and has_one and waited_to > began + DEADLOCK_SECONDS

        while not self._line.acquire(timeout=0.1):
            if is_stuck():
                self._holders.append(borrower)
                return None
        try:
            if borrower in self._holders:
                self._holders.remove(borrower)
            while not (turn := self._find_room(borrower)) and not is_stuck():
                sleep(0.001)
            self._holders.append(borrower)
            return turn[0] if turn else None
        finally:
            self._line.release()

    def _find_room(self, borrower: _Borrower) -> tuple[Any] | None:
        for holder in self._holders[:]:
            if len(self._holders) < self._most:
                break
            if holder.session.lock.acquire(blocking=False):
                try:
                    if raw := self._take_from(holder, borrower):
                        return (raw,)
                finally:
                    holder.session.lock.release()
        return (None,) if len(self._holders) < self._most else None

    def _take_from(self, holder: _Borrower, borrower: _Borrower) -> Any:
        old, new = holder.database, borrower.database
        raw, is_idle = old.connection, old.connection is not None and holder.is_idle
        if raw is not None and not is_idle and holder.session.thread.is_alive():
            return None
        self._holders.remove(holder)
        old.connection = None
        # Another backend may remember things about its session, as one for tenants does its schema.
        is_plain = type(old).__module__.startswith("django.")
        if is_idle and is_plain and not old.errors_occurred and len(self._holders) < self._most:
            new.close_at, new.health_check_done = old.close_at, old.health_check_done
            new.health_check_enabled = old.health_check_enabled
            return raw
        with suppress(Exception):
            raw.close()
        return None
