"""For writes that are not worth waiting for, such as the time at which a key was last used."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db import DatabaseError, transaction

from jobs.db import sql


@contextmanager
def unless_busy() -> Iterator[None]:
    """Gives up the writes inside if they would wait for a lock, or if the database is read-only."""
    if sql.on_postgres():
        with suppress(DatabaseError), transaction.atomic():
            sql.run("SET LOCAL lock_timeout = '10ms'")
            yield
        return
    [(timeout,)] = sql.run("PRAGMA busy_timeout")
    sql.run("PRAGMA busy_timeout = 10")
    try:
        with suppress(DatabaseError):
            yield
    finally:
        sql.run(f"PRAGMA busy_timeout = {timeout}")
