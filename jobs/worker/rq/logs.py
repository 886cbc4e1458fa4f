"""Keeps what an RQ job logs."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from jobs.core import values
from jobs.core.work import MAX_LOGS
from jobs.worker.records import LogTail
from jobs.worker.rq.messages import Logged
from jobs.worker.running.capture import capturing

# Each piece of a log is sent at once, up to this many. After that the whole is sent, once a second.
MAX_PIECES = 500


class LiveLog:
    """The log of a job in a work horse. It is passed on as it grows, so that it survives a kill."""

    def __init__(self, send: Callable[[Logged], object]) -> None:
        self._tail = LogTail()
        self._send = send
        self._pieces = self._length = 0
        self._due = 0.0

    def log(self, text: str) -> None:
        self._tail.log(text)
        self._pass_on(text)

    def print(self, text: str) -> None:
        self._tail.print(text)
        self._pass_on(text)

    def text(self) -> str | None:
        return self._tail.text()

    def _pass_on(self, text: str) -> None:
        self._pieces, self._length = self._pieces + 1, self._length + len(text)
        if self._pieces <= MAX_PIECES and self._length <= MAX_LOGS:
            self._send(Logged(values.storable(text, MAX_LOGS)))
        elif monotonic() >= self._due:
            self._due = monotonic() + 1
            self._send(Logged(self.text() or "", is_whole=True))


class ThreadLog(LogTail):
    """The log of a job that runs in the thread that enqueued it."""

    # Capturing changes the whole process's logging, so only one job at a time may.
    _turn = threading.Lock()

    @contextmanager
    def capturing(self) -> Iterator[None]:
        if not self._turn.acquire(blocking=False):
            yield
            return
        thread = threading.get_ident()
        try:
            with capturing(lambda: self if threading.get_ident() == thread else None, prints=False):
                yield
        finally:
            self._turn.release()
