"""What the child tells its supervisor about a batch.

It is a file and not a pipe: a write never blocks or wakes the supervisor, and what was written outlives
the child. Items run in order, so the first one with no outcome is the only one that can be running.
"""

import fcntl
import mmap
import os
import struct
import tempfile

import msgspec
from msgspec import Struct

from jobs.core.work import Outcome


class Began(Struct, tag=True):
    at: float


class Logged(Struct, tag=True):
    line: str


class ProviderTask(Struct, tag=True):
    id: str | None


class Ended(Struct, tag=True, gc=False):
    outcome: Outcome


class Closed(Struct, tag=True):
    """The child starts nothing more from this batch."""


Entry = Began | Logged | ProviderTask | Ended | Closed
_encode = msgspec.json.Encoder().encode
_decoder = msgspec.json.Decoder(Entry)
# The place of the item in its batch, done, and total (-1 if unknown).
_PROGRESS = struct.Struct("qqq")


class Journal:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._fd = self._file.fileno()
        fcntl.fcntl(self._fd, fcntl.F_SETFL, os.O_APPEND)
        # Progress can change millions of times, so it is overwritten in shared memory.
        self._progress = mmap.mmap(-1, _PROGRESS.size)
        self.clear()

    def clear(self) -> None:
        self._file.truncate(0)
        self._read_to = 0
        _PROGRESS.pack_into(self._progress, 0, -1, 0, 0)

    def write(self, entry: Entry) -> None:
        line = _encode(entry) + b"\n"
        while line:
            line = line[os.write(self._fd, line) :]

    def read(self) -> list[Entry]:
        """The whole entries written since the last read."""
        data = os.pread(self._fd, os.fstat(self._fd).st_size - self._read_to, self._read_to)
        whole = data.rfind(b"\n") + 1
        self._read_to += whole
        return _decoder.decode_lines(data[:whole])

    def set_progress(self, place: int, done: int, total: int | None) -> None:
        self._progress[:] = _PROGRESS.pack(place, done, -1 if total is None else total)

    def progress(self, place: int) -> tuple[int, int | None] | None:
        reporter, done, total = _PROGRESS.unpack(self._progress[:])
        return (done, None if total < 0 else total) if reporter == place else None

    def close(self) -> None:
        self._file.close()
        self._progress.close()
