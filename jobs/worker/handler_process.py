"""The supervisor's view of one handler process: what it was given, and what became of each item."""

import logging
import math
import os
import signal
from collections.abc import Iterator
from time import monotonic

from jobs.core.work import Outcome, Report, Work
from jobs.declaring.registry import registry
from jobs.models import Attempt
from jobs.worker import outcomes
from jobs.worker.commands import CommandWriter
from jobs.worker.holdings import Held
from jobs.worker.journal import JournalReader
from jobs.worker.messages import (
    STOP_SECONDS,
    Become,
    Ended,
    Entry,
    Kind,
    Note,
    Retiring,
    Run,
    Started,
    StepEnded,
    Stop,
    TimedOut,
    TooLate,
)
from jobs.worker.records import AttemptRecord
from jobs.worker.watchdog import Exit, Watchdog

# Allows for the time between the process's write and its look at the clock.
START_MARGIN_SECONDS = 0.005
# For sending what is buffered, such as reports to Sentry.
EXIT_SECONDS = 5
SHARED_PROCESS_DIED = "The process that it shared with other jobs {}. This attempt does not count."


class HandlerProcess:
    """It begins as a spare. `read`, `hand_back_late` and `exited` report on the items that left it."""

    def __init__(self, number: int, watchdog: Watchdog) -> None:
        self.number = number
        self.kind: Kind | None = None
        self.is_single_use = False
        # It has asked to be replaced, and it is being replaced.
        self.wants_to_retire = self.is_retiring = False
        self.is_closed = False
        # When it failed to start work in time, unless it has been heard from since.
        self.stalled_at: float | None = None
        self.waiting: dict[int, tuple[Held, Work]] = {}
        self.running: dict[int, tuple[Held, Work, float]] = {}
        self.records: dict[int, AttemptRecord] = {}
        self.steps: list[StepEnded] = []
        self._watchdog = watchdog
        self._next_number = 0
        self._heard = monotonic()
        self._stopping: dict[int, float] = {}
        self._timed_out: set[int] = set()
        self._lease_ends = self._kill_at = self._deadline = math.inf
        self._was_frozen = False
        self.commands, self.journal = CommandWriter(), JournalReader()
        far_ends = (self.commands.far_end, *self.journal.far_ends)
        watchdog.fork(number, far_ends)
        for descriptor in far_ends:
            os.close(descriptor)

    @property
    def is_busy(self) -> bool:
        return bool(self.running or self.waiting)

    @property
    def next_start_by(self) -> float:
        """When it is next too late for some of the work that is waiting."""
        for held, _ in self.waiting.values():
            return held.batch.start_by + START_MARGIN_SECONDS
        return math.inf

    def given(self) -> Iterator[tuple[Held, Work]]:
        """All that it is running or has yet to start."""
        yield from self.waiting.values()
        for held, work, _ in self.running.values():
            yield held, work

    def become(self, kind: Kind, connections: int, is_single_use: bool) -> None:
        self.kind = kind
        self.is_single_use = self.is_retiring = is_single_use
        if not is_single_use:
            self.journal.enlarge()
        self.commands.send(Become(kind, connections))

    def start(self, held: Held, work: list[Work]) -> int:
        """Returns the number of the first item."""
        first, batch = self._next_number, held.batch
        self._next_number += len(work)
        self.waiting.update(enumerate([(held, each) for each in work], first))
        self._lease_ends = min(self._lease_ends, held.lease_ends)
        self._set_deadline()
        self.commands.send(Run(first, batch.origin, batch.start_by, work), batch.start_by - monotonic())
        return first

    def read(self) -> list[Report]:
        reports = []
        waiting, running, records = self.waiting, self.running, self.records
        if entries := self.journal.read():
            self._heard = monotonic()
        for entry in entries:
            if type(entry) is Started:
                self.stalled_at = None
                if given := waiting.pop(entry.number, None):
                    held, work = given
                    running[entry.number] = held, work, entry.at
                    held.unstarted -= 1
                    if held.batch.rated:
                        held.started[id(work)] = work
                        held.latest_start = max(held.latest_start, entry.at)
            elif type(entry) is Ended:
                held, work, _ = running.pop(entry.number)
                if records and (record := records.pop(entry.number, None)):
                    record.fill(entry.outcome)
                reports.append(Report(held.batch, work, entry.outcome))
                if self._stopping:
                    self._stopping.pop(entry.number, None)
                    self._timed_out.discard(entry.number)
            else:
                reports += self._read_other(entry)
        self._set_deadline()
        return reports

    def hand_back_late(self, now: float) -> list[Report]:
        """`now` must be from before the last `read`."""
        if now < self.next_start_by:
            return []
        self.stalled_at = self.stalled_at or now
        return self._hand_back(now - START_MARGIN_SECONDS)

    def stop(self, number: int) -> None:
        if number not in self._stopping:
            self._stopping[number] = monotonic() + STOP_SECONDS
            self.commands.send(Stop(number))
            self._set_deadline()

    def kill(self, within: float = 0) -> None:
        """Its attempts are not charged."""
        self._kill_at = min(self._kill_at, monotonic() + within)
        self._set_deadline()

    def close(self) -> None:
        """Let it exit."""
        self.is_closed = self.is_retiring = True
        self.commands.close()
        self.kill(within=EXIT_SECONDS)

    def follow_leases(self) -> None:
        """Move its deadline to the end of the first lease that it works under."""
        self._lease_ends = min((held.lease_ends for held, _ in self.given()), default=math.inf)
        self._set_deadline()

    def kill_if_frozen(self, now: float) -> None:
        """A handler that never releases the GIL keeps a shared process from enforcing any timeout."""
        if now > self._heard + STOP_SECONDS and any(now > end + STOP_SECONDS for end in self._timeouts()):
            self._was_frozen = True
            self.kill()

    def unshown(self) -> Iterator[tuple[AttemptRecord, Report]]:
        """The running attempts that have reported something new."""
        for number, record in self.records.items():
            if not record.is_shown and number in self.running:
                held, work, _ = self.running[number]
                yield record, Report(held.batch, work, self._so_far(number, Attempt.RUNNING))

    def exited(self, how: Exit) -> list[Report]:
        self._deadline = -math.inf
        reports = self.read() + self._hand_back()
        for number, (held, work, started) in self.running.items():
            outcome = self._outcome_at_exit(number, how) if started <= held.batch.start_by else None
            reports.append(Report(held.batch, work, outcome))
        self.running, self.records, self.is_closed = {}, {}, True
        self.commands.close()
        self.journal.close()
        return reports

    def _read_other(self, entry: Entry) -> list[Report]:
        if isinstance(entry, Retiring):
            if entry.reason is None:
                self.kill()
            elif not self.is_retiring:
                outcomes.logger.warning("Replacing a handler process: %s.", entry.reason)
            self.wants_to_retire = True
            if self.kind is Kind.SERIAL:
                self.is_retiring = True
                return self._hand_back()
        elif isinstance(entry, Note):
            # A line from a handler's own subprocess can overtake the news that the attempt has started.
            if given := self.running.get(entry.number) or self.waiting.get(entry.number):
                if entry.number not in self.records:
                    self.records[entry.number] = AttemptRecord(given[1])
                self.records[entry.number].add(entry)
        elif getattr(entry, "number", None) not in self.running:
            pass
        elif isinstance(entry, StepEnded):
            self.steps.append(entry)
        elif isinstance(entry, TimedOut):
            self._timed_out.add(entry.number)
            self._stopping.setdefault(entry.number, monotonic() + STOP_SECONDS)
        elif isinstance(entry, TooLate):
            held, work, _ = self.running.pop(entry.number)
            held.started.pop(id(work), None)
            self._stopping.pop(entry.number, None)
            # A serial process drops the rest of the batch without a word.
            rest = self._hand_back(held.batch.start_by) if self.kind is Kind.SERIAL else []
            return [Report(held.batch, work, None), *rest]
        return []

    def _hand_back(self, due_before: float = math.inf) -> list[Report]:
        reports = []
        for number, (held, work) in list(self.waiting.items()):
            if held.batch.start_by <= due_before:
                del self.waiting[number]
                held.unstarted -= 1
                reports.append(Report(held.batch, work, None))
        return reports

    def _timeouts(self) -> Iterator[float]:
        for _, work, started in self.running.values():
            if timeout := work.timeout or registry.handlers[work.handler].timeout:
                yield started + timeout

    def _set_deadline(self) -> None:
        deadline = min(self._lease_ends, self._kill_at, *self._stopping.values())
        if self.kind is Kind.SERIAL or self.is_single_use:  # No neighbour can earn it more time.
            deadline = min([deadline, *(end + STOP_SECONDS for end in self._timeouts())])
        if deadline != self._deadline > -math.inf:
            self._deadline = deadline
            self._watchdog.kill_at(self.number, deadline)

    def _so_far(self, number: int, kind: str) -> Outcome:
        held, work, started = self.running[number]
        outcome = Outcome(kind, started - held.batch.origin, monotonic() - held.batch.origin)
        return (self.records.get(number) or AttemptRecord(work)).fill(outcome)

    def _outcome_at_exit(self, number: int, how: Exit) -> Outcome:
        _, work, _ = self.running[number]
        handler = registry.handlers[work.handler]
        now, outcome = monotonic(), self._so_far(number, Attempt.STOPPED)
        is_alone = len(self.running) == 1
        is_overdue = is_alone and how.met_its_deadline and any(now > end for end in self._timeouts())
        has_crashed = not (how.met_its_deadline or self._stopping)
        error: Exception | None = None
        if number in self._timed_out or (is_overdue and number not in self._stopping):
            error = outcomes.timeout(work, handler)
        elif has_crashed and is_alone:
            error = outcomes.HandlerDied(f"the handler's process {_cause(how.code)}")
        elif has_crashed or self._was_frozen:
            outcome.error = SHARED_PROCESS_DIED.format(_cause(how.code) if has_crashed else "froze")
        would_not_stop = self._stopping.get(number, math.inf) < now + STOP_SECONDS / 4
        shares_a_process = handler.is_async or handler.slots > 1
        outcome.suspect = shares_a_process and bool(outcome.error or error or would_not_stop)
        if error:
            failed = outcomes.failure(work, handler, outcome.started, outcome.finished, error)
            outcome.kind, outcome.error, outcome.retry_in = failed.kind, failed.error, failed.retry_in
        else:
            outcomes.log_attempt(logging.WARNING if len(self.running) <= 20 else logging.DEBUG, work, outcome)
        return outcome


def _cause(code: int) -> str:
    if code < 0:
        return f"was killed by signal {-code} ({signal.strsignal(-code)})"
    return f"exited with status {code}"
