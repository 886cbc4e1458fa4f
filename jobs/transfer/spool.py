"""An import's working data, kept on disk so that memory does not grow with the file."""

import sqlite3
from collections.abc import Iterable, Iterator

import msgspec

from jobs.engine.sql import Row

ROWS_PER_BATCH = 2_000
BYTES_PER_BATCH = 4_000_000
# Each row with the place in the file that it came from.
Batch = list[tuple[str, Row]]


class Spool:
    def __init__(self) -> None:
        # With no name, SQLite uses a private file that vanishes with the connection or the process.
        self._database = sqlite3.connect("")
        self._database.executescript(
            "CREATE TABLE batch (kind, rows); CREATE TABLE unfinished (id PRIMARY KEY) WITHOUT ROWID"
        )
        self.jobs = Batches(self._database, "job")
        self.work_items = Batches(self._database, "work_item")

    def close(self) -> None:
        self._database.close()

    def note_unfinished(self, ids: Iterable[str]) -> None:
        """Remember the unfinished jobs that this import has stored."""
        self._database.executemany("INSERT INTO unfinished VALUES (?)", ((id,) for id in ids))

    def is_unfinished(self, job_id: str) -> bool:
        return bool(self._database.execute("SELECT 1 FROM unfinished WHERE id = ?", [job_id]).fetchone())

    def unfinished(self) -> Iterator[list[str]]:
        cursor = self._database.execute("SELECT id FROM unfinished")
        while rows := cursor.fetchmany(ROWS_PER_BATCH):
            yield [job_id for (job_id,) in rows]


class Batches:
    def __init__(self, database: sqlite3.Connection, kind: str) -> None:
        self._database, self._kind = database, kind
        self._pending: list[msgspec.Raw] = []
        self._bytes = 0
        self.rows = 0

    def add(self, place: str, row: Row) -> None:
        packed = msgspec.msgpack.encode((place, row))
        self._pending.append(msgspec.Raw(packed))
        self._bytes += len(packed)
        self.rows += 1
        if len(self._pending) == ROWS_PER_BATCH or self._bytes > BYTES_PER_BATCH:
            self._flush()

    def __iter__(self) -> Iterator[Batch]:
        self._flush()
        for (packed,) in self._database.execute("SELECT rows FROM batch WHERE kind = ?", [self._kind]):
            yield msgspec.msgpack.decode(packed)

    def _flush(self) -> None:
        if self._pending:
            packed = msgspec.msgpack.encode(self._pending)
            self._database.execute("INSERT INTO batch VALUES (?, ?)", [self._kind, packed])
        self._pending, self._bytes = [], 0
