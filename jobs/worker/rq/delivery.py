"""Gets snapshots into the database, or else into Redis's backlog. It never raises: RQ must go on."""

import asyncio
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from time import monotonic

from django.db import DEFAULT_DB_ALIAS, Error, connections, transaction
from redis import RedisError

from jobs.engine.rq.redis import Server
from jobs.engine.rq.snapshots import Snapshot

logger = logging.getLogger("jobs")
# A database that takes long to fail is left alone for this many times as long, so that it slows few enqueues.
REST = 10
SLOW_SECONDS = 0.5

# A worker sets this for its own process and its job's. Returns whether the snapshots were taken.
forward: Callable[[Sequence[Snapshot], bool], bool] | None = None
_resting_until = 0.0
_is_failing = False
# Sessions that a forked process has inherited. To close one would end it for the parent too.
_inherited: list[object] = []


@contextmanager
def harmless() -> Iterator[None]:
    """An error in recording a job must not become an error in RQ."""
    try:
        yield
    except RedisError:
        pass  # The next round of maintenance will see what this could not.
    except Exception as error:
        if type(error).__module__.startswith("rq."):  # The job's own timeout, or an order to stop.
            raise
        logger.exception("An RQ job could not be recorded.")


def deliver(server: Server, snapshots: Sequence[Snapshot], are_new: bool = False) -> None:
    def write() -> None:
        from jobs.engine.rq import records  # This module may be imported before the models are.

        (records.add if are_new else records.store)(snapshots)

    if snapshots and not (forward and forward(snapshots, are_new)) and not when_possible(write):
        server.postpone(snapshots)


def when_possible(write: Callable[[], object]) -> bool:
    """Returns whether it has been done. Inside a transaction it is done after the commit, if there is one.

    Redis is no part of the caller's transaction, so a rollback must not undo the record. And a worker
    must not wait for a row that the transaction has locked.
    """
    database = connections[DEFAULT_DB_ALIAS]
    if database.in_atomic_block:
        with suppress(Exception):  # Django's tests may forbid even this.
            transaction.on_commit(lambda: _attempt(write))
        return False
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return _attempt(write)

    def write_and_disconnect() -> bool:
        try:
            return _attempt(write)
        finally:
            connections[DEFAULT_DB_ALIAS].close()

    with ThreadPoolExecutor(1) as thread:  # Django refuses queries in an event loop's thread.
        return thread.submit(write_and_disconnect).result()


def _attempt(write: Callable[[], object]) -> bool:
    global _resting_until, _is_failing
    database, began = connections[DEFAULT_DB_ALIAS], monotonic()
    if began < _resting_until:
        return False
    # A program that forks may never have had a database session before it had these classes.
    pid, session = getattr(database, "jobs_opened_by", (None, None))
    if session is not None and session is database.connection and pid != os.getpid():
        _inherited.append(session)
        database.connection = None
    was_connected = database.connection is not None
    try:
        if was_connected and not database.autocommit:
            return False
        write()
    except Exception as error:
        if type(error).__module__.startswith("rq."):
            raise
        if isinstance(error, Error) and database.connection is not None and not database.is_usable():
            with suppress(Error):
                database.close()
            if was_connected:  # The database has restarted since this session began.
                return _attempt(write)
        if (spent := monotonic() - began) > SLOW_SECONDS:
            _resting_until = monotonic() + REST * min(spent, 6)
        if not _is_failing:
            logger.warning(
                "RQ's jobs cannot be recorded now (%s). A worker will catch up.", " ".join(str(error).split())
            )
        _is_failing = True
        return False
    if not was_connected:
        database.jobs_opened_by = os.getpid(), database.connection  # type: ignore[attr-defined]
    _is_failing = False
    return True
