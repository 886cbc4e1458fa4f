"""Stores outcomes. While the worker is busy, a thread does it on a second connection."""

import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from time import monotonic
from uuid import UUID

from jobs.core.work import HandlerLimits, Report
from jobs.db import sessions
from jobs.declaring.registry import registry
from jobs.engine.settle import settle
from jobs.worker import outcomes
from jobs.worker.database import Database, is_passing, one_line
from jobs.worker.holdings import Holdings
from jobs.worker.outcomes import logger

MOST_AT_ONCE = 2_000
AGAIN_SECONDS = 0.05
# After the second connection fails, the first does everything for this long.
ALONE_SECONDS = 10
IDLE_SECONDS = 10


@dataclass
class _Stored:
    reports: list[Report] = field(default_factory=list)
    ended: dict[UUID, bool] = field(default_factory=dict)
    # To be sent again.
    left: list[Report] = field(default_factory=list)
    met_an_outage: bool = False


class ResultWriter:
    def __init__(
        self,
        database: Database,
        holdings: Holdings,
        on_stored: Callable[[dict[UUID, bool]], None],
        ring: Callable[[], None],
    ) -> None:
        self.limits: HandlerLimits = {}
        self._database = database
        self._holdings = holdings
        self._on_stored = on_stored
        self._ring = ring
        self._thread: ThreadPoolExecutor | None = None
        self._second: Database | None = None
        self._storing: Future[_Stored] | None = None
        self._left: list[Report] = []
        self._again_at = self._used_at = 0.0
        # SQLite has one writer at a time, so nothing would overlap.
        self._alone_until = 0 if sessions.has_a_server(database.connection) else math.inf

    @property
    def next_due(self) -> float:
        if self._storing:
            return math.inf
        return 0 if self._holdings.reports else self._again_at if self._left else math.inf

    def store(self, is_busy: Callable[[], bool]) -> None:
        """Store what has been reported. If `is_busy()`, the caller has other things to do meanwhile."""
        if self._storing:
            if not self._storing.done():
                return
            stored, self._storing = self._storing.result(), None
            if stored.met_an_outage:
                self._alone_until = monotonic() + ALONE_SECONDS
            self._take_in(stored)
        now = monotonic()
        if not self._database.is_ready or now < self.next_due:
            if self._thread and (now > self._used_at + IDLE_SECONDS or not self._database.is_ready):
                self.close()
            return
        in_thread = now >= self._alone_until and is_busy()
        reports = self._holdings.reports[:MOST_AT_ONCE]
        del self._holdings.reports[:MOST_AT_ONCE]
        if now >= self._again_at:
            reports, self._left = self._left + reports, []
        if in_thread:
            self._used_at = now
            self._thread = self._thread or ThreadPoolExecutor(1, "jobs-result-writer")
            self._storing = self._thread.submit(self._store_in_thread, reports)
            self._storing.add_done_callback(lambda _: self._ring())
        else:
            self._take_in(_store(self._database, reports, self.limits))

    def close(self) -> None:
        """Give up the second connection."""
        if self._thread:
            if self._second:
                self._thread.submit(self._second.close)
            self._thread.shutdown(wait=not self._storing)
        self._thread = self._second = None

    def _store_in_thread(self, reports: list[Report]) -> _Stored:
        self._second = self._second or Database(is_quiet=True)
        return _store(self._second, reports, self.limits)

    def _take_in(self, stored: _Stored) -> None:
        self._holdings.release(stored.reports)
        if stored.left:
            self._left += stored.left
            self._again_at = monotonic() + AGAIN_SECONDS
        if stored.reports:
            self._on_stored(stored.ended)


def _store(database: Database, reports: list[Report], limits: HandlerLimits) -> _Stored:
    """Halves the reports that the database refuses, until it has found the ones at fault."""
    stored, parts = _Stored(), [reports]
    with database.tolerated("store outcomes"):
        while parts:
            part = parts[-1]
            try:
                ended, deferred = settle(part, limits)
            except Exception as error:
                if is_passing(error):
                    raise
                half = len(part) // 2
                parts[-1:] = [part[half:], part[:half]] if half else _in_its_place(part[0], error, stored)
            else:
                parts.pop()
                waiting = {id(report.work) for report in deferred}
                stored.reports += [each for each in part if id(each.work) not in waiting] if waiting else part
                stored.ended |= ended
                stored.left += deferred
    stored.left += [report for part in parts for report in part]
    stored.met_an_outage = not database.is_ready
    return stored


def _in_its_place(report: Report, error: Exception, stored: _Stored) -> list[list[Report]]:
    """Fail a job whose outcome the database refuses. If it refuses that too, let the lease run out."""
    work, outcome = report.work, report.outcome
    problem = outcomes.OutcomeNotStored(one_line(error))
    if outcome and not (outcome.error or "").startswith(type(problem).__name__):
        problem.__cause__ = error
        failed = outcomes.failure(
            work, registry.handlers[work.handler], outcome.started, outcome.finished, problem
        )
        return [[Report(report.batch, work, failed)]]
    logger.error("Could not store anything about job %s: %s", work.job_id, one_line(error))
    stored.reports.append(report)
    return []
