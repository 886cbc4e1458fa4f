"""What all executors share: a control thread that takes commands, enforces timeouts and stops attempts."""

import asyncio
import itertools
import logging
import os
import signal
import sys
import threading
from abc import ABC, abstractmethod
from concurrent.futures import Future
from contextlib import suppress
from time import monotonic
from typing import Any

from jobs import middleware
from jobs.core.work import Outcome, Work
from jobs.declaring.declarations import Handler
from jobs.declaring.registry import registry
from jobs.engine import wakeups
from jobs.models import Attempt
from jobs.worker.commands import CommandReader
from jobs.worker.journal import JournalWriter
from jobs.worker.messages import (
    STOP_SECONDS,
    Alive,
    Note,
    Run,
    StepEnded,
    StepsStored,
    Stop,
    TimedOut,
)
from jobs.worker.outcomes import log_attempt, logger
from jobs.worker.running import databases
from jobs.worker.running.attempt import RunningAttempt
from jobs.worker.running.leaks import Leaks
from jobs.worker.running.slate import Slate

STOP_SIGNAL = signal.SIGUSR2
TICK_SECONDS = 0.025
ALIVE_SECONDS = 0.2
# Beyond this many jobs a second, logging them would cost more than running them, so it drops to DEBUG.
LOGGED_PER_SECOND = 50


