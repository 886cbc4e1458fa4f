"""What RQ's process and its work horse tell their recorder, and the line on which they do."""

import select
import socket
import threading
from collections.abc import Iterator
from contextlib import suppress
from time import monotonic
from typing import Any
from uuid import UUID

import msgspec
from msgspec import Struct

from jobs.engine.rq.snapshots import Ref, Run, Snapshot

# How long a job waits for the database to note its start, before it runs regardless.
PATIENCE_SECONDS = 5.0


class Start(Struct, tag=True):
    """RQ has taken this job from its queue. Answered."""

    ref: Ref
    run: Run


class Began(Struct, tag=True):
    """The job's own code is about to run in this process."""

    pid: int


class Logged(Struct, tag=True):
    text: str
    # It replaces what was sent before.
    is_whole: bool = False


class End(Struct, tag=True):
    """RQ is done with the job. With no `run`, whoever says so does not know how it went."""

    attempt_id: UUID
    run: Run | None = None
    meta: dict[str, Any] | None = None


class Changes(Struct, tag=True):
    """Snapshots of other jobs, such as those that the job enqueues."""

    snapshots: list[Snapshot]


class Poll(Struct, tag=True):
    """Asks only for an answer."""


Message = Start | Began | Logged | End | Changes | Poll


class Envelope(Struct):
    message: Message
    # Set if the sender waits for an answer: when it began to, by the monotonic clock.
    asked: float | None = None


class Answer(Struct):
    asked: float
    # For Start. A job that may not run is put back if its queue is paused, and is otherwise dropped.
    may_run: bool = True
    # Which of the worker's queues are paused, by position.
    paused: list[int] = []
    # Whether the jobs that Redis had lost when the worker started are back.
    has_caught_up: bool = False


class Line:
    """Messages are lines of JSON, so one that is cut short by a kill spoils no other."""

    def __init__(self) -> None:
        self.outlet, self.inlet = socket.socketpair()
        self.answers, self.answering = socket.socketpair(type=socket.SOCK_DGRAM)
        self.outlet.settimeout(PATIENCE_SECONDS)
        self.answering.setblocking(False)
        self._lock = threading.RLock()
        # The recorder has not answered in time. Nothing waits for it again until it has.
        self._is_stalled = False
        self._unread = bytearray()

    def send(self, message: Message, asked: float | None = None) -> bool:
        line = b"\n" + msgspec.json.encode(Envelope(message, asked)) + b"\n"
        with self._lock:
            try:
                if self._is_stalled and not select.select([], [self.outlet], [], 0)[1]:
                    return False
                self.outlet.sendall(line)
            except OSError:
                self._is_stalled = True
                return False
        return True

    def ask(self, message: Message) -> Answer | None:
        """None if the answer did not come in time. The message may still be acted on."""
        with self._lock:
            asked = monotonic()
            self._is_stalled = self._is_stalled and not _is_readable(self.answers, 0)
            if not self.send(message, asked) or self._is_stalled:
                return None
            while _is_readable(self.answers, max(asked + PATIENCE_SECONDS - monotonic(), 0)):
                if (answer := msgspec.json.decode(self.answers.recv(65_536), type=Answer)).asked == asked:
                    return answer
            self._is_stalled = True
            return None

    def close(self) -> None:
        with suppress(OSError):
            self.outlet.shutdown(socket.SHUT_WR)
        for end in self.outlet, self.inlet, self.answers, self.answering:
            end.close()

    # All that follows runs in the recorder.

    def receive(self, timeout: float) -> list[Envelope] | None:
        """None once nobody is left to send."""
        if not _is_readable(self.inlet, timeout):
            return []
        if not (data := self.inlet.recv(1 << 20)):
            return None
        self._unread += data
        if b"\n" not in data:
            return []
        *lines, self._unread = self._unread.split(b"\n")
        return list(_decoded(lines))

    def answer(self, answer: Answer) -> None:
        with suppress(OSError):  # Nobody has been reading them.
            self.answering.send(msgspec.json.encode(answer))


def _is_readable(end: socket.socket, timeout: float) -> bool:
    return bool(select.select([end], [], [], timeout)[0])


def _decoded(lines: list[bytearray]) -> Iterator[Envelope]:
    for line in filter(None, lines):
        with suppress(msgspec.DecodeError):
            yield msgspec.json.decode(line, type=Envelope)
