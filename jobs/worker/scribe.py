"""Stores a large batch on a second connection, while the supervisor claims and runs the next one."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from time import monotonic, sleep
from uuid import UUID

from django.db import Error, connection, connections, reset_queries

from jobs.core.work import Batch
from jobs.db import sql
from jobs.engine.settle import Report, settle
from jobs.worker.outage import RETRY_SECONDS

# Only a worker that is draining quick jobs gains enough to be worth a connection.
SMALLEST_BATCH = 200


class Scribe:
    def __init__(self, on_ended: Callable[[dict[UUID, bool]], None]) -> None:
        self._on_ended = on_ended
        self._thread: ThreadPoolExecutor | None = None
        self._storing: Future[dict[UUID, bool]] | None = None

    def take(self, batch: Batch, reports: Sequence[Report], lease_ends: float) -> bool:
        """Wait for the previous batch, then begin on this one. False leaves it to the caller."""
        if self._storing:
            storing, self._storing = self._storing, None
            self._on_ended(storing.result())
        # SQLite has one writer at a time, so nothing would overlap.
        if len(reports) < SMALLEST_BATCH or not sql.on_postgres():
            return False
        self._thread = self._thread or ThreadPoolExecutor(1, "jobs-scribe")
        self._storing = self._thread.submit(_store, batch, reports, lease_ends)
        return True

    def finish(self) -> bool:
        """Wait for what is being stored, and give up the connection. Returns whether there was any."""
        thread, storing, self._thread, self._storing = self._thread, self._storing, None, None
        if thread:
            thread.submit(connections.close_all)
            thread.shutdown()
        if storing:
            self._on_ended(storing.result())
        return storing is not None


def _store(batch: Batch, reports: Sequence[Report], lease_ends: float) -> dict[UUID, bool]:
    reset_queries()
    while monotonic() < lease_ends:
        try:
            return settle(batch, reports)
        except Error:  # The supervisor meets the same outage, and reports it.
            with suppress(Error):
                connection.close()
            sleep(RETRY_SECONDS)
    return {}
