"""The process that forks every handler process, and kills each one at its deadline.

It is a copy of the worker from before that had threads or connections, so it is safe and quick to fork. It
never waits for the database, so handlers stop on time even if the supervisor is frozen, stuck or killed.
"""

import gc
import math
import os
import select
import signal
import socket
import struct
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic
from typing import NamedTuple

from jobs.worker.processes import fork, kill_group

# The kind of message, the handler process's number, and a deadline, a pid or an exit code.
_MESSAGE = struct.Struct("qqd")
_FORK, _DEADLINE, _FORKED, _EXITED, _KILLED = range(5)
DESCRIPTORS = 3
COULD_NOT_FORK = 71


class Exit(NamedTuple):
    number: int
    # As in `subprocess`: negative for a signal.
    code: int
    met_its_deadline: bool


class Watchdog:
    """The supervisor's side. Each handler process calls `serve` with the descriptors that it was given."""

    def __init__(self, serve: Callable[..., None]) -> None:
        self._socket, far_end = socket.socketpair()
        self._socket.setblocking(True)
        self._unread = b""
        self._pids: dict[int, int | None] = {}
        self.is_alive = True
        supervisor = os.getpid()

        def watch() -> None:
            self._socket.close()
            _Watch(far_end, supervisor, serve).run()

        self._process = fork(watch)
        far_end.close()

    def fileno(self) -> int:
        return self._socket.fileno()

    def fork(self, number: int, descriptors: Sequence[int]) -> None:
        self._pids[number] = None
        with suppress(OSError):
            socket.send_fds(self._socket, [_MESSAGE.pack(_FORK, number, 0)], descriptors)

    def kill_at(self, number: int, deadline: float) -> None:
        """Kill the process, with its subprocesses, at this monotonic time unless a new one is given."""
        with suppress(OSError):
            self._socket.sendall(_MESSAGE.pack(_DEADLINE, number, deadline))

    def exits(self) -> list[Exit]:
        """Call when the socket is readable."""
        data = b""
        with suppress(ConnectionError):
            data = self._socket.recv(1 << 16)
        if not data:
            return [Exit(number, -signal.SIGKILL, False) for number in self.close()]
        messages, self._unread = _unpack(self._unread + data)
        exits = []
        for kind, number, value in messages:
            if kind == _FORKED:
                self._pids[number] = int(value)
            else:
                del self._pids[number]
                exits.append(Exit(number, int(value), kind == _KILLED))
        return exits

    def close(self) -> list[int]:
        """End the watchdog and every handler process. Returns the numbers of those that were left."""
        self.is_alive = False
        for pid in self._pids.values():
            kill_group(pid)
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()
        self._process.join(1)
        self._process.kill()
        self._process.join()
        return list(self._pids)


class _Watch:
    """The watchdog's side. The stop signals stay blocked: a service manager sends them to every process."""

    def __init__(self, channel: socket.socket, supervisor: int, serve: Callable[..., None]) -> None:
        self._channel = channel
        self._supervisor = supervisor
        self._serve = serve
        self._pids: dict[int, int] = {}
        self._deadlines: dict[int, float] = {}
        self._killed: set[int] = set()
        self._descriptors: list[int] = []
        self._unread = self._unsent = b""
        self._bell, self._ringer = os.pipe()

    def run(self) -> None:
        os.setpgrp()
        # A subprocess that read the terminal would suspend its whole group.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self._channel.setblocking(False)
        os.set_blocking(self._ringer, False)
        signal.set_wakeup_fd(self._ringer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        gc.freeze()  # Or each fork would copy every page that the collector visits.
        try:
            with suppress(EOFError, ConnectionError):
                while os.getppid() == self._supervisor:
                    self._turn()
        finally:
            for pid in self._pids.values():
                kill_group(pid)
            for pid in self._pids.values():
                os.waitpid(pid, 0)

    def _turn(self) -> None:
        # The clock is read first, so that a message sent before a deadline is always heeded.
        now = monotonic()
        poll = select.poll()
        poll.register(self._bell, select.POLLIN)
        poll.register(self._channel, select.POLLIN | (select.POLLOUT if self._unsent else 0))
        wait = min(self._deadlines.values(), default=math.inf) - now
        if self._bell in dict(poll.poll(max(0, min(0.5, wait)) * 1000)):
            os.read(self._bell, 4096)
        with suppress(BlockingIOError):
            while True:
                self._obey()
        for number in [number for number, deadline in self._deadlines.items() if deadline <= now]:
            del self._deadlines[number]
            self._killed.add(number)
            kill_group(self._pids[number])
        self._reap()
        if self._unsent:
            with suppress(BlockingIOError):
                self._unsent = self._unsent[self._channel.send(self._unsent) :]

    def _obey(self) -> None:
        data, descriptors, _, _ = socket.recv_fds(self._channel, 1 << 16, DESCRIPTORS)
        if not data:
            raise EOFError
        self._descriptors += descriptors
        messages, self._unread = _unpack(self._unread + data)
        for kind, number, deadline in messages:
            if kind == _FORK:
                self._fork(number)
            elif number in self._pids:
                self._deadlines[number] = deadline

    def _fork(self, number: int) -> None:
        descriptors, self._descriptors = self._descriptors[:DESCRIPTORS], self._descriptors[DESCRIPTORS:]
        try:
            pid = os.fork()
        except OSError:
            self._unsent += _MESSAGE.pack(_EXITED, number, COULD_NOT_FORK)
        else:
            if not pid:
                self._become_a_handler_process(descriptors)
            with suppress(OSError):  # Both sides do it, so that it is done whichever runs first.
                os.setpgid(pid, pid)
            self._pids[number] = pid
            self._unsent += _MESSAGE.pack(_FORKED, number, pid)
        for descriptor in descriptors:
            os.close(descriptor)

    def _become_a_handler_process(self, descriptors: list[int]) -> None:
        try:
            os.setpgid(0, 0)
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for descriptor in (self._channel.detach(), self._bell, self._ringer, *self._descriptors):
                os.close(descriptor)
            for descriptor in descriptors:
                os.set_inheritable(descriptor, False)
            self._serve(*descriptors)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _reap(self) -> None:
        while self._pids:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if not pid:
                return
            kill_group(pid)
            number = next(number for number, each in self._pids.items() if each == pid)
            kind = _KILLED if number in self._killed else _EXITED
            self._unsent += _MESSAGE.pack(kind, number, os.waitstatus_to_exitcode(status))
            del self._pids[number]
            self._deadlines.pop(number, None)
            self._killed.discard(number)


def _unpack(data: bytes) -> tuple[list[tuple[int, int, float]], bytes]:
    """The whole messages, and the rest."""
    whole = len(data) - len(data) % _MESSAGE.size
    return list(_MESSAGE.iter_unpack(data[:whole])), data[whole:]
