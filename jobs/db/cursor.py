"""The cursor on which the engine's statements go to PostgreSQL.

Django's own would quote each document into the statement's text, and parse times in Python. It is used all
the same whenever queries are being logged or traced, so that those tools see every statement.
"""

from functools import cache
from typing import Any

from jobs.db import driver


def execute(database: Any, statement: str, params: Any, prepare: bool) -> list[tuple[Any, ...]]:
    database.close_if_health_check_failed()
    database.ensure_connection()
    if _is_watched(database):
        with database.cursor() as watched:
            watched.execute(statement, params)
            return watched.fetchall() if watched.description else []
    # It is kept with its connection, because making one takes a tenth of an enqueue.
    cursor = getattr(database, "jobs_cursor", None)
    if cursor is None or cursor.connection is not database.connection:
        cursor = database.jobs_cursor = _cursor_class()(database.connection)
    cursor.prepare = prepare
    # Django's wrapper runs `execute_wrapper`s, and is what error trackers patch.
    database.make_cursor(cursor).execute(statement, params)
    return cursor.fetchall() if cursor.pgresult.nfields else []


def _is_watched(database: Any) -> bool:
    """Tracers replace the connection's `cursor` method, or the driver's class of cursor."""
    made_by = database.connection.cursor_factory.__module__
    return database.queries_logged or "cursor" in vars(database) or not made_by.startswith("django.")


@cache
def _cursor_class() -> Any:
    driver.require()
    import psycopg

    class Cursor(psycopg.Cursor[Any]):
        prepare = False

        def execute(self, query: Any, params: Any = None, **_: Any) -> Any:
            # psycopg never prepares on a connection with no prepare_threshold, Django's default.
            return super().execute(query, params, prepare=self.prepare, binary=True)

    return Cursor
