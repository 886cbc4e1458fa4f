"""Holds what a recorder has been told, and stores it in batches once the database will have it."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from time import monotonic

from django.db import Error, connection, reset_queries
from msgspec.structs import replace
from redis import RedisError

from jobs.engine.rq.snapshots import Snapshot
from jobs.worker.rq.opening import Opener

logger = logging.getLogger("jobs")
# A batch is stored once nothing has been added for the first of these, or it is as old as the second.
QUIET_SECONDS, BATCH_SECONDS = 0.03, 0.25
RETRY_SECONDS = 0.5
# How many snapshots are held during an outage. All are in Redis's backlog too, but that may be flushed.
MAX_HELD = 2_000


class Reports:
    def __init__(self, opener: Opener) -> None:
        # How often Redis or the database could not be reached.
        self.interruptions = 0
        self.is_database_away = False
        self._opener = opener
        self._batch: list[Snapshot] = []
        self._held: list[Snapshot] = []
        self._first_added = self._last_added = self._retry_at = 0.0

    @property
    def are_waiting(self) -> bool:
        return bool(self._batch)

    @property
    def may_query(self) -> bool:
        return monotonic() >= self._retry_at

    def add(self, snapshots: Sequence[Snapshot], at_once: bool = False) -> bool:
        """One that has not been `seen` is completed by a look at Redis, just before it is stored."""
        self._last_added = monotonic()
        if not self._batch:
            self._first_added = self._last_added
        self._batch += snapshots
        if at_once:
            self.store()
        return True

    def store_if_due(self) -> None:
        now = monotonic()
        is_due = now - self._last_added >= QUIET_SECONDS or now - self._first_added >= BATCH_SECONDS
        if (self._batch and is_due) or (self._held and self.may_query):
            self.store()

    def store(self) -> None:
        server, batch, self._batch = self._opener.server, self._batch, []
        with suppress(RedisError):
            refs = list({report.ref for report in batch if not report.seen})
            seen = {snapshot.id: snapshot for snapshot in server.look(refs)}
            batch = [
                each if each.seen else replace(seen[each.id], run=each.run, meta=each.meta) for each in batch
            ]
        self._held = [*self._held[-MAX_HELD:], *batch]
        if self._held and self.may_query:
            with self.tolerated():
                if self.is_database_away:  # The backlog has every worker's reports, in order.
                    with suppress(RedisError):
                        for older in islice(server.backlog(MAX_HELD), 1):
                            self._opener.store(older)
                self._opener.store(self._held)
                self._held = []
                if self.is_database_away:
                    logger.info("RQ's jobs are being recorded again.")
                self.is_database_away = False
        if self._held:
            with suppress(RedisError):
                server.postpone(batch)

    @contextmanager
    def tolerated(self) -> Iterator[None]:
        """An error ends the block. After any but Redis's, the database is left alone for a moment."""
        try:
            yield
        except RedisError:
            self.interruptions += 1
        except Exception as error:
            if not isinstance(error, Error):
                logger.exception("Recording RQ's jobs failed. It will be tried again.")
            elif not self.is_database_away:
                logger.warning(
                    "RQ's jobs cannot be recorded now (%s). They still run.", " ".join(str(error).split())
                )
            self.interruptions += 1
            self.is_database_away, self._retry_at = True, monotonic() + RETRY_SECONDS
            with suppress(Error):
                connection.close()
        finally:
            reset_queries()
