"""Runs one handler once, and turns whatever happens into an outcome."""

import asyncio
import logging
import math
import subprocess
import threading
from concurrent.futures import Future
from time import monotonic
from typing import Any, Protocol

from jobs.core import values
from jobs.core.work import MAX_LOGS, Outcome, Work
from jobs.declaring.context import Context, active
from jobs.declaring.declarations import Handler
from jobs.errors import PermanentError, RetryLater, Stopped
from jobs.models import Attempt
from jobs.worker import outcomes
from jobs.worker.messages import Logged, Note, Progressed, ProviderTask, StepEnded

# Progress can change millions of times, so it is passed on at most this often.
PROGRESS_SECONDS = 0.05


class Link(Protocol):
    """How an attempt reaches whoever stores what it reports."""

    def note(self, entry: Note) -> None: ...

    def store_step(self, step: StepEnded) -> Future[bool | str]: ...

    async def astore_step(self, step: StepEnded) -> bool | str: ...


class RunningAttempt:
    """The `reporter` behind `current()`. Most attributes have class defaults, so that making one is cheap."""

    # When it times out. Time that it spends waiting for a neighbour is added.
    deadline = math.inf
    is_stopping = False
    has_timed_out = False
    error: BaseException | None = None
    # The threads that are running its code now, and what it has started.
    threads: tuple[int, ...] = ()
    started_threads: tuple[threading.Thread, ...] = ()
    subprocesses: tuple[subprocess.Popen[Any], ...] = ()
    task: asyncio.Task[None] | None = None
    _progress: Progressed | None = None
    _sent_progress: Progressed | None = None
    _progress_due = 0.0
    _unfinished_line = ""

    def __init__(
        self, number: int, work: Work, handler: Handler[..., Any], origin: float, link: Link
    ) -> None:
        self.number = number
        self.work = work
        self.handler = handler
        self.origin = origin
        self.link = link
        self.started = monotonic()
        if timeout := work.timeout or handler.timeout:
            self.deadline = self.started + timeout

    def enter(self) -> Context:
        """Make this what `current()` returns."""
        context = Context(self.work, self.handler, self)
        active.set(context)
        return context

    def end(self, context: Context, result: str | None, error: BaseException | None) -> Outcome:
        """Turn what the handler returned or raised into an outcome. Nothing reaches it after this."""
        context.is_over = True
        if self._unfinished_line:
            self.log("")
        if self._progress:
            self.send_progress()
        started, finished = self.started - self.origin, monotonic() - self.origin
        if error is None and not self.is_stopping:
            outcome = Outcome(Attempt.SUCCEEDED, started, finished, result, context.documents)
            if context.children or context.spawned:
                outcome.children, outcome.spawned = context.children, context.spawned
        else:
            outcome = self._unsuccessful(started, finished, error)
        outcome.provider_task_id = context.provider_task_id
        return outcome

    def _unsuccessful(self, started: float, finished: float, error: BaseException | None) -> Outcome:
        if self.has_timed_out:
            where = None if error is None else error.__traceback__
            error = outcomes.timeout(self.work, self.handler).with_traceback(where)
        elif self.is_stopping or error is None:
            outcome = Outcome(Attempt.STOPPED, started, finished)
            outcomes.log_attempt(logging.WARNING, self.work, outcome)
            return outcome
        elif isinstance(error, RetryLater):
            return Outcome(Attempt.POSTPONED, started, finished, retry_in=error.seconds)
        self.error = error
        return outcomes.failure(self.work, self.handler, started, finished, error)

    def log(self, text: str) -> None:
        if self._unfinished_line:
            text, self._unfinished_line = f"{self._unfinished_line}\n{text}", ""
        self.link.note(Logged(self.number, values.storable(text, 2 * MAX_LOGS)))

    def print(self, text: str) -> None:
        text, self._unfinished_line = self._unfinished_line + text, ""
        whole = text.rfind("\n") + 1 if len(text) < 1000 else len(text)
        if whole:
            self.log(text[:whole])
        self._unfinished_line = text[whole:]

    def progress(self, done: int, total: int | None, message: str | None) -> None:
        self._progress = Progressed(self.number, done, total, message)
        if monotonic() >= self._progress_due:
            self.send_progress()

    def send_progress(self) -> None:
        self._progress_due = monotonic() + PROGRESS_SECONDS
        if latest := self._progress:
            self.link.note(latest)
            self._sent_progress = latest

    def send_late_progress(self, now: float) -> None:
        if self._progress is not self._sent_progress and now >= self._progress_due:
            self.send_progress()

    def provider_task_id(self, text: str | None) -> None:
        self.link.note(ProviderTask(self.number, text))

    def store_step(self, name: str, result: str, started: float, finished: float) -> None:
        answer = self.link.store_step(StepEnded(self.number, 0, name, result, started, finished))
        while True:
            try:  # In short waits, between which `Stopped` can reach a thread.
                return self._check_step(name, answer.result(0.1))
            except TimeoutError:
                continue

    async def astore_step(self, name: str, result: str, started: float, finished: float) -> None:
        step = StepEnded(self.number, 0, name, result, started, finished)
        self._check_step(name, await self.link.astore_step(step))

    def _check_step(self, name: str, answer: bool | str) -> None:
        if isinstance(answer, str):
            raise PermanentError(f"The result of step {name!r} could not be stored: {answer}")
        if not answer:
            self.is_stopping = True
            raise Stopped


def running_attempt() -> RunningAttempt | None:
    """The attempt on whose behalf this code runs, unless it is over."""
    context = active.get()
    if context is None or context.is_over or not isinstance(context.reporter, RunningAttempt):
        return None
    return context.reporter