class Executor(ABC):
    def __init__(self, commands: CommandReader, journal: JournalWriter) -> None:
        self.journal = journal
        self.running: dict[int, RunningAttempt] = {}
        self._commands = commands
        self._tickets = itertools.count(1)
        self._steps: dict[int, Future[bool | str] | asyncio.Future[bool | str]] = {}
        self._kill_at: dict[int, float] = {}
        self._may_start_until = self._ticked = self._said_alive = self._logged_until = 0.0

    def serve(self) -> None:
        """Run attempts until the supervisor has no more, or the process has to be replaced."""
        signal.signal(STOP_SIGNAL, lambda *_: self.on_stop_signal())
        self.slate, self.leaks = Slate(), Leaks()
        threading.Thread(target=self._control, name="jobs-control", daemon=True).start()
        self.run()
        flush()

    @abstractmethod
    def run(self) -> None:
        """The main thread's work."""

    @abstractmethod
    def accept(self, run: Run | None) -> None:
        """Pass work to the main thread; None tells it to return."""

    @abstractmethod
    def interrupt(self, attempt: RunningAttempt) -> None:
        """Raise inside the handler. Called in the control thread."""

    def on_stop_signal(self) -> None:  # noqa: B027
        """Called in the main thread, wherever it is, after `signal_main_thread`."""

    def on_tick(self, seconds: float) -> None:  # noqa: B027
        """Called in the control thread before timeouts are checked, with the time since the last call."""

    def signal_main_thread(self) -> None:
        signal.pthread_kill(threading.main_thread().ident or 0, STOP_SIGNAL)

    def handler_of(self, work: Work) -> Handler[..., Any]:
        if work.handler not in registry.handlers:  # The supervisor found it after the watchdog was forked.
            for find in registry.finders:
                find(work.handler)
        return registry.handlers[work.handler]

    def log_level(self, run: Run) -> int | None:
        """The level at which to log each of these attempts, if at all."""
        logged_until = max(self._logged_until, monotonic() - 1) + len(run.work) / LOGGED_PER_SECOND
        level = logging.DEBUG
        if logged_until < monotonic():
            level, self._logged_until = logging.INFO, logged_until
        return level if logger.isEnabledFor(level) else None

    def log_start(self, level: int, work: Work) -> None:
        log_attempt(level, work, Outcome(Attempt.RUNNING, 0, 0))

    def log_end(self, level: int, work: Work, outcome: Outcome) -> None:
        if outcome.kind in (Attempt.SUCCEEDED, Attempt.POSTPONED):  # The others are always logged.
            log_attempt(level, work, outcome)
        flush_output()

    def note(self, entry: Note) -> None:
        self.journal.write(entry)

    def store_step(self, step: StepEnded) -> Future[bool | str]:
        answer: Future[bool | str] = Future()
        self._ask_to_store(step, answer)
        return answer

    async def astore_step(self, step: StepEnded) -> bool | str:
        answer: asyncio.Future[bool | str] = asyncio.get_running_loop().create_future()
        self._ask_to_store(step, answer)
        return await answer

    def _ask_to_store(self, step: StepEnded, answer: Future[bool | str] | asyncio.Future[bool | str]) -> None:
        if self.journal.is_in_a_fork:
            answer.set_result("it ran in a process that the handler forked")
            return
        step.ticket = next(self._tickets)
        self._steps[step.ticket] = answer
        self.journal.write(step)
        self.journal.ring()

    def _control(self) -> None:
        try:
            while True:
                self._take_command()
                if (now := monotonic()) >= self._ticked + TICK_SECONDS:
                    self._tick(now)
        except EOFError:
            if not self.running:
                return self.accept(None)
        except BaseException:
            logger.exception("The control thread of a handler process failed.")
        os.killpg(0, signal.SIGKILL)  # Nobody is left to stop the handlers.

    def _take_command(self) -> None:
        is_busy = self.running or monotonic() < self._may_start_until
        # A tick looks at every attempt, so thousands of them make it less frequent.
        command = self._commands.receive(TICK_SECONDS + len(self.running) * 1e-5 if is_busy else None)
        if isinstance(command, Run):
            self._may_start_until = command.start_by + 1
            self.accept(command)
        elif isinstance(command, Stop):
            if attempt := self.running.get(command.number):
                self._stop(attempt)
        elif isinstance(command, StepsStored):
            self._answer(command)

    def _answer(self, stored: StepsStored) -> None:
        by_loop: dict[asyncio.AbstractEventLoop, list[tuple[asyncio.Future[bool | str], bool | str]]] = {}
        for ticket, answer in stored.answers:
            future = self._steps.pop(ticket)
            if isinstance(future, Future):
                future.set_result(answer)
            else:
                by_loop.setdefault(future.get_loop(), []).append((future, answer))
        for loop, answers in by_loop.items():
            with suppress(RuntimeError):  # A handler's own loop may have closed.
                loop.call_soon_threadsafe(_resolve, answers)

    def _tick(self, now: float) -> None:
        self.on_tick(now - self._ticked)
        self._ticked = now
        for attempt in list(self.running.values()):
            attempt.send_late_progress(now)
            if now >= attempt.deadline and not attempt.is_stopping:
                attempt.has_timed_out = True
                self.journal.write(TimedOut(attempt.number))
                self._stop(attempt)
        for number, kill_at in list(self._kill_at.items()):
            if number not in self.running:
                del self._kill_at[number]
            elif now >= kill_at:
                os.killpg(0, signal.SIGKILL)
        if self.running and now >= self._said_alive + ALIVE_SECONDS:
            self._said_alive = now
            self.journal.write(Alive())

    def _stop(self, attempt: RunningAttempt) -> None:
        self._kill_at.setdefault(attempt.number, monotonic() + STOP_SECONDS)
        if not attempt.is_stopping:
            attempt.is_stopping = True
            self.interrupt(attempt)


def flush() -> None:
    """Send what is still buffered, since the process ends without running `atexit`."""
    databases.clean_up(drop=True)
    with suppress(Exception):
        middleware.flush()
    wakeups.flush()
    flush_output()


def flush_output() -> None:
    with suppress(AttributeError, OSError, ValueError):  # A handler may have closed or replaced it.
        sys.stdout.flush()


def _resolve(answers: list[tuple[asyncio.Future[bool | str], bool | str]]) -> None:
    for future, answer in answers:
        if not future.done():
            future.set_result(answer)
