"""Concurrency keys.

The items of a job with a key wait in that key's line, outside the index of ready work, so a long line
costs other work nothing. Only a worker moves a line, because only it knows the handler's limit. Anyone
else leaves a KeyCheck, which commits with their change and so cannot be missed.
"""

from collections.abc import Collection, Mapping
from datetime import datetime
from uuid import UUID

from jobs.core.work import HandlerLimits
from jobs.db import sql
from jobs.db.sql import Rows
from jobs.engine import items, wakeups
from jobs.models import KeyCheck, WorkItem
from jobs.models.work_item import IN_LINE

# A handler and a concurrency key.
Key = tuple[str, str]
CHECKS_PER_ROUND = 2_000
LOCK_WAIT_MS = 100
_KEY = {"handler": "text", "key": "text"}


def checks(due: Mapping[Key, datetime]) -> Rows:
    return Rows(KeyCheck, [{"handler": handler, "key": key, "due": at} for (handler, key), at in due.items()])


def review(keys: Collection[Key], now: datetime, limits: HandlerLimits) -> None:
    """Let the jobs run whose turn has come."""
    if not keys:
        return
    known = [key for key in keys if key[0] in limits]
    left = {key for key in keys if key[0] not in limits} | _admit(known, limits)
    sql.insert(checks(dict.fromkeys(left, now)))


def take_checks(handlers: Collection[str], now: datetime) -> list[Key]:
    """Remove one round of the checks that others have asked for. The caller must `review` their keys."""
    listed, param = sql.text_list(handlers)
    due = f"""
        SELECT id FROM jobs_keycheck WHERE handler {sql.any_of(listed)} AND due <= %s
        LIMIT {CHECKS_PER_ROUND} {sql.for_update(skip_locked=True)}
    """
    statement = f"DELETE FROM jobs_keycheck WHERE id {sql.any_of(due)} RETURNING handler, key"
    return sql.run(statement, [param, now], prepare=True)


def send_back(ids: Collection[UUID], until: Mapping[Key, datetime]) -> None:
    """Return locked items to the front of their lines, to be looked at again when their rates allow."""
    sql.update(WorkItem, [{"id": id} for id in ids], {"turn": items.FRONT})
    sql.insert(checks(until))


def _next_in_line(keys: Collection[Key], limits: HandlerLimits) -> dict[UUID, Key]:
    """The jobs whose turn has come, and that have items to admit."""
    # Holders sort first. With one place, a job that waits for its time keeps it, so that the order holds.
    first_in_line = f"""
        SELECT DISTINCT handler, concurrency_key, turn, job_id FROM jobs_workitem
        WHERE {IN_LINE} AND handler = {{handler}} AND concurrency_key = {{key}}
            AND ({{places}} = 1 OR stored_state <> 'scheduled')
        ORDER BY handler, concurrency_key, turn, job_id LIMIT {{places}}
    """
    inputs = [
        {"handler": handler, "key": key, "places": limits[handler].key_concurrency} for handler, key in keys
    ]
    firsts = sql.select_for_each(
        tuple[str, str, int, UUID], first_in_line, _KEY | {"places": "bigint"}, inputs
    )
    chosen = {job_id: (handler, key) for handler, key, turn, job_id in firsts if turn != items.ADMITTED}
    # A job with children may hold its key by one item while another has come back to the line.
    returned = f"""
        SELECT handler, concurrency_key, job_id FROM jobs_workitem
        WHERE {IN_LINE} AND handler = {{handler}} AND concurrency_key = {{key}}
            AND turn = {items.FRONT} AND job_id = {{job}} LIMIT 1
    """
    holders = [
        {"handler": handler, "key": key, "job": id} for handler, key, _, id in firsts if id not in chosen
    ]
    for handler, key, id in sql.select_for_each(
        tuple[str, str, UUID], returned, _KEY | {"job": "uuid"}, holders
    ):
        chosen[id] = handler, key
    return chosen


def _admit(keys: Collection[Key], limits: HandlerLimits) -> set[Key]:
    """Returns the keys that must be looked at again, because someone had locked their next job."""
    for handler in sorted({handler for handler, _ in keys}):
        sql.lock(f"jobs keys {handler}")
    if not (chosen := _next_in_line(keys, limits)):
        return set()
    # Most are single items. The rest are found by their jobs, and no more of them than a rate can start.
    queues = _let_run(list(chosen), "NOT full_row")
    if others := [{"job": id, "most": _most(limits, key)} for id, key in chosen.items() if id not in queues]:
        waiting = """
            SELECT id FROM jobs_workitem WHERE full_row AND job_id = {job}
                AND (turn <> 0 AND stored_state IN ('ready', 'scheduled')) IS TRUE LIMIT {most}
        """
        found = sql.select_for_each(tuple[UUID], waiting, {"job": "uuid", "most": "bigint"}, others)
        queues |= _let_run([id for (id,) in found], "full_row")
    wakeups.wake(set(queues.values()))
    return {key for id, key in chosen.items() if id not in queues}


def _most(limits: HandlerLimits, key: Key) -> int:
    rate = limits[key[0]].key_rate
    return rate.count if rate else 2**62


def _let_run(ids: Collection[UUID], condition: str) -> dict[UUID, str]:
    """Admit those of these items that nobody has locked. Returns their jobs, each with its queue."""
    listed, param = sql.id_list(ids)
    free = f"""
        SELECT id FROM jobs_workitem WHERE id {sql.any_of(listed)}
            AND ({condition} AND stored_state IN ('ready', 'scheduled')) IS TRUE
        {sql.for_update(skip_locked=True)}
    """
    statement = f"UPDATE jobs_workitem SET turn = 0 WHERE id {sql.any_of(free)} RETURNING job_id, queue"
    return dict(sql.select(tuple[UUID, str], statement, [param], prepare=True))
