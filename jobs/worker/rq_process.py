"""The process in which RQ's own loop runs, beside a supervisor."""

import ctypes
import math
import mmap
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from multiprocessing.process import BaseProcess
from time import monotonic, sleep

from jobs.worker.processes import fork, kill_group, on_stop_signal

# Asked to stop and with no job for this long, it can only be waiting for a Redis that hangs.
PATIENCE_SECONDS = 3


class Ending(IntEnum):
    """Why RQ's loop ended, as the process's exit status. After any other, it is started again."""

    DONE = 0
    REDIS_FAILED = 1
    NAME_TAKEN = 64
    REDIS_REFUSED = 65


class RQProcess:
    """`abandon` kills the job that `run` is running."""

    def __init__(self, run: Callable[[], Ending], abandon: Callable[[], None]) -> None:
        self.is_a_successor = False
        self._run = run
        self._abandon = abandon
        self._process: BaseProcess | None = None
        self._started = 0.0
        self._asked_at = math.inf
        # Anonymous memory, which a fork shares and which needs no temporary file.
        shared = mmap.mmap(-1, 24)
        self._busy_until = ctypes.c_double.from_buffer(shared, 0)
        self._jobs_run = ctypes.c_int64.from_buffer(shared, 8)
        self._is_under_way = ctypes.c_int64.from_buffer(shared, 16)
        self._busy_until.value = monotonic()

    @property
    def jobs_run(self) -> int:
        return int(self._jobs_run.value)

    @property
    def idle_for(self) -> float:
        return float(monotonic() - self._busy_until.value)

    @property
    def ending(self) -> Ending | None:
        """Unset unless it has ended for good."""
        code = self._process.exitcode if self._process else None
        return Ending(code) if code in (Ending.DONE, Ending.NAME_TAKEN, Ending.REDIS_REFUSED) else None

    def start(self) -> None:
        supervisor = os.getpid()
        self._started = monotonic()
        self._process = fork(lambda: self._serve(supervisor))
        if self._asked_at < math.inf:
            self._process.terminate()

    def wait_until_under_way(self) -> None:
        """So that a worker that is refused its name takes no job first. It may be waiting for Redis."""
        while self._process and self._process.is_alive() and not self._is_under_way.value:
            if monotonic() > self._started + PATIENCE_SECONDS:
                return
            self._process.join(0.002)

    def revive(self) -> None:
        """Replace it if it has ended for any reason but a good one."""
        process = self._process
        if (
            process
            and process.exitcode
            and not self.ending
            and self._started + 1 < monotonic() < self._asked_at
        ):
            kill_group(process.pid)  # RQ's scheduler.
            self._busy_until.value = min(self._busy_until.value, monotonic())
            self.is_a_successor = True
            self.start()

    def ask_to_stop(self) -> None:
        self._asked_at = min(self._asked_at, monotonic())
        if self._process:
            self._process.terminate()

    def stop(self, is_forced: Callable[[], bool]) -> None:
        """Wait for the job that it is running, unless forced."""
        self.ask_to_stop()
        if process := self._process:
            while process.is_alive():
                if is_forced() or min(self.idle_for, monotonic() - self._asked_at) > PATIENCE_SECONDS:
                    os.kill(process.pid or 0, signal.SIGUSR1)
                process.join(0.05)
            kill_group(process.pid)

    # All that follows runs in RQ's process.

    def say_under_way(self) -> None:
        self._is_under_way.value = 1

    @contextmanager
    def busy(self) -> Iterator[None]:
        self._busy_until.value = math.inf
        try:
            yield
        finally:
            self._busy_until.value = monotonic()
            self._jobs_run.value += 1

    def _serve(self, supervisor: int) -> None:
        def end(*_: object) -> None:
            with suppress(OSError):
                self._abandon()
            os.killpg(0, signal.SIGKILL)

        def follow() -> None:
            while os.getppid() == supervisor:
                sleep(0.5)
            end()

        os.setpgrp()
        signal.signal(signal.SIGUSR1, end)
        on_stop_signal(lambda *_: os._exit(0))  # Until RQ installs its own.
        threading.Thread(target=follow, daemon=True).start()
        sys.exit(int(self._run()))
