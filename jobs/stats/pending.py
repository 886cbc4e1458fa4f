"""Cheap looks at whether there is anything to do, for workers that poll."""

from collections.abc import Collection
from typing import NamedTuple

from jobs.db import sql
from jobs.models.work_item import any_lease


class Due(NamedTuple):
    due_work: bool
    ticks: bool
    expired_leases: bool


def due(declared: Collection[str]) -> Due:
    """Which maintenance has something to do. `declared` names this worker's recurring jobs."""
    now = sql.now()
    # Each ORDER BY names the small index that answers it.
    statement = f"""
        SELECT
            (SELECT 1 FROM jobs_workitem WHERE stored_state = 'scheduled' AND due <= {now}
                ORDER BY due LIMIT 1),
            (SELECT 1 FROM jobs_job WHERE schedule IS NOT NULL AND next_tick <= {now}
                AND (recurring IS NULL OR recurring IN (NULL{", %s" * len(declared)}))
                ORDER BY next_tick LIMIT 1),
            (SELECT 1 FROM jobs_lease WHERE expires <= {now} LIMIT 1)
    """
    with sql.indexed_reads():
        return Due(*map(bool, sql.run(statement, list(declared))[0]))


def leased_lanes() -> set[tuple[str, str]]:
    """The queue and handler of all work that a worker holds."""
    leases = any_lease()
    with sql.indexed_reads():
        return set(
            sql.run(f"SELECT queue, handler FROM jobs_workitem WHERE lease IS NOT NULL AND lease {leases}")
        )


def key_checks(handlers: Collection[str]) -> bool:
    """Whether a concurrency key of one of these handlers waits for a worker to look at it."""
    listed, param = sql.text_list(handlers)
    statement = (
        f"SELECT 1 FROM jobs_keycheck WHERE handler {sql.any_of(listed)} AND due <= {sql.now()} LIMIT 1"
    )
    return bool(sql.run(statement, [param]))
