"""Looks after the database connections of a handler process, between attempts and across forks."""

import os
import threading
import weakref
from collections.abc import Callable, Collection
from contextlib import suppress
from time import monotonic
from typing import Any

from django.db import Error, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created

from jobs.db import sessions
from jobs.errors import Stopped
from jobs.worker.outcomes import TransactionLeftOpen

# With CONN_MAX_AGE = 0, connecting again for each quick job would cost more than the job.
SHORTEST_LIFE_SECONDS = 1


class Session:
    """What is known about one thread's connection to one database. It is also an execute wrapper."""

    def __init__(self) -> None:
        self.thread = threading.current_thread()
        # While it is held, no other thread takes the connection over.
        self.lock = threading.RLock()
        # It holds a setting, a lock or a temporary table.
        self.has_state = False
        # Code has asked for the driver's own connection, and has not run a statement since.
        self.is_in_raw_use = False
        self._is_executing = self._must_stop = False
        self._cancelling = threading.Lock()

    def __call__(self, execute: Callable[..., Any], statement: Any, *arguments: Any) -> Any:
        self.has_state = self.has_state or sessions.changes_the_session(statement)
        try:
            self._is_executing = True
            return execute(statement, *arguments)
        finally:
            with self._cancelling:
                self._is_executing = self.is_in_raw_use = False
            if self._must_stop:
                self._must_stop = False
                raise Stopped

    def stop_statement(self, database: BaseDatabaseWrapper) -> bool:
        """Cancel the statement that its thread is waiting for, if any, which then raises `Stopped`."""

        def cancel() -> None:
            sessions.cancel_statement(database)
            self._cancelling.release()  # Not before, or the next statement might be the one cancelled.

        self._cancelling.acquire()
        if not self._is_executing:
            self._cancelling.release()
            return False
        self._must_stop = True
        threading.Thread(target=cancel, daemon=True).start()
        return True


class _Thread(threading.local):
    def __init__(self) -> None:
        self.databases: list[BaseDatabaseWrapper] = []


_sessions: weakref.WeakKeyDictionary[BaseDatabaseWrapper, Session] = weakref.WeakKeyDictionary()
_thread = _Thread()
_inherited: list[object] = []


def watch() -> None:
    connection_created.connect(_on_connection)
    os.register_at_fork(after_in_child=_disown)


def session_of(database: BaseDatabaseWrapper) -> Session:
    if not (session := _sessions.get(database)):
        session = _sessions[database] = Session()
        database.execute_wrappers.insert(0, session)
    return session


def check_before_next_use() -> None:
    """A server may have dropped any idle connection, including that of a handler's long-lived thread."""
    for database, session in _open():
        if database.autocommit and not session.has_state:
            database.health_check_enabled, database.health_check_done = True, False


def clean_up(drop: bool = False) -> TransactionLeftOpen | None:
    """After an attempt, drop each connection of this thread that is unfit for the next."""
    problem = None
    for database in _thread.databases:
        if database.connection is not None:
            with _sessions[database].lock:
                problem = _clean_up(database, drop) or problem
    return problem


def stop_statements(threads: Collection[int]) -> set[int | None]:
    """Stop those of these threads that are waiting for the database, and return them.

    An exception raised in the middle of the driver would leave the connection useless to `finally` blocks.
    """
    theirs = [(database, session) for database, session in _open() if session.thread.ident in threads]
    return {session.thread.ident for database, session in theirs if session.stop_statement(database)}


def _clean_up(database: BaseDatabaseWrapper, drop: bool) -> TransactionLeftOpen | None:
    if database.connection is None:
        return None
    session = _sessions[database]
    is_open = sessions.is_in_a_transaction(database)
    is_old = database.close_at is not None and monotonic() > database.close_at + SHORTEST_LIFE_SECONDS
    is_spoiled = database.errors_occurred or not database.autocommit or session.has_state
    if drop or is_open or is_old or is_spoiled or sessions.is_pooled(database):
        database.in_atomic_block = database.closed_in_transaction = False
        database.atomic_blocks = []
        with suppress(Error):
            database.close()
    session.has_state = session.is_in_raw_use = False
    database.queries_log.clear()
    if is_open:
        return TransactionLeftOpen(
            f"the handler left a transaction open on {database.alias!r}; it was rolled back"
        )
    return None


def _open() -> list[tuple[BaseDatabaseWrapper, Session]]:
    found = (reference() for reference in _sessions.keyrefs())
    return [(each, _sessions[each]) for each in found if each and each.connection is not None]


def _on_connection(connection: BaseDatabaseWrapper, **_: object) -> None:
    # This receiver is the last, and what the project's own have set up is meant to stay.
    session_of(connection).has_state = False
    if connection not in _thread.databases:
        _thread.databases.append(connection)


def _disown() -> None:
    """A fork must neither use nor close its parent's sessions."""
    for database, session in _open():
        is_ours = session.thread is threading.current_thread()
        if is_ours and not sessions.has_a_server(database) and not sessions.is_in_a_transaction(database):
            database.connection.close()  # SQLite would take this copy's file locks for real ones.
        _inherited.append(database.connection)
        database.connection = None
        database.in_atomic_block, database.atomic_blocks = False, []
    for database in connections.all(initialized_only=True):
        if pools := getattr(database, "_connection_pools", None):
            _inherited.append(dict(pools))
            pools.clear()
