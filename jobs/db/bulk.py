"""What reading or writing very many rows needs from each database."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import connection, transaction
from django.db.models import F, TextField
from django.db.models.functions import Cast

from jobs.db import sql


@contextmanager
def snapshot() -> Iterator[None]:
    """A transaction that sees one moment and holds up no writer."""
    if connection.in_atomic_block:
        yield
    elif sql.on_postgres():
        with transaction.atomic():
            sql.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            sql.run("SET LOCAL jit = off")
            sql.run("SET LOCAL cursor_tuple_fraction = 1")  # Each cursor is read to its end.
            allow_pauses()
            yield
    else:
        sql.run("BEGIN DEFERRED")  # Django's own transactions may be set to take the write lock.
        try:
            yield
        finally:
            connection.connection.rollback()


def stream(statement: str, params: Sequence[Any], rows_at_once: int) -> Generator[list[Any], None, None]:
    with connection.chunked_cursor() as cursor:
        cursor.execute(statement, params)
        while rows := cursor.fetchmany(rows_at_once):
            yield rows


def by_id() -> F | Cast:
    """To order records by their ids, which they select as text."""
    # SQLite reads the whole of a union unless its order is one of the selected columns.
    return F("id") if sql.on_postgres() else Cast(F("id"), TextField())


def allow_pauses() -> None:
    """Let this transaction stand idle while a file is read or written."""
    if sql.on_postgres():
        sql.run("SET LOCAL idle_in_transaction_session_timeout = 0")


def analyze(models: Iterable[sql.Model]) -> None:
    """After a large change, PostgreSQL's statistics would mislead it until its next autovacuum."""
    if sql.on_postgres():
        sql.run(f"ANALYZE {', '.join(model._meta.db_table for model in models)}")
