"""A worker's handler processes: starts them, follows them, and replaces those that retire or die."""

import itertools
import math
from collections.abc import Collection, Iterator
from time import monotonic

from jobs.core.conf import setting
from jobs.core.work import Report
from jobs.worker.handler_process import HandlerProcess
from jobs.worker.holdings import Holdings
from jobs.worker.messages import Kind
from jobs.worker.outcomes import logger
from jobs.worker.pacing import Pacing
from jobs.worker.running.main import serve, warm_up
from jobs.worker.suspects import FEW, GROUPS, Suspects
from jobs.worker.watchdog import Exit, Watchdog

# How often every busy process's journal is read, whether or not it has rung.
READ_SECONDS = 0.1
# Shared processes of one kind that may be finishing their last attempts. Past that, none is replaced.
MOST_RETIRING = 3
# A process that has started nothing for this long gives way to a new one.
STALLED_SECONDS = 2
RETRY_SECONDS = 1


class HandlerProcesses:
    def __init__(self, holdings: Holdings) -> None:
        self.pacing = Pacing()
        self.suspects = Suspects()
        self._holdings = holdings
        warm_up()
        self._watchdog = Watchdog(serve)
        self._numbers = itertools.count()
        self._all: dict[int, HandlerProcess] = {}
        # The one that takes new work, by kind and group of suspects.
        self._current: dict[tuple[Kind, int], HandlerProcess] = {}
        self._spare: HandlerProcess | None = None
        self._read_at = self._spare_due = -math.inf
        self._keep_a_spare()

    def __iter__(self) -> Iterator[HandlerProcess]:
        return iter(self._all.values())

    @property
    def can_start_another(self) -> bool:
        return self._spare is not None

    @property
    def descriptors(self) -> list[int]:
        """What the supervisor has to wait on."""
        bells = [each.journal.bell for each in self if not (each.is_closed or each.journal.is_closed)]
        return [self._watchdog.fileno(), *bells]

    @property
    def next_due(self) -> float:
        busy = [each.next_start_by for each in self if each.is_busy]
        return min(self._read_at + READ_SECONDS, *busy) if busy else math.inf

    def current(self, kind: Kind, group: int = 0) -> HandlerProcess | None:
        process = self._current.get((kind, group))
        return None if process is None or process.is_retiring else process

    def take(self, kind: Kind, group: int = 0, is_single_use: bool = False) -> HandlerProcess | None:
        """The process for such work, or None if the system refuses to start one."""
        if not is_single_use and (process := self.current(kind, group)):
            return process
        if process := self._spare:
            connections = setting("JOBS_HANDLER_CONNECTIONS")
            if group and not is_single_use:
                connections = math.ceil(connections / GROUPS)
            process.become(kind, connections, is_single_use)
            if not is_single_use:
                self._current[kind, group] = process
            self._spare = None
            self._keep_a_spare()
        return process

    def catch_up(self, readable: Collection[int]) -> None:
        """Collect what has been reported, and give back what can no longer start."""
        now = monotonic()
        is_due = now >= self._read_at + READ_SECONDS
        for process in self:
            has_rung = process.journal.bell in readable
            if has_rung or (process.is_busy and (is_due or now >= process.next_start_by)):
                self._collect(process, process.read() + process.hand_back_late(now))
            if is_due and not process.is_closed:
                self._inspect(process, now)
            if process.is_retiring and not (process.is_busy or process.is_closed):
                process.close()
        if is_due:
            self._read_at = now
            self.suspects.forget_old()
        if self._watchdog.fileno() in readable:
            for each in self._watchdog.exits():
                self._on_exit(each)
            if not self._watchdog.is_alive:
                logger.warning("The worker's watchdog died, and its handler processes with it.")
                self._watchdog, self._spare_due = Watchdog(serve), 0
        self._keep_a_spare()

    def close(self, wait: bool) -> None:
        for process in self:
            if not process.is_closed:
                process.close()
        while wait and self._all:
            for each in self._watchdog.exits():
                self._all.pop(each.number).exited(each)
        self._watchdog.close()

    def _collect(self, process: HandlerProcess, reports: list[Report]) -> None:
        if reports:
            self._holdings.report(reports)
            if process.kind is Kind.SERIAL and not process.is_single_use:
                self.pacing.learn(reports)
        if process.wants_to_retire:
            self._retire(process)

    def _inspect(self, process: HandlerProcess, now: float) -> None:
        process.commands.flush()
        is_stalled = process.stalled_at and now > process.stalled_at + STALLED_SECONDS
        if process.kind and process.kind.is_shared and process.running:
            process.kill_if_frozen(now)
            if is_stalled:
                self._retire(process)
        elif not process.is_busy and (is_stalled or self._is_for_a_group(process)):
            process.close()

    def _is_for_a_group(self, process: HandlerProcess) -> bool:
        return any(group and each is process for (_, group), each in self._current.items())

    def _retire(self, process: HandlerProcess) -> None:
        if not process.is_retiring:
            alike = (each for each in self if each.kind is process.kind and not each.is_single_use)
            retiring = sum(each.is_retiring and each.is_busy for each in alike)
            process.is_retiring = retiring < MOST_RETIRING or not process.is_busy

    def _on_exit(self, how: Exit) -> None:
        process = self._all.pop(how.number)
        process.is_retiring = True
        reports = process.exited(how)
        self._holdings.report(reports)
        if (
            stopped := sum(each.outcome is not None for each in reports)
        ) > FEW and process.kind is not Kind.SERIAL:
            logger.warning("A process ended while %d jobs shared it. They go back to the queue.", stopped)
        self.suspects.narrow_down(reports)
        if process is self._spare:
            self._spare = None
            if self._watchdog.is_alive:
                self._cannot_start(f"it ended with status {how.code}")

    def _keep_a_spare(self) -> None:
        """A process that is already forked starts its first job sooner."""
        if not self._spare and monotonic() >= self._spare_due:
            number = next(self._numbers)
            try:
                self._spare = self._all[number] = HandlerProcess(number, self._watchdog)
            except OSError as error:
                self._cannot_start(str(error))

    def _cannot_start(self, reason: str) -> None:
        now = monotonic()
        if now > self._spare_due + 60:
            logger.error("Cannot start a handler process (%s). Jobs that need one will wait.", reason)
        self._spare_due = now + RETRY_SECONDS
