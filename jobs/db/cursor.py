"""The cursor on which the engine's statements go to PostgreSQL.

Django's own would quote each document into the statement's text, and parse times in Python.
"""

from functools import cache
from typing import Any

from jobs.db import driver


def execute(database: Any, statement: str, params: Any, prepare: bool) -> list[tuple[Any, ...]]:
    database.close_if_health_check_failed()
    database.ensure_connection()
    # It is kept with its connection, because making one takes a tenth of an enqueue.
    cursor = getattr(database, "jobs_cursor", None)
    if cursor is None or cursor.connection is not database.connection:
        cursor = database.jobs_cursor = _cursor_class()(database.connection)
    cursor.prepare = prepare
    with database.wrap_database_errors:
        if database.queries_logged:
            database.make_debug_cursor(cursor).execute(statement, params)
        elif database.execute_wrappers or database.needs_rollback:
            database.make_cursor(cursor).execute(statement, params)
        else:  # Django's wrapper would have nothing to do.
            cursor.execute(statement, params)
        return cursor.fetchall() if cursor.pgresult.nfields else []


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
