"""Transactions and named locks."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import UTC, datetime
from time import sleep
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections, transaction

from jobs.core.conf import setting
from jobs.db.sql.dialect import on_postgres
from jobs.db.sql.reading import run

# This frees the locks of a process that freezes inside a transaction.
_BEGIN = (
    "SELECT clock_timestamp(), set_config('idle_in_transaction_session_timeout', %s, true), "
    "set_config('lock_timeout', %s, true)"
)
# A queue's tables outgrow their statistics in seconds, so the planner is held to the indexes.
_BY_INDEX = "".join(
    f", set_config('{name}', 'off', true)"
    for name in ("enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin", "jit")
)


@contextmanager
def atomic(by_index: bool = True, lock_wait_ms: int = 0) -> Iterator[datetime]:
    """A transaction, and the database's time. On SQLite it holds the write lock from the start.

    On PostgreSQL, a wait for a lock that outlasts `lock_wait_ms` raises, if that is given.
    """
    database = connections[DEFAULT_DB_ALIAS]
    if database.vendor != "postgresql":
        with transaction.atomic():
            run("DELETE FROM jobs_pausedqueue WHERE 0")
            yield datetime.now(UTC)
    elif database.in_atomic_block:  # The rest of the caller's transaction must not inherit our settings.
        with transaction.atomic():
            yield run("SELECT clock_timestamp()")[0][0].astimezone(UTC)
    else:
        idle_ms = int(max(5, setting("JOBS_LEASE_SECONDS") / 3) * 1000)
        with _read_committed(database), transaction.atomic():
            begun = run(_BEGIN + _BY_INDEX * by_index, [str(idle_ms), str(lock_wait_ms)], prepare=True)
            yield begun[0][0].astimezone(UTC)


def indexed_reads() -> AbstractContextManager[object]:
    """Holds PostgreSQL's planner to the indexes, as `atomic` does, and takes no lock on SQLite."""
    return atomic() if on_postgres() and not connections[DEFAULT_DB_ALIAS].in_atomic_block else nullcontext()


@contextmanager
def _read_committed(database: Any) -> Iterator[None]:
    """The engine reads after it locks, and must then see what the last holder of the lock wrote."""
    from psycopg import IsolationLevel

    database.close_if_health_check_failed()
    database.ensure_connection()
    raw = database.connection
    if raw.pgconn.transaction_status:  # Autocommit is off, and the caller's transaction has begun.
        yield
        return
    chosen, raw.isolation_level = raw.isolation_level, IsolationLevel.READ_COMMITTED
    try:
        yield
    finally:
        if not raw.pgconn.transaction_status:
            raw.isolation_level = chosen


def sees_old_snapshot() -> bool:
    """Whether the current transaction is blind to what others have committed since it began."""
    return on_postgres() and run("SHOW transaction_isolation")[0][0] in ("repeatable read", "serializable")


@contextmanager
def outside_transaction() -> Iterator[None]:
    """Queries in this block use a second connection, and so see what is committed now."""
    original = connections[DEFAULT_DB_ALIAS]
    second = connections[DEFAULT_DB_ALIAS] = original.copy()
    try:
        yield
    finally:
        connections[DEFAULT_DB_ALIAS] = original
        second.close()


def let_others_write() -> None:
    """Call between back-to-back transactions: SQLite's waiting writers poll, and would never get a turn."""
    if not on_postgres():
        sleep(0.02)


def try_lock(name: str) -> bool:
    """Take a named lock until the transaction ends, unless it is taken."""
    return not on_postgres() or run("SELECT pg_try_advisory_xact_lock(hashtextextended(%s, 0))", [name])[0][0]


def lock(name: str) -> None:
    if on_postgres():
        run("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [name])
