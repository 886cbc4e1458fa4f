"""Where the ready work is. A lane is the ready items of one queue, handler and priority, oldest first."""

from datetime import datetime
from uuid import UUID

from msgspec import Struct

from jobs.db import sql

CLAIMABLE = "stored_state = 'ready' AND lease IS NULL AND turn = 0"
NOT_PAUSED = "queue NOT IN (SELECT name FROM jobs_pausedqueue)"
FIRST_ID = UUID(int=0)


class Lane(Struct, array_like=True, gc=False):
    """A lane, and the place in it where the search for work starts."""

    queue: str
    handler: str
    rank: int
    due: datetime
    id: UUID = FIRST_ID


def ready_lanes(paused_too: bool = True) -> list[Lane]:
    """The first item of each lane, at one index probe a lane."""
    first = (
        f"SELECT id FROM jobs_workitem WHERE {CLAIMABLE} {{}} ORDER BY queue, handler, rank, due, id LIMIT 1"
    )
    # SQLite would answer a plain `>` by walking the whole lane.
    onward = "AND (queue, handler, rank) >= (head.queue, head.handler, head.rank + 1)"
    statement = f"""
        WITH RECURSIVE heads (id) AS (
            SELECT ({first.format("")})
            UNION ALL
            SELECT (SELECT ({first.format(onward)}) FROM jobs_workitem head WHERE id = heads.id)
            FROM heads WHERE heads.id IS NOT NULL
        )
        SELECT queue, handler, rank, {sql.time("due")}, id FROM jobs_workitem
        WHERE id {sql.any_of("SELECT id FROM heads")} {"" if paused_too else f"AND {NOT_PAUSED}"}
    """
    with sql.indexed_reads():
        return sql.select(Lane, statement, prepare=True)


def lanes_changed_since(moment: datetime) -> list[Lane]:
    """The lanes of the jobs that have become ready since then, each with the earliest due time of those."""
    statement = f"""
        SELECT queue, handler, -priority, {sql.time("min(preferred_start_time)")} FROM jobs_job
        WHERE updated > %s AND (stored_state = 'ready') IS TRUE GROUP BY 1, 2, 3
    """
    return sql.select(Lane, statement, [moment])
