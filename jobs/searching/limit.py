"""The time limit on a search, which the database itself enforces."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import OperationalError, connection, transaction

from jobs.errors import InvalidInput
from jobs.searching.errors import SearchTimeout

SECONDS = 10.0
# By this much a statement may outlast the deadline, to save setting the timeout before each one.
_SLACK_SECONDS = 0.1
_STEPS_BETWEEN_CHECKS = 10_000
# Compiling a plan takes longer than a search should. The default cost of a random read is a spinning
# disk's, at which PostgreSQL reads a million rows rather than look up five thousand.
_SETTINGS = "SELECT set_config('jit', 'off', true), set_config('random_page_cost', '1.1', true)"


@contextmanager
def time_limit(seconds: float | None = None) -> Iterator[None]:
    """Stop the reads in this block once they have taken that long together."""
    seconds = SECONDS if seconds is None else seconds
    deadline = time.monotonic() + seconds
    stopping = _on_postgresql if connection.vendor == "postgresql" else _on_sqlite
    try:
        with stopping(deadline):
            yield
    except OperationalError as error:
        if "parser stack overflow" in str(error):  # SQLite before 3.46
            raise InvalidInput("The query is nested too deeply for this SQLite. Flatten it.") from None
        if time.monotonic() < deadline:
            raise
        raise SearchTimeout(
            f"The search was stopped after {seconds:g} seconds. Narrow it with a state, a queue or "
            "a range such as updated:[-1d TO now], or use words of three letters or more."
        ) from None


@contextmanager
def _on_postgresql(deadline: float) -> Iterator[None]:
    set_at = float("-inf")

    def within_time_left(execute: Any, sql: str, params: Any, many: bool, context: Any) -> Any:
        nonlocal set_at
        if (now := time.monotonic()) - set_at > _SLACK_SECONDS:
            set_at, left = now, max(0, int((deadline - now) * 1000)) + 1
            execute(f"{_SETTINGS}, set_config('statement_timeout', '{left}', true)", None, False, context)
        return execute(sql, params, many, context)

    # Settings that are local to a transaction are safe behind a pooler. In the caller's transaction
    # only a rollback undoes them; elsewhere it would make psycopg drop its prepared statements.
    joined = connection.in_atomic_block
    with transaction.atomic():
        with connection.execute_wrapper(within_time_left):
            yield
        transaction.set_rollback(joined)


@contextmanager
def _on_sqlite(deadline: float) -> Iterator[None]:
    connection.ensure_connection()
    connection.connection.set_progress_handler(lambda: time.monotonic() > deadline, _STEPS_BETWEEN_CHECKS)
    try:
        yield
    finally:
        connection.connection.set_progress_handler(None, 0)
