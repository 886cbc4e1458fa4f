"""What a handler process tells its supervisor.

Entries go down a pipe, so they outlive the process and need no disk. The supervisor does not wait on that
pipe, and a write wakes nobody: the process rings on a second pipe when there is something to act on.
"""

import fcntl
import os
import select
import threading
from contextlib import suppress

import msgspec

from jobs.worker.messages import Entry, Logged

# Enough for the outcomes of a full batch.
PIPE_BYTES = 256 * 1024
# JSON takes at most six bytes for a character.
ATOMIC_CHARACTERS = (select.PIPE_BUF - 64) // 6

_encode = msgspec.json.Encoder().encode_lines
_decoder = msgspec.json.Decoder(Entry)


class JournalWriter:
    def __init__(self, entries: int, bell: int) -> None:
        self._entries = entries
        self._bell = bell
        self._lock = threading.RLock()
        self._is_torn = False
        self.is_in_a_fork = False
        os.set_blocking(entries, False)
        os.register_at_fork(after_in_child=lambda: setattr(self, "is_in_a_fork", True))

    def write(self, *entries: Entry) -> None:
        if self.is_in_a_fork:
            return self._write_from_a_fork(entries)
        data = _encode(entries)
        with self._lock:
            if self._is_torn:  # A handler was stopped in the middle of a write.
                data = b"\n" + data
            self._is_torn = True
            while data:
                try:
                    data = data[os.write(self._entries, data) :]
                except BlockingIOError:
                    self.ring()
                    _wait_for_room(self._entries)
            self._is_torn = False

    def ring(self) -> None:
        os.write(self._bell, b"\n")

    def _write_from_a_fork(self, entries: tuple[Entry, ...]) -> None:
        """A handler's own subprocess shares no lock with it, so it logs on the other pipe, atomically."""
        for entry in entries:
            if isinstance(entry, Logged):
                for start in range(0, len(entry.text), ATOMIC_CHARACTERS):
                    piece = Logged(entry.number, entry.text[start : start + ATOMIC_CHARACTERS])
                    os.write(self._bell, _encode([piece]))


class JournalReader:
    def __init__(self) -> None:
        self._entries, self._rings = _Pipe(), _Pipe()
        self.bell = self._rings.near
        # For the JournalWriter. The caller closes them once they have been passed on.
        self.far_ends = (self._entries.far, self._rings.far)

    def enlarge(self) -> None:
        with suppress(AttributeError, OSError):  # Only Linux can, and only up to a limit for each user.
            fcntl.fcntl(self._entries.near, fcntl.F_SETPIPE_SZ, PIPE_BYTES)

    @property
    def is_closed(self) -> bool:
        return self._rings.is_closed

    def read(self) -> list[Entry]:
        """The whole entries written since the last read."""
        return self._rings.read() + self._entries.read()

    def close(self) -> None:
        os.close(self._entries.near)
        os.close(self._rings.near)


class _Pipe:
    def __init__(self) -> None:
        self.near, self.far = os.pipe()
        os.set_blocking(self.near, False)
        self.is_closed = False
        self._unread = bytearray()

    def read(self) -> list[Entry]:
        try:
            data = os.read(self.near, PIPE_BYTES)
        except BlockingIOError:
            return []
        self.is_closed = not data
        whole, newline, rest = data.rpartition(b"\n")
        if not newline:
            self._unread += rest
            return []
        lines, self._unread = self._unread + whole, bytearray(rest)
        try:
            return _decoder.decode_lines(lines)
        except msgspec.DecodeError:
            entries = []
            for line in lines.splitlines():
                with suppress(msgspec.DecodeError):
                    entries.append(_decoder.decode(line))
            return entries


def _wait_for_room(pipe: int) -> None:
    poll = select.poll()
    poll.register(pipe, select.POLLOUT)
    poll.poll()
