"""What an import must remember, kept on disk so that memory does not grow with the file."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal
from uuid import UUID

import msgspec

from jobs.db.sql import to_json
from jobs.engine.importing.shapes import ImportedWorkItem

IDS_AT_ONCE = 2_000
# Sets of the jobs that this import has stored.
JobSet = Literal[
    "revivable",  # Its latest execution can go on.
    "single",  # It records its own work item, whose line has not been read yet.
    "resumed",  # It is to run, and needs work items or a tick.
    "waiting",  # It waits for the dependencies that the file gives.
    "followers",
]
_LISTED = "(SELECT value FROM json_each(?))"
_SCHEMA = """
    CREATE TABLE early (batch);
    CREATE TABLE jobs (kind, id, PRIMARY KEY (kind, id)) WITHOUT ROWID;
    CREATE TABLE links (job, depends_on, needed, place);
    CREATE INDEX links_of_job ON links (job);
    CREATE INDEX links_on_job ON links (depends_on);
    CREATE TABLE free (id);
    CREATE TRIGGER freeing AFTER DELETE ON links WHEN NOT EXISTS (SELECT 1 FROM links WHERE job = old.job)
        BEGIN INSERT INTO free VALUES (old.job); END;
"""


class Scratch:
    def __init__(self) -> None:
        # With no name, SQLite uses a private file that vanishes with the connection or the process.
        self._database = sqlite3.connect("")
        self._database.executescript(_SCHEMA)
        self._run = self._database.execute

    def close(self) -> None:
        self._database.close()

    def put_off(self, batch: Sequence[ImportedWorkItem]) -> None:
        """Keep work items whose jobs may come later in the file."""
        if batch:
            self._run("INSERT INTO early VALUES (?)", [msgspec.msgpack.encode(batch)])

    def early_items(self) -> Iterator[list[ImportedWorkItem]]:
        for (packed,) in self._run("SELECT batch FROM early"):
            yield msgspec.msgpack.decode(packed, type=list[ImportedWorkItem])

    def add(self, kind: JobSet, ids: Sequence[str]) -> None:
        self._run(f"INSERT INTO jobs SELECT ?, value FROM {_LISTED}", [kind, to_json(ids)])

    def among(self, kind: JobSet, ids: Sequence[str], remove: bool = False) -> set[str]:
        rows = f"FROM jobs WHERE kind = ? AND id IN {_LISTED}"
        found = self._run(
            f"DELETE {rows} RETURNING id" if remove else f"SELECT id {rows}", [kind, to_json(ids)]
        )
        return {id for (id,) in found}

    def each(self, kind: JobSet) -> Iterator[list[UUID]]:
        return self._batches("SELECT id FROM jobs WHERE kind = ?", kind)

    def add_links(self, links: Iterable[tuple[str, str, bool, str]]) -> None:
        """Each has a job, one that it depends on, whether it still waits for that, and its place."""
        self._database.executemany("INSERT INTO links VALUES (?, ?, ?, ?)", links)

    def dependencies(self) -> Iterator[list[UUID]]:
        return self._batches("SELECT DISTINCT depends_on FROM links")

    def first_to_need(self, ids: Iterable[UUID]) -> tuple[str, UUID] | None:
        """The place of a job that waits for one of these, and which one."""
        statement = f"SELECT place, depends_on FROM links WHERE depends_on IN {_LISTED} AND needed LIMIT 1"
        found = self._run(statement, [to_json(list(ids))]).fetchone()
        return found and (found[0], UUID(found[1]))

    def find_cycle(self) -> tuple[str, UUID] | None:
        """The place and the id of a job that depends on itself, however indirectly. It uses up the links."""
        self._run("INSERT INTO free SELECT depends_on FROM links EXCEPT SELECT job FROM links")
        done = 0
        while (last := self._run("SELECT coalesce(max(rowid), 0) FROM free").fetchone()[0]) > done:
            freed = "SELECT id FROM free WHERE rowid > ? AND rowid <= ?"
            self._run(f"DELETE FROM links WHERE depends_on IN ({freed})", [done, last])
            done = last
        # Every job that is left depends on another that is, so a walk along the links comes round.
        link, seen = self._run("SELECT job, depends_on, place FROM links").fetchone(), set()
        while link and link[0] not in seen:
            seen.add(link[0])
            link = self._run("SELECT job, depends_on, place FROM links WHERE job = ?", [link[1]]).fetchone()
        return link and (link[2], UUID(link[0]))

    def _batches(self, statement: str, *params: str) -> Iterator[list[UUID]]:
        cursor = self._run(statement, params)
        while rows := cursor.fetchmany(IDS_AT_ONCE):
            yield [UUID(id) for (id,) in rows]
