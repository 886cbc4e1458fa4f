"""Runs handlers one after another, in the main thread."""

import os
import threading
from queue import SimpleQueue
from time import monotonic

from jobs.core.work import Outcome
from jobs.errors import Stopped
from jobs.models import Attempt
from jobs.worker.messages import Ended, Entry, Retiring, Run, Started, TooLate
from jobs.worker.running import databases
from jobs.worker.running.attempt import RunningAttempt
from jobs.worker.running.executor import Executor, flush, flush_output

# A job that ends sooner has had no time to leak much, so it is looked at only now and then.
QUICK_SECONDS = 0.0002


class Serial(Executor):
    _runs: SimpleQueue[Run | None] = SimpleQueue()
    _interruptible: RunningAttempt | None = None

    def accept(self, run: Run | None) -> None:
        self._runs.put(run)

    def interrupt(self, attempt: RunningAttempt) -> None:
        if not databases.stop_statements([threading.main_thread().ident or 0]):
            self.signal_main_thread()

    def on_stop_signal(self) -> None:
        if self._interruptible and self._interruptible.is_stopping:
            self._interruptible = None
            raise Stopped

    def run(self) -> None:
        self._context = self.slate.context(with_caches=True)
        while (run := self._runs.get()) and self._run_batch(run):
            pass

    def _why_retire(self, outcome: Outcome) -> str | None:
        if problem := self.slate.reset():
            return problem
        is_quick = outcome.finished - outcome.started < QUICK_SECONDS and outcome.kind == Attempt.SUCCEEDED
        return None if is_quick and monotonic() < self.leaks.due else self.leaks.find()

    def _run_batch(self, run: Run) -> bool:
        """Returns whether the process can go on."""
        level, write = self.log_level(run), self.journal.write
        databases.check_before_next_use()
        # One write ends an attempt and starts the next.
        unwritten: tuple[Entry, ...] = ()
        retiring = None
        for number, work in enumerate(run.work, run.first):
            write(*unwritten, Started(number, monotonic()))
            if monotonic() > run.start_by:
                unwritten = (TooLate(number),)
                break
            if level:
                self.log_start(level, work)
            attempt = self.running[number] = RunningAttempt(
                number, work, self.handler_of(work), run.origin, self
            )
            outcome = self._context.copy().run(self._run_attempt, attempt)
            del self.running[number]
            unwritten = (Ended(number, outcome),)
            if attempt.is_stopping:  # The supervisor kills what is left, with any subprocesses.
                flush()
                retiring = Retiring(None)
            elif reason := self._why_retire(outcome):
                retiring = Retiring(reason)
            if level:
                self.log_end(level, work, outcome)
            if retiring:
                unwritten += (retiring,)
                break
        flush_output()
        write(*unwritten)
        self.journal.ring()
        return retiring is None

    def _run_attempt(self, attempt: RunningAttempt) -> Outcome:
        context = attempt.enter()
        result, error = None, None
        try:
            try:
                self._interruptible = attempt
                if not attempt.is_stopping:
                    result = attempt.handler.call(context)
            finally:
                self._interruptible = None
        except BaseException as raised:  # Even sys.exit ends only this attempt.
            error = raised
        if self.journal.is_in_a_fork:  # The handler forked, and this is its copy.
            os._exit(0)
        left_open = databases.clean_up()
        return attempt.end(context, result, left_open if error is None else error)
