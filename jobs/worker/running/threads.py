"""Runs plain handlers side by side, each in a thread."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from queue import SimpleQueue

from jobs.core.work import Outcome, Work
from jobs.worker.messages import Run
from jobs.worker.outcomes import logger
from jobs.worker.running import databases, descendants
from jobs.worker.running.attempt import RunningAttempt
from jobs.worker.running.shared import Shared


class Threads(Shared):
    # What the main thread does next.
    _calls: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
    _thread = threading.local()

    def accept(self, run: Run | None) -> None:
        self._calls.put(partial(self._start, run) if run else None)

    def run(self) -> None:
        while call := self._calls.get():
            call()

    def _start(self, run: Run) -> None:
        level = self.log_level(run)
        databases.check_before_next_use()
        for number, work in enumerate(run.work, run.first):
            thread = self.take_thread()
            try:
                thread.submit(self._run_in_thread, thread, run, number, work, level)
            except RuntimeError:  # The system allows no more threads, so the rest go back.
                thread.shutdown(wait=False, cancel_futures=True)
                return
            self.unfinished += 1

    def _run_in_thread(
        self, thread: ThreadPoolExecutor, run: Run, number: int, work: Work, level: int | None
    ) -> None:
        try:
            if not hasattr(self._thread, "context"):
                self._thread.context = self.slate.context(with_caches=True)
            if attempt := self.begin(run, number, work, level):
                self.running[number] = attempt
                outcome = self._thread.context.copy().run(self._run_attempt, attempt)
            # First, so that the main thread tidies up before it hears of the next job.
            self._calls.put(partial(self._after, thread))
            if attempt:
                self.finish(attempt, outcome, level)
                self.journal.ring()
        except BaseException:  # The pool would swallow it, and the attempt would never end.
            logger.exception("A handler process failed.")
            os._exit(1)

    def _after(self, thread: ThreadPoolExecutor) -> None:
        self.put_back(thread)
        self.tidy()

    def _run_attempt(self, attempt: RunningAttempt) -> Outcome:
        context = attempt.enter()
        result, error = None, None
        try:
            result = descendants.stoppable(
                attempt, lambda: None if attempt.is_stopping else attempt.handler.call(context)
            )
        except BaseException as raised:
            error = raised
        if self.journal.is_in_a_fork:
            os._exit(0)
        left_open = databases.clean_up(drop=attempt.is_stopping)
        return attempt.end(context, result, left_open if error is None else error)
