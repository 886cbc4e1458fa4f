"""What a worker sleeps on, and how it learns that it should stop."""

import multiprocessing
import os
import select
import signal
import socket
import threading
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from time import monotonic

from jobs.worker.processes import on_stop_signal

# After a second signal, the time left for handing work back to a database that may not answer.
LAST_SECONDS = 2
# Wrappers such as `timeout` signal both a process and its group.
ECHO_SECONDS = 0.05


class Stopping:
    """A first signal asks the worker to finish what it runs; a second, to hand it back."""

    def __init__(self) -> None:
        self.asked = False
        self.forced = False
        self.on_asked: Callable[[], None] = lambda: None
        self._pool = multiprocessing.parent_process()
        if self._pool:  # So that a terminal's Ctrl-C comes once, from the pool.
            os.setpgrp()
        self._first_signals: dict[int, float] = {}
        self._bell, self._ringer = socket.socketpair()
        self._ringer.setblocking(False)
        signal.set_wakeup_fd(self._ringer.fileno(), warn_on_full_buffer=False)
        on_stop_signal(self._on_signal)

    def ask(self) -> None:
        if not self.asked:
            self.asked = True
            self.on_asked()

    def ring(self) -> None:
        """End the current or next wait. Safe from any thread."""
        with suppress(OSError):
            self._ringer.send(b".")

    def wait(self, until: float, descriptors: Iterable[int]) -> Collection[int]:
        """Sleep until the monotonic time, a signal, a ring or something to read. Returns what can be read."""
        poll = select.poll()
        for descriptor in (self._bell.fileno(), *descriptors):
            poll.register(descriptor, select.POLLIN)
        readable = dict(poll.poll(max(0, until - monotonic()) * 1000))
        if self._bell.fileno() in readable:
            self._bell.recv(1 << 16)
        if self._pool and os.getppid() != self._pool.pid:
            self._force()
        return readable

    def close(self) -> None:
        """Signals are still noted after this."""
        signal.set_wakeup_fd(-1)
        self._bell.close()
        self._ringer.close()

    def _on_signal(self, number: int, _: object) -> None:
        now = monotonic()
        self.ask()
        # A service manager sends SIGTERM to a pool and its workers, and the pool passes it on as SIGINT.
        # So in a pool, each is counted apart.
        if now > self._first_signals.setdefault(number if self._pool else 0, now) + ECHO_SECONDS:
            self._force()

    def _force(self) -> None:
        if not self.forced:
            self.forced = True
            self.ask()
            timer = threading.Timer(LAST_SECONDS, os._exit, [0])
            timer.daemon = True
            timer.start()
