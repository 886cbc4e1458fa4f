"""Stores all of a file or none. A thread checks the next records while the database stores the last."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import IO, Any
from uuid import UUID

from django.db import IntegrityError

from jobs.db import sql
from jobs.errors import InvalidInput
from jobs.stats import counts
from jobs.transfer import resuming, rows, storing
from jobs.transfer.files import Found, records_in
from jobs.transfer.spool import Batch, Spool

RECORDS_AT_ONCE = 4_000
CHARACTERS_AT_ONCE = 4_000_000
# Past this many new rows, PostgreSQL's statistics would mislead it until its next autovacuum.
ANALYZE_PAST_ROWS = 10_000


@dataclass
class Imported:
    jobs: int = 0
    work_items: int = 0
    # Records whose ids were here already, and work that would have changed a job that was.
    skipped: int = 0
    # Unfinished jobs that would have run, had they been resumed.
    held: int = 0
    unknown_keys: set[str] = field(default_factory=set)


def import_file(
    file: IO[bytes] | str | os.PathLike[str],
    resume: bool = False,
    on_progress: Callable[[int, int], object] = lambda done, size: None,
) -> Imported:
    """Import JSON Lines or a saved response. Without `resume`, unfinished jobs arrive held.

    `on_progress` is told how many bytes have been read, and how many there are.
    """
    if isinstance(file, str | os.PathLike):
        with open(file, "rb") as opened:
            return import_file(opened, resume, on_progress)
    if not file.seekable():  # A transaction must not stay open for as long as a pipe's writer pleases.
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            copy.seek(0)
            return import_file(copy, resume, on_progress)
    start, size = file.tell(), file.seek(0, os.SEEK_END)
    file.seek(start)
    with closing(records_in(file)) as found:
        return _import(found, resume, lambda: on_progress(file.tell(), size))


def import_records(records: Iterable[dict[str, Any]], resume: bool = False) -> Imported:
    """The same, for records that are already parsed."""
    found = [Found(f"record {number}", record) for number, record in enumerate(records, 1)]
    return _import(found, resume, lambda: None)


def _import(found: Iterable[Found], resume: bool, on_batch: Callable[[], object]) -> Imported:
    imported = Imported()
    try:
        with closing(Spool()) as spool, sql.atomic() as now:
            if sql.on_postgres():  # Reading a large document may rightly take a while.
                sql.run("SET LOCAL idle_in_transaction_session_timeout = 0")
            sql.lock("jobs import")
            _store(_checked(found, resume, imported.unknown_keys), spool, imported, on_batch)
            for ids in spool.revivable():
                resuming.give_work(ids, now)
    except InvalidInput as error:
        raise InvalidInput(f"Nothing was imported: {error}") from None
    except IntegrityError as error:  # Something took an id or a unique_key after it was checked.
        raise InvalidInput(f"Nothing was imported: {' '.join(str(error).split())}") from None
    counts.fold()
    if sql.on_postgres() and imported.jobs + imported.work_items > ANALYZE_PAST_ROWS:
        sql.run("ANALYZE jobs_job, jobs_jobtext, jobs_workitem, jobs_attempt, jobs_history")
    return imported


def _checked(found: Iterable[Found], resume: bool, unknown_keys: set[str]) -> Iterator[tuple[Batch, Batch]]:
    """The next jobs and the next work items, as rows."""
    now = datetime.now(UTC)
    jobs: Batch = []
    items: Batch = []
    characters = 0
    for place, record, size in found:
        try:
            if rows.is_work_item(record):
                items.append((place, rows.work_item_row(record, unknown_keys)))
            else:
                row = rows.job_row(record, now, unknown_keys)
                row["held"] = resuming.arrive(row, resume)
                jobs.append((place, row))
        except InvalidInput as error:
            raise InvalidInput(f"{place}: {error}") from None
        characters += size
        if len(jobs) + len(items) == RECORDS_AT_ONCE or characters > CHARACTERS_AT_ONCE:
            yield jobs, items
            jobs, items, characters = [], [], 0
    yield jobs, items


def _store(
    batches: Iterator[tuple[Batch, Batch]], spool: Spool, imported: Imported, on_batch: Callable[[], object]
) -> None:
    records = 0
    with ThreadPoolExecutor(1, "jobs-import") as checker:
        upcoming = checker.submit(next, batches, None)
        while batch := upcoming.result():
            on_batch()
            jobs, items = batch
            records += len(jobs) + len(items)
            new_jobs, tables = storing.job_tables(jobs, spool)
            # No sooner: only one thread runs Python at a time, and the database would stand waiting.
            upcoming = checker.submit(next, batches, None)
            sql.insert(*tables)
            imported.jobs += len(new_jobs)
            imported.held += sum(row["held"] for row in new_jobs)
            stored, early = storing.store_work_items(items, spool)
            imported.work_items += stored
            spool.put_off(early)
    for early in spool.early_items():
        stored, orphans = storing.store_work_items(early, spool)
        imported.work_items += stored
        for place, row in orphans:
            job_id = UUID(row["job_id"])
            raise InvalidInput(f"{place}: its job, {job_id}, is neither in the file nor in the database.")
    imported.skipped = records - imported.jobs - imported.work_items
