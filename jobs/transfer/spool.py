"""An import's working data, kept on disk so that memory does not grow with the file."""

import sqlite3
from collections.abc import Iterable, Iterator

import msgspec

from jobs.db.sql import Row

IDS_AT_ONCE = 2_000
# Each row with the place in the file that it came from.
Batch = list[tuple[str, Row]]


class Spool:
    def __init__(self) -> None:
        # With no name, SQLite uses a private file that vanishes with the connection or the process.
        self._database = sqlite3.connect("")
        self._database.executescript(
            "CREATE TABLE early (batch); CREATE TABLE revivable (id PRIMARY KEY) WITHOUT ROWID"
        )

    def close(self) -> None:
        self._database.close()

    def put_off(self, batch: Batch) -> None:
        """Keep work items whose jobs may come later in the file."""
        if batch:
            self._database.execute("INSERT INTO early VALUES (?)", [msgspec.msgpack.encode(batch)])

    def early_items(self) -> Iterator[Batch]:
        for (packed,) in self._database.execute("SELECT batch FROM early"):
            yield msgspec.msgpack.decode(packed)

    def note_revivable(self, ids: Iterable[str]) -> None:
        """Remember the jobs that this import has stored, and whose latest execution can go on."""
        self._database.executemany("INSERT INTO revivable VALUES (?)", ((id,) for id in ids))

    def is_revivable(self, job_id: str) -> bool:
        return bool(self._database.execute("SELECT 1 FROM revivable WHERE id = ?", [job_id]).fetchone())

    def revivable(self) -> Iterator[list[str]]:
        cursor = self._database.execute("SELECT id FROM revivable")
        while rows := cursor.fetchmany(IDS_AT_ONCE):
            yield [job_id for (job_id,) in rows]
