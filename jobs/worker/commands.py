"""Carries commands from a supervisor to a handler process, over a socket."""

import select
import socket
import struct
from contextlib import suppress
from time import monotonic

import msgspec

from jobs.worker.messages import Command

_LENGTH = struct.Struct("I")
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Command).decode


class CommandWriter:
    """Never waits long: what the process is not ready to read is kept for `flush`."""

    def __init__(self) -> None:
        self._socket, far_end = socket.socketpair()
        self._socket.setblocking(False)
        self.far_end = far_end.detach()
        self._unsent = bytearray()

    def send(self, command: Command, patience: float = 0) -> None:
        data = _encode(command)
        self._unsent += _LENGTH.pack(len(data))
        self._unsent += data
        self.flush(patience)

    def flush(self, patience: float = 0) -> None:
        until = monotonic() + patience
        while self._unsent:
            try:
                del self._unsent[: self._socket.send(self._unsent)]
            except BlockingIOError:
                if not _is_ready(self._socket, select.POLLOUT, max(0, until - monotonic())):
                    return
            except OSError:  # It has died, and the watchdog will say so.
                self._unsent.clear()

    def close(self) -> None:
        with suppress(OSError):  # Unlike closing, this works when a fork holds a copy of the socket.
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()


class CommandReader:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.setblocking(True)

    def receive(self, timeout: float | None = None) -> Command | None:
        """None if nothing comes in time. Raises EOFError once the supervisor has closed its end."""
        if timeout is not None and not _is_ready(self._socket, select.POLLIN, timeout):
            return None
        [length] = _LENGTH.unpack(self._read(_LENGTH.size))
        command: Command = _decode(self._read(length))
        return command

    def _read(self, length: int) -> bytes:
        data = b""
        while len(data) < length:
            try:
                more = self._socket.recv(length - len(data), socket.MSG_WAITALL)
            except OSError as error:
                raise EOFError from error
            if not more:
                raise EOFError
            data += more
        return data


def _is_ready(channel: socket.socket, event: int, timeout: float) -> bool:
    poll = select.poll()
    poll.register(channel, event)
    return bool(poll.poll(timeout * 1000))
