"""Runs one attempt in this process and thread, for `jobs.testing.run_jobs` and `jobs run`."""

import asyncio
import contextvars
from bdb import BdbQuit
from collections.abc import Callable
from concurrent.futures import Future

from asgiref.sync import async_to_sync, sync_to_async

from jobs.core.work import Batch, Outcome, Work
from jobs.declaring.registry import registry
from jobs.engine import leases, steps
from jobs.worker.messages import Note, StepEnded
from jobs.worker.records import AttemptRecord
from jobs.worker.running import databases
from jobs.worker.running.attempt import RunningAttempt, running_attempt
from jobs.worker.running.capture import capturing
from jobs.worker.running.descendants import inheriting


class InlineAttempt:
    """`on_note` hears of each log line and change of progress. A test does not own the process."""

    def __init__(
        self,
        batch: Batch,
        work: Work,
        on_note: Callable[[Note], None] | None = None,
        owns_the_process: bool = False,
    ) -> None:
        self.attempt = RunningAttempt(0, work, registry.handlers[work.handler], batch.origin, self)
        self.is_in_handler = False
        self.interrupt: KeyboardInterrupt | None = None
        self._batch = batch
        self._record = AttemptRecord(work)
        self._on_note = on_note
        self._owns_the_process = owns_the_process

    def run(self) -> Outcome:
        """Timeouts are not enforced."""
        with capturing(running_attempt), inheriting():
            return self._record.fill(contextvars.copy_context().run(self._run))

    def _run(self) -> Outcome:
        handler, context = self.attempt.handler, self.attempt.enter()
        result, error = None, None
        try:
            try:
                self.is_in_handler = True
                if not handler.is_async:
                    result = handler.call(context)
                elif self._owns_the_process:  # In the main thread, where signals can stop it.
                    result = asyncio.run(handler.acall(context))
                else:  # Its queries come back to this thread, and so to the test's transaction.
                    result = async_to_sync(handler.acall)(context)
            finally:
                self.is_in_handler = False
        except KeyboardInterrupt as raised:
            self.attempt.is_stopping, self.interrupt = True, raised
        except BdbQuit:
            self.attempt.is_stopping = True
        except BaseException as raised:
            error = raised
        left_open = databases.clean_up() if self._owns_the_process else None
        return self.attempt.end(context, result, left_open if error is None else error)

    def note(self, entry: Note) -> None:
        self._record.add(entry)
        if self._on_note:
            self._on_note(entry)

    def store_step(self, step: StepEnded) -> Future[bool | str]:
        answer: Future[bool | str] = Future()
        answer.set_result(self._store(step))
        return answer

    async def astore_step(self, step: StepEnded) -> bool:
        return await sync_to_async(self._store)(step)

    def _store(self, step: StepEnded) -> bool:
        leases.renew([self._batch])  # On SQLite, a long transaction in the step may have outlasted it.
        return steps.store([step.result_of(self._batch, self.attempt.work)])[0]


def run_inline(batch: Batch, work: Work) -> tuple[Outcome, BaseException | None]:
    """The outcome, and the exception if it is a failure."""
    inline = InlineAttempt(batch, work)
    outcome = inline.run()
    if inline.interrupt:
        raise inline.interrupt
    return outcome, inline.attempt.error
