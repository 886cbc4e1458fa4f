"""The one place where jobs end or come back, and so the one place that releases what waited for them."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from jobs.core.states import CANCELLED
from jobs.core.work import NO_HANDLERS, Ending, HandlerLimits
from jobs.db import sql
from jobs.db.sql import Row
from jobs.engine import dependencies, executions, keys
from jobs.engine.dependencies import Verdicts
from jobs.engine.keys import Key
from jobs.models import Job
from jobs.stats import counts


def store(
    changes: Sequence[Row],
    now: datetime,
    endings: Sequence[Ending] = (),
    *,
    shared: Mapping[str, Any] = {},
    touched_keys: Iterable[Key] = (),
    limits: HandlerLimits = NO_HANDLERS,
) -> None:
    """Write changes to jobs, each a row with its `id` and its `stored_state` unless that is `shared`.

    `touched_keys` are the concurrency keys whose lines may now move. Without its handler's `limits`, a
    key is left for a worker to look at.
    """
    sql.update(Job, changes, {"updated": now, **shared})
    if endings:
        counts.record_endings(endings, now)
    states = ((row["id"], row.get("stored_state") or shared["stored_state"]) for row in changes)
    verdicts = dependencies.follow([row["id"] for row in changes], states)
    release(verdicts, now, touched_keys, limits)


def release(
    verdicts: Verdicts, now: datetime, touched_keys: Iterable[Key] = (), limits: HandlerLimits = NO_HANDLERS
) -> None:
    """Start or cancel the jobs whose dependencies have decided them, then let the keys' lines move."""
    touched = set(touched_keys)
    while verdicts.run or verdicts.cancel:
        opened = executions.open_executions(verdicts.run, now, keep_delay=True)
        touched |= opened.keys
        sql.update(Job, opened.rows, {"updated": now})
        cancelled = list(verdicts.cancel)
        sql.update(
            Job,
            [{"id": id} for id in cancelled],
            {"stored_state": CANCELLED, "updated": now, "finished": now},
        )
        dependencies.record_cancellations(verdicts.cancel, now)
        verdicts = dependencies.follow(cancelled, ((id, CANCELLED) for id in cancelled))
    keys.review(touched, now, limits)
