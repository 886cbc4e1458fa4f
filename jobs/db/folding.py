"""Tables to which many transactions append, and whose rows one transaction replaces by their sums.

While an old snapshot is open, PostgreSQL cannot reclaim the replaced rows, and a plain scan would read them
all. So the id of the first row that can be live is stored, and every scan starts there.
"""

from collections.abc import Sequence
from time import sleep
from typing import Any

from jobs.db import sql

# The start of a scan moves on once about this many deleted rows lie after it.
DELETED_ROWS_TO_SKIP = 1_000
_WRITERS = """
    SELECT virtualtransaction FROM pg_locks
    WHERE relation = %s::text::regclass AND mode = 'RowExclusiveLock'
        AND pid IS DISTINCT FROM pg_backend_pid()
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


def live_rows(table: str) -> str:
    """For a FROM clause. It ends in a WHERE clause, which the caller may extend."""
    if not sql.on_postgres():
        return f"{table} WHERE true"
    # With two bounds that it cannot know, the planner expects a narrow range and takes the index.
    return f"{table} WHERE id BETWEEN ({_first_live_id(table)}) AND (SELECT {2**63 - 1})"


def take_rows(table: str, columns: str) -> list[tuple[Any, ...]]:
    """Delete every row, and return them."""
    start = _next_start(table)
    rows = sql.run(f"DELETE FROM {live_rows(table)} RETURNING {columns}")
    if start:
        _move_start(table, start)
    return rows


def add_up(table: str, key: str, columns: Sequence[str]) -> None:
    """Replace the rows of each key by one that holds their sums, or by none if those are zero."""
    start = _next_start(table)
    rows = live_rows(table)
    if not start:  # Otherwise every row is written again, after the new start.
        rows += f" AND ({key}) IN (SELECT {key} FROM {rows} GROUP BY {key} HAVING count(*) > 1)"
    sums = [f"sum({column})" for column in columns]
    insert = f"""
        INSERT INTO {table} ({key}, {", ".join(columns)})
        SELECT {key}, {", ".join(sums)} FROM gone GROUP BY {key} HAVING {" <> 0 OR ".join(sums)} <> 0
    """
    if sql.on_postgres():  # One statement, because other transactions commit rows between two.
        sql.run(f"WITH gone AS (DELETE FROM {rows} RETURNING *) {insert}")
    else:
        [(last,)] = sql.run(f"SELECT max(id) FROM {table}")
        sql.run(f"WITH gone AS (SELECT * FROM {rows}) {insert}")
        sql.run(f"DELETE FROM {rows} AND id <= %s", [last])
    if start:
        _move_start(table, start)


def scan_whole(table: str) -> None:
    sql.run("DELETE FROM jobs_firstliverow WHERE name = %s", [table])


def _first_live_id(table: str) -> str:
    return f"SELECT coalesce(max(row_id), 0) FROM jobs_firstliverow WHERE name = '{table}'"


def _next_start(table: str) -> int | None:
    """An id below which no more rows can appear, if starting there would save enough."""
    if not sql.on_postgres():
        return None
    [(first, last, live, isolation)] = sql.run(
        f"""SELECT ({_first_live_id(table)}),
            coalesce(pg_sequence_last_value(pg_get_serial_sequence('{table}', 'id')::regclass), 0),
            (SELECT count(*) FROM {live_rows(table)}), current_setting('transaction_isolation')"""
    )
    if last + 1 < first:  # The sequence was reset.
        scan_whole(table)
        return None
    # At a stricter level, the next statement would not see what the writers have committed since.
    if last - first < 2 * live + DELETED_ROWS_TO_SKIP or isolation != "read committed":
        return None
    return int(last) + 1 if _writers_finish(table) else None


def _writers_finish(table: str) -> bool:
    """Wait a moment for the transactions that may have drawn an id and not yet committed its row."""
    writers = set(sql.run(_WRITERS, [table]))
    for _ in range(5):
        if writers:
            sleep(0.01)
            writers &= set(sql.run(_WRITERS, [table]))
    return not writers


def _move_start(table: str, row_id: int) -> None:
    scan_whole(table)
    sql.run("INSERT INTO jobs_firstliverow (name, row_id) VALUES (%s, %s)", [table, row_id])
