"""What a worker does for the attempts that are running: keeps their leases, and stores what they report."""

import math
from time import monotonic

from django.db import Error

from jobs.core.conf import setting
from jobs.core.work import StepResult
from jobs.db.errors import is_contention
from jobs.engine import leases, rates, steps
from jobs.worker.database import Database, is_passing, one_line
from jobs.worker.handler_process import HandlerProcess
from jobs.worker.handler_processes import HandlerProcesses
from jobs.worker.holdings import Held, Holdings
from jobs.worker.messages import StepsStored

# Cancelling has to stop a handler within 2 s, and the handler gets one of them.
REVOKED_SECONDS = 0.4
PROGRESS_SECONDS = 1
RETRY_SECONDS = 0.05
# On SQLite, a worker rescues nothing until it has been able to write for this long. So a worker that has
# just found the database locked knows that its leases are safe for a little less.
WRITABLE_SECONDS = 2
LOCKED_GRACE_SECONDS = 1.5


class Leasing:
    def __init__(self, database: Database, holdings: Holdings, processes: HandlerProcesses) -> None:
        self.lease_seconds: float = setting("JOBS_LEASE_SECONDS")
        self._database = database
        self._holdings = holdings
        self._processes = processes
        self._renew_seconds = min(2, self.lease_seconds / 4)
        self._renew_at = self._check_at = self._show_at = self._steps_at = self._locked_at = 0.0

    @property
    def next_due(self) -> float:
        if not self._holdings.batches:
            return math.inf
        has_steps = any(process.steps for process in self._processes)
        return min(self._renew_at, self._check_at, self._steps_at if has_steps else math.inf)

    def run_due(self) -> None:
        for task in (self._renew, self._store_steps, self._confirm_rates, self._stop_revoked, self._show):
            if self._database.is_ready:
                task()
            self.allow_for_a_lock()

    def allow_for_a_lock(self) -> None:
        """While one handler holds SQLite's write lock, nobody can renew a lease or take one away."""
        if self._database.locked_at > self._locked_at:
            self._locked_at = self._database.locked_at
            for held in self._live():
                held.lease_ends = max(held.lease_ends, self._locked_at + LOCKED_GRACE_SECONDS)
            self._follow_leases()

    def _live(self, older_than: float = -1) -> list[Held]:
        before = monotonic() - older_than
        batches = self._holdings.batches.values()
        return [held for held in batches if not held.is_lost and held.batch.origin < before]

    def _renew(self) -> None:
        if (now := monotonic()) < self._renew_at:
            return
        self._renew_at = now + self._renew_seconds
        if due := self._live(older_than=self._renew_seconds / 4):
            with self._database.tolerated("renew leases"):
                lost = leases.renew([held.batch for held in due])
                for held in due:
                    held.is_lost = held.batch.lease in lost
                    if not held.is_lost:
                        held.lease_ends = now + self.lease_seconds
            if self._database.error:
                self._renew_at = monotonic() + (0 if not self._database.is_ready else RETRY_SECONDS)
        self._follow_leases()

    def _follow_leases(self) -> None:
        for process in self._processes:
            process.follow_leases()
            for number, (held, _, _) in process.running.items():
                if held.is_lost:
                    process.stop(number)

    def _stop_revoked(self) -> None:
        if (now := monotonic()) < self._check_at:
            return
        self._check_at = now + REVOKED_SECONDS
        working = {each[0] for process in self._processes for each in process.running.values()}
        if checked := working.intersection(self._live(older_than=0.05)):
            with self._database.tolerated("look for cancelled jobs", writes=False):
                revoked = leases.revoked([held.batch for held in checked])
                for process in self._processes if revoked else ():
                    for number, (held, work, _) in process.running.items():
                        if held in checked and work.id in revoked:
                            process.stop(number)

    def _show(self) -> None:
        if (now := monotonic()) < self._show_at:
            return
        if unshown := [each for process in self._processes for each in process.unshown()]:
            with self._database.tolerated("store progress"):
                leases.show_progress([report for _, report in unshown])
                for record, _ in unshown:
                    record.is_shown = True
            # With thousands of attempts, this must not crowd out claiming.
            self._show_at = now + max(PROGRESS_SECONDS, 10 * (monotonic() - now))

    def _confirm_rates(self) -> None:
        for held in [held for held in self._holdings.unconfirmed if not held.unstarted]:
            with self._database.tolerated("record starts against a rate"):
                rates.confirm(held.batch, list(held.started.values()), held.latest_start - held.batch.origin)
            # After any other error it may have been stored, and the claim's own count is the safe one.
            if isinstance(self._database.error, Error) and is_contention(self._database.error):
                return
            self._holdings.unconfirmed.remove(held)

    def _store_steps(self) -> None:
        if monotonic() < self._steps_at:
            return
        asking: list[tuple[HandlerProcess, int]] = []
        results: list[StepResult] = []
        for process in self._processes:
            for step in process.steps:
                if attempt := process.running.get(step.number):
                    results.append(step.result_of(attempt[0].batch, attempt[1]))
                    asking.append((process, step.ticket))
        answers: list[bool | str] = []
        if results:
            with self._database.tolerated("store steps"):
                answers = store_steps(results)
            if self._database.error:
                self._steps_at = monotonic() + RETRY_SECONDS
                return
        for process in self._processes:
            if process.steps:
                process.steps = []
                pairs = zip(asking, answers, strict=True)
                process.commands.send(
                    StepsStored([(each[1], answer) for each, answer in pairs if each[0] is process])
                )


def store_steps(results: list[StepResult]) -> list[bool | str]:
    """For each, whether it was stored, or why the database refuses it."""
    try:
        return list(steps.store(results))
    except Exception as error:
        if is_passing(error):
            raise
        if len(results) == 1:
            return [one_line(error)]
    return [answer for result in results for answer in store_steps([result])]
