"""The process that runs handlers, from the supervisor's side and from its own."""

import logging
import math
import multiprocessing
import os
import signal
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from time import monotonic

import msgspec
from django.db import close_old_connections, connections, reset_queries

from jobs.core.work import START_WITHIN_SECONDS, Outcome, Work
from jobs.declaring.context import Context
from jobs.declaring.registry import registry
from jobs.models import Attempt
from jobs.worker import warden
from jobs.worker.attempt import log_attempt, logger, run_attempt
from jobs.worker.journal import Began, Closed, Ended, Journal, Logged, ProviderTask
from jobs.worker.logs import capturing
from jobs.worker.processes import fork, ignore_stop_signals, kill_group, stop_signals_blocked

# In a larger batch, logging a job would cost more than running it, so its lines drop to DEBUG.
LOG_EACH_JOB_UP_TO = 20
Order = tuple[float, list[Work]]


class Child:
    """Reused from batch to batch, until it dies or has to be killed."""

    def __init__(self) -> None:
        self.journal = Journal()
        # The warden never unblocks the signals: a service manager sends them to every process.
        with stop_signals_blocked():
            self._warden = subprocess.Popen(
                [sys.executable, "-I", "-S", warden.__file__, str(os.getpid())],
                stdin=subprocess.PIPE,
                bufsize=0,
                process_group=0,
            )
        self.deadline = math.inf
        self.pipe, far_end = multiprocessing.Pipe()

        def serve() -> None:
            os.setpgid(0, self._warden.pid)
            ignore_stop_signals()
            # A subprocess that read the terminal would suspend this whole group, with its warden.
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            self.pipe.close()
            self._warden.stdin.close()  # type: ignore[union-attr]
            _Runner(self.journal).serve(far_end)

        self._process = fork(serve)
        far_end.close()

    @property
    def is_alive(self) -> bool:
        return self._process.is_alive() and self._warden.poll() is None

    @property
    def cause_of_death(self) -> str:
        code = self._process.exitcode or 0
        return (
            f"was killed by signal {-code} ({signal.strsignal(-code)})"
            if code < 0
            else f"exited with status {code}"
        )

    def start(self, origin: float, work: list[Work]) -> None:
        self.journal.clear()
        with suppress(OSError):  # If it has died, nothing is started and all goes back.
            self.pipe.send_bytes(msgspec.msgpack.encode((origin, work)))

    def kill_at(self, deadline: float) -> None:
        with suppress(OSError):
            self._warden.stdin.write(f"{deadline}\n".encode())  # type: ignore[union-attr]
        if monotonic() < self.deadline:
            self.deadline = deadline
        else:  # The warden may have struck already, so the old deadline stands.
            self.kill()

    def stand_down(self) -> None:
        """The batch is over: take the child's word of it, and lift the deadline."""
        self.kill_at(math.inf)
        with suppress(EOFError, OSError):
            if self.pipe.poll(1):
                self.pipe.recv_bytes()
                return
        self.kill()

    def kill(self) -> None:
        """Kill the handler and its subprocesses."""
        kill_group(self._warden.pid)
        self._process.kill()
        self._process.join()

    def retire(self) -> None:
        self.pipe.close()
        self._process.join(1)
        self.kill()
        self._warden.communicate()
        self.journal.close()


class _Runner:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.pid = os.getpid()
        self.databases = connections.all()
        self.place = 0
        self.provider_task_id: str | None = None

    def serve(self, pipe: Connection) -> None:
        orders = msgspec.msgpack.Decoder(Order)
        with capturing(lambda line: self.journal.write(Logged(line))), suppress(EOFError, ConnectionError):
            while True:
                self._run_batch(*orders.decode(pipe.recv_bytes()))
                pipe.send_bytes(b"")
        connections.close_all()

    def _run_batch(self, origin: float, batch: list[Work]) -> None:
        level = logging.INFO if len(batch) <= LOG_EACH_JOB_UP_TO else logging.DEBUG
        log_each = logger.isEnabledFor(level)
        close_old_connections()
        reset_queries()
        self.journal.write(Began(monotonic() - origin))
        for self.place, work in enumerate(batch):
            # The clock is read after the previous entry is written. So once this time has passed, the
            # supervisor knows from the journal which items will never start.
            if monotonic() > origin + START_WITHIN_SECONDS:
                break
            if log_each:
                log_attempt(level, work, Outcome(Attempt.RUNNING, 0, 0))
            self.provider_task_id = work.provider_task_id
            outcome = run_attempt(work, registry.handlers[work.handler], origin, self._report, self.databases)
            if os.getpid() != self.pid:  # The handler forked, and this is its copy.
                os._exit(0)
            if log_each and outcome.kind == Attempt.SUCCEEDED:
                log_attempt(level, work, outcome)
            self.journal.write(Ended(outcome))
        self.journal.write(Closed())
        with suppress(AttributeError, OSError, ValueError):  # A handler may have closed or replaced it.
            sys.stdout.flush()

    def _report(self, attempt: Context) -> None:
        if attempt.progress_made:
            self.journal.set_progress(self.place, *attempt.progress_made)
        if attempt.provider_task_id != self.provider_task_id:
            self.provider_task_id = attempt.provider_task_id
            self.journal.write(ProviderTask(attempt.provider_task_id))
