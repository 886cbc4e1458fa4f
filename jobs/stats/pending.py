"""Cheap looks at whether there is anything to do, for workers that poll."""

from collections.abc import Collection
from typing import NamedTuple

from jobs.db import sql


class Chores(NamedTuple):
    due_work: bool
    ticks: bool
    expired_leases: bool


def chores(declared: Collection[str]) -> Chores:
    """`declared` names this worker's recurring jobs."""
    now = sql.now()
    # Each ORDER BY holds the planner to a small index, whatever the statistics say.
    statement = f"""
        SELECT
            (SELECT 1 FROM jobs_workitem WHERE stored_state = 'scheduled' AND due <= {now}
                ORDER BY due LIMIT 1),
            (SELECT 1 FROM jobs_job WHERE schedule IS NOT NULL AND next_tick <= {now}
                AND (recurring IS NULL OR recurring IN (NULL{", %s" * len(declared)}))
                ORDER BY next_tick LIMIT 1),
            (SELECT 1 FROM jobs_workitem WHERE lease IS NOT NULL AND lease_until <= {now}
                ORDER BY lease LIMIT 1)
    """
    return Chores(*map(bool, sql.run(statement, list(declared))[0]))


def leased_lanes() -> set[tuple[str, str]]:
    """The queue and handler of all work that a worker holds."""
    return set(sql.run("SELECT queue, handler FROM jobs_workitem WHERE lease IS NOT NULL ORDER BY lease"))
