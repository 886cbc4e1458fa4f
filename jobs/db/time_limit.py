"""A deadline for reads, which the database itself enforces."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from django.db import DEFAULT_DB_ALIAS, OperationalError, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper

# By this much a statement may outlast the deadline, to save setting the timeout before each one.
_SLACK_SECONDS = 0.1
_STEPS_BETWEEN_CHECKS = 10_000
# Compiling a plan takes longer than a search should. The default cost of a random read is a spinning
# disk's, at which PostgreSQL reads a million rows rather than look up five thousand.
_SETTINGS = (
    "SELECT set_config('jit', 'off', true), set_config('random_page_cost', '1.1', true), "
    "set_config('statement_timeout', %s, true)"
)


def stop_at(deadline: float) -> AbstractContextManager[None]:
    """Statements in this block raise OperationalError once `time.monotonic()` has passed the deadline."""
    database = connections[DEFAULT_DB_ALIAS]
    return (_on_postgresql if database.vendor == "postgresql" else _on_sqlite)(database, deadline)


def is_nested_too_deeply(error: OperationalError) -> bool:
    return "parser stack overflow" in str(error)  # SQLite before 3.46


@contextmanager
def _on_postgresql(database: BaseDatabaseWrapper, deadline: float) -> Iterator[None]:
    set_at = float("-inf")

    def within_time_left(execute: Callable[..., Any], sql: str, params: Any, many: bool, context: Any) -> Any:
        nonlocal set_at
        if (now := time.monotonic()) - set_at > _SLACK_SECONDS:
            set_at, left = now, max(0, int((deadline - now) * 1000)) + 1
            execute(_SETTINGS, [str(left)], False, context)
        return execute(sql, params, many, context)

    # Settings that are local to a transaction are safe behind a pooler. In the caller's transaction
    # only a rollback undoes them; elsewhere it would make psycopg drop its prepared statements.
    joined = database.in_atomic_block
    with transaction.atomic():
        with database.execute_wrapper(within_time_left):
            yield
        transaction.set_rollback(joined)


@contextmanager
def _on_sqlite(database: BaseDatabaseWrapper, deadline: float) -> Iterator[None]:
    database.ensure_connection()
    database.connection.set_progress_handler(lambda: time.monotonic() > deadline, _STEPS_BETWEEN_CHECKS)
    try:
        # SQLite does its work as rows are fetched, where a raw cursor raises the driver's own errors.
        with database.wrap_database_errors:
            yield
    finally:
        database.connection.set_progress_handler(None, 0)
