"""What the executors that run many attempts at once have in common."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from time import monotonic, sleep

from jobs.core.work import Outcome, Work
from jobs.worker.messages import Ended, Retiring, Run, Started, TooLate
from jobs.worker.running import descendants
from jobs.worker.running.attempt import RunningAttempt
from jobs.worker.running.executor import Executor, flush_output
from jobs.worker.running.leaks import allow_many_files

SPARE_THREADS = 1_000
SLICE_SECONDS = 0.25
# Work that was on its way when the process asked to be replaced goes back, and so to its successor.
REFUSE_SECONDS = 0.25


class Shared(Executor):
    # Attempts that the main thread has accepted and not yet seen the end of.
    unfinished = 0
    _retired_at: float | None = None

    def serve(self) -> None:
        self._idle_threads: list[ThreadPoolExecutor] = []
        allow_many_files()
        time.sleep = _sleep_in_slices  # type: ignore[assignment]
        signal.signal(signal.SIGALRM, lambda *_: None)  # One handler's alarm must not kill the rest.
        super().serve()

    def take_thread(self) -> ThreadPoolExecutor:
        return self._idle_threads.pop() if self._idle_threads else ThreadPoolExecutor(1, "jobs-handler")

    def put_back(self, thread: ThreadPoolExecutor) -> None:
        if len(self._idle_threads) < SPARE_THREADS:
            self._idle_threads.append(thread)

    def begin(self, run: Run, number: int, work: Work, level: int | None) -> RunningAttempt | None:
        """None if it is too late to start."""
        self.journal.write(Started(number, monotonic()))
        now = monotonic()
        is_late = now > run.start_by or (
            self._retired_at is not None and now < self._retired_at + REFUSE_SECONDS
        )
        if is_late:
            self.journal.write(TooLate(number))
        if is_late or number == run.first + len(run.work) - 1:
            self.journal.ring()
        if is_late:
            return None
        if level:
            self.log_start(level, work)
        return RunningAttempt(number, work, self.handler_of(work), run.origin, self)

    def interrupt(self, attempt: RunningAttempt) -> None:
        descendants.interrupt(attempt)

    def finish(self, attempt: RunningAttempt, outcome: Outcome, level: int | None) -> None:
        if attempt.is_stopping:
            descendants.kill_subprocesses(attempt)
            if descendants.is_still_working(attempt):
                self.retire("a stopped handler left a thread running")
        if level:
            self.log_end(level, attempt.work, outcome)
        del self.running[attempt.number]
        self.journal.write(Ended(attempt.number, outcome))

    def tidy(self) -> None:
        """Called in the main thread after an attempt. What others may be using cannot be reset."""
        self.unfinished -= 1
        if not self.unfinished:
            flush_output()
            problem = self.slate.reset()
        elif changed := self.slate.changed():
            problem = f"a handler changed {changed}"
        else:
            problem = None
        if not problem and (not self.unfinished or monotonic() >= self.leaks.due):
            problem = self.leaks.find(self.unfinished)
        if problem:
            self.retire(problem)

    def retire(self, reason: str) -> None:
        if self._retired_at is None:
            self._retired_at = monotonic()
            self.journal.write(Retiring(reason))
            self.journal.ring()


def _sleep_in_slices(seconds: float, /) -> None:
    """`Stopped` reaches a thread only between calls, and a long sleep would get its whole process killed."""
    until = monotonic() + seconds
    while seconds > SLICE_SECONDS:
        sleep(SLICE_SECONDS)
        seconds = max(0, until - monotonic())
    sleep(seconds)
