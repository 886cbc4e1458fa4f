"""One batch, from its claim until every item is settled."""

import logging
import math
from collections.abc import Callable
from time import monotonic
from uuid import UUID

from uuid_utils.compat import uuid7

from jobs.core.work import START_WITHIN_SECONDS, Batch, Outcome, Work
from jobs.declaring.registry import registry
from jobs.engine.settle import Report
from jobs.models import Attempt
from jobs.worker.attempt import failure, log_attempt
from jobs.worker.child import Child
from jobs.worker.journal import Began, Ended, Logged, ProviderTask


class JobTimeout(Exception):
    pass


class HandlerDied(Exception):
    pass


class Shift:
    """Follows the child's journal, and gathers in `reports` what is ready to be stored."""

    def __init__(self, batch: Batch, child: Child, origin: float, lease_ends: float) -> None:
        self.batch = batch
        self.child = child
        self.lease_ends = lease_ends
        self.origin = origin
        self.reports: list[Report] = []
        self.is_over = False
        # Items from `_place` up to `_limit` are still with the child.
        self._place = 0
        self._limit = len(batch.work)
        self._began: float | None = None
        self._logs: list[str] = []
        self._provider: ProviderTask | None = None
        self._attempt_id: UUID | None = None
        child.kill_at(lease_ends)
        child.start(self.origin, batch.work)

    @property
    def last_start(self) -> float:
        return self.origin + START_WITHIN_SECONDS + 0.005

    @property
    def running(self) -> Work | None:
        return self.batch.work[self._place] if self._began is not None and self._place < self._limit else None

    @property
    def times_out(self) -> float:
        timeout = self.running and registry.handlers[self.running.handler].timeout
        return self.origin + (self._began or 0) + timeout if timeout else math.inf

    def catch_up(self) -> None:
        """Collect outcomes. Once it is too late to start anything, give back what has not been started."""
        too_late = monotonic() > self.last_start
        died = not self.child.is_alive
        self._read()
        if self.is_over:
            self._give_back(self._place)
        elif died:
            self._end(self._cause_of_death)
        elif too_late:
            self._give_back(self._place + (self._began is not None))

    def set_deadline(self) -> None:
        self.child.kill_at(min(self.lease_ends, self.times_out))

    def stop(self) -> None:
        """Kill the handler, at no cost to its job."""
        self._end(lambda: None)

    def so_far(self, kind: str = Attempt.RUNNING) -> Outcome:
        """The running attempt, as it stands."""
        work = self.batch.work[self._place]
        self._attempt_id = self._attempt_id or uuid7()
        return Outcome(
            kind,
            self._began or 0,
            monotonic() - self.origin,
            logs="".join(self._logs) or None,
            progress=self.child.journal.progress(self._place),
            provider_task_id=self._provider.id if self._provider else work.provider_task_id,
            id=self._attempt_id,
        )

    def _read(self) -> None:
        for entry in self.child.journal.read():
            if type(entry) is Ended:
                outcome = entry.outcome
                if self._logs or self._attempt_id or self._provider:
                    outcome.logs, outcome.id = "".join(self._logs) or None, self._attempt_id
                    self._logs, self._provider, self._attempt_id = [], None, None
                self.reports.append((self.batch.work[self._place], outcome))
                self._place += 1
                self._began = outcome.finished
            elif type(entry) is Began:
                self._began = entry.at
            elif type(entry) is Logged:
                self._logs.append(entry.line)
            elif type(entry) is ProviderTask:
                self._provider = entry
            else:
                self.is_over = True

    def _end(self, blame: Callable[[], Exception | None]) -> None:
        self.child.kill()
        self._read()
        # An item whose turn came too late was never started.
        if (work := self.running) and not self.is_over and (self._began or 0) <= START_WITHIN_SECONDS:
            outcome = self.so_far(Attempt.STOPPED)
            if error := blame():
                failed = failure(
                    work, registry.handlers[work.handler], outcome.started, outcome.finished, error
                )
                outcome.kind, outcome.error, outcome.retry_in = failed.kind, failed.error, failed.retry_in
            else:
                log_attempt(logging.WARNING, work, outcome)
            self.reports.append((work, outcome))
            self._place += 1
        self._give_back(self._place)
        self.is_over = True

    def _cause_of_death(self) -> Exception | None:
        is_overdue = monotonic() >= self.child.deadline
        if is_overdue and self.child.deadline == self.times_out:
            timeout = registry.handlers[self.batch.work[self._place].handler].timeout
            return JobTimeout(f"the handler ran past its timeout of {timeout:g} s")
        if is_overdue:  # The lease ran out, which is not the handler's doing.
            return None
        return HandlerDied(f"the handler's process {self.child.cause_of_death}")

    def _give_back(self, start: int) -> None:
        self.reports += [(work, None) for work in self.batch.work[start : self._limit]]
        self._limit = min(self._limit, start)
