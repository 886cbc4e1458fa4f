"""Runs async handlers as tasks on one event loop, which lasts as long as the process."""

import asyncio
import os
from collections.abc import Callable
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from asgiref.sync import SyncToAsync, ThreadSensitiveContext

from jobs.core.work import Work
from jobs.declaring.context import active
from jobs.worker.messages import Run
from jobs.worker.outcomes import logger
from jobs.worker.running import databases
from jobs.worker.running.attempt import RunningAttempt, running_attempt
from jobs.worker.running.shared import Shared

T = TypeVar("T")
# For `asyncio.to_thread` and DNS lookups. Python's default is six on two cores.
DEFAULT_THREADS = 200
# A stopped handler that blocks the loop for this long is interrupted where it is.
BLOCKING_SECONDS = 0.2


class Coroutines(Shared):
    _is_ringing = False
    _is_answering = True
    _blocked_for = 0.0
    _interrupted: RunningAttempt | None = None
    _cancelled_in_place: RunningAttempt | None = None

    def serve(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._loop.set_task_factory(_create_task)
        self._loop.set_default_executor(ThreadPoolExecutor(DEFAULT_THREADS, "jobs-handler"))
        self._sync_threads = _SyncThreads(self)
        self._is_done = False
        self._tasks: dict[int, asyncio.Task[None]] = {}  # The loop holds its tasks only weakly.
        asyncio.set_event_loop(self._loop)
        super().serve()

    def accept(self, run: Run | None) -> None:
        self._loop.call_soon_threadsafe(self._start, run)

    def run(self) -> None:
        self._context = self.slate.context(with_caches=False)
        sensitive = ThreadSensitiveContext()
        SyncToAsync.context_to_thread_executor[sensitive] = self._sync_threads
        self._context.run(SyncToAsync.thread_sensitive_context.set, sensitive)
        while not self._is_done:  # A handler may stop the loop, and `sys.exit` in a task of its own does.
            with suppress(SystemExit, KeyboardInterrupt):
                self._loop.run_forever()

    def interrupt(self, attempt: RunningAttempt) -> None:
        if attempt.task:
            self._loop.call_soon_threadsafe(self._cancel, attempt)
        super().interrupt(attempt)

    def on_tick(self, seconds: float) -> None:
        """While one handler blocks the loop, the others' timeouts wait."""
        if self._is_answering:
            self._is_answering, self._blocked_for = False, 0
            self._loop.call_soon_threadsafe(setattr, self, "_is_answering", True)
            return
        self._blocked_for += seconds
        blocker = self._blocker()
        for attempt in list(self.running.values()):
            if attempt is not blocker:
                attempt.deadline += seconds
        is_stuck = blocker and blocker.is_stopping and self._blocked_for > BLOCKING_SECONDS
        if is_stuck and blocker is not self._interrupted:
            self._interrupted = blocker
            self.signal_main_thread()

    def on_stop_signal(self) -> None:
        attempt = running_attempt()
        if attempt and attempt is self._interrupted is self._blocker() and attempt.task:
            if attempt.task is asyncio.current_task(self._loop):
                self._cancelled_in_place = attempt
            raise asyncio.CancelledError

    def _blocker(self) -> RunningAttempt | None:
        return getattr(asyncio.current_task(self._loop), "jobs_attempt", None)

    def _cancel(self, attempt: RunningAttempt) -> None:
        # A second cancellation would cut its `finally` blocks short.
        if attempt.task and attempt is not self._cancelled_in_place:
            attempt.task.cancel()

    def _start(self, run: Run | None) -> None:
        if run is None:
            self._is_done = True
            return self._loop.stop()
        level = self.log_level(run)
        databases.check_before_next_use()
        self.unfinished += len(run.work)
        for number, work in enumerate(run.work, run.first):
            coroutine = self._run(run, number, work, level)
            self._tasks[number] = asyncio.Task(coroutine, loop=self._loop, context=self._context.copy())

    async def _run(self, run: Run, number: int, work: Work, level: int | None) -> None:
        try:
            if attempt := self.begin(run, number, work, level):
                await self._run_attempt(attempt, level)
            del self._tasks[number]
            self.tidy()
        except BaseException:  # The loop would swallow it, and the attempt would never end.
            logger.exception("A handler process failed.")
            os._exit(1)
        if not self._is_ringing:  # Once for all that end in this turn of the loop.
            self._is_ringing = True
            self._loop.call_soon(self._ring)

    async def _run_attempt(self, attempt: RunningAttempt, level: int | None) -> None:
        task: Any = asyncio.current_task()
        task.jobs_attempt, attempt.task = attempt, task
        self.running[attempt.number] = attempt
        context = attempt.enter()
        result, error = None, None
        try:
            try:
                result = await attempt.handler.acall(context)
            finally:
                attempt.task = None
        except BaseException as raised:
            error = raised
        if self.journal.is_in_a_fork:
            os._exit(0)
        if attempt.is_stopping or attempt in self._sync_threads.taken:
            left_open = await self._wait_for_threads(attempt)
            error = left_open if error is None else error
        self.finish(attempt, attempt.end(context, result, error), level)
        task.jobs_attempt = None

    async def _wait_for_threads(self, attempt: RunningAttempt) -> BaseException | None:
        """Cancelling a task does not stop a call that it made in a thread."""
        cleaned: Future[Any] | None = self._sync_threads.release(attempt)
        while (cleaned and not cleaned.done()) or (attempt.is_stopping and attempt.threads):
            with suppress(asyncio.CancelledError):
                if cleaned and not cleaned.done():
                    await asyncio.shield(asyncio.wrap_future(cleaned))
                else:
                    await asyncio.sleep(0.005)
        return cleaned.result() if cleaned else None

    def _ring(self) -> None:
        self._is_ringing = False
        self.journal.ring()


class _SyncThreads(futures.Executor):
    """Where `sync_to_async`, and so the ORM, runs: in a thread that is the attempt's own until it ends.

    By default all such calls share one thread, where a slow query would hold up every job.
    """

    def __init__(self, executor: Shared) -> None:
        self.taken: dict[RunningAttempt, ThreadPoolExecutor] = {}
        self._executor = executor
        self._for_leftover_tasks = ThreadPoolExecutor(1, "jobs-handler")

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        attempt = running_attempt()
        if attempt and attempt.task and attempt not in self.taken:
            self.taken[attempt] = self._executor.take_thread()
        thread = self.taken.get(attempt) if attempt else None
        return (thread or self._for_leftover_tasks).submit(function, *args, **kwargs)

    def release(self, attempt: RunningAttempt) -> Future[Any] | None:
        if not (thread := self.taken.pop(attempt, None)):
            return None
        token = active.set(None)  # Stopping the attempt must not interrupt this.
        cleaned = thread.submit(databases.clean_up, attempt.is_stopping)
        active.reset(token)
        cleaned.add_done_callback(lambda _: self._executor.put_back(thread))
        return cleaned


def _create_task(loop: asyncio.AbstractEventLoop, coroutine: Any, /, **options: Any) -> Any:
    """A task that a handler creates is marked as its own."""
    task: Any = asyncio.Task(coroutine, loop=loop, **options)
    task.jobs_attempt = running_attempt()
    return task
