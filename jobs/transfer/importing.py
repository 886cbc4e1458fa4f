"""Stores all of a file or none. The whole file is checked before the database is touched."""

import os
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import IO, Any

from django.db import IntegrityError

from jobs.engine import counts, sql
from jobs.errors import InvalidInput
from jobs.transfer import resuming, rows, storing
from jobs.transfer.files import Found, records_in
from jobs.transfer.spool import Spool

# Past this many new rows, PostgreSQL's statistics would mislead it until its next autovacuum.
ANALYZE_PAST_ROWS = 10_000
# Is told how many records are stored so far, and how many there are.
OnProgress = Callable[[int, int], object]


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
    file: IO[bytes] | str | os.PathLike[str], resume: bool = False, on_progress: OnProgress | None = None
) -> Imported:
    """Import JSON Lines or a saved response. Without `resume`, unfinished jobs arrive held."""
    if isinstance(file, str | os.PathLike):
        with open(file, "rb") as opened:
            return import_file(opened, resume, on_progress)
    with closing(records_in(file)) as found:  # type: ignore[type-var]
        return _import(found, resume, on_progress)


def import_records(records: Iterable[dict[str, Any]], resume: bool = False) -> Imported:
    """The same, for records that are already parsed."""
    return _import(((f"record {number}", record) for number, record in enumerate(records, 1)), resume, None)


def _import(found: Iterable[Found], resume: bool, on_progress: OnProgress | None) -> Imported:
    imported = Imported()
    with closing(Spool()) as spool:
        try:
            _check(found, spool, resume, imported)
            _store(spool, imported, on_progress or (lambda done, total: None))
        except InvalidInput as error:
            raise InvalidInput(f"Nothing was imported: {error}") from None
    counts.fold()
    if sql.on_postgres() and imported.jobs + imported.work_items > ANALYZE_PAST_ROWS:
        sql.run("ANALYZE jobs_job, jobs_jobtext, jobs_workitem, jobs_attempt, jobs_history")
    return imported


def _check(found: Iterable[Found], spool: Spool, resume: bool, imported: Imported) -> None:
    now = datetime.now(UTC)
    for place, record in found:
        try:
            if rows.is_work_item(record):
                spool.work_items.add(place, rows.work_item_row(record, imported.unknown_keys))
            else:
                row = rows.job_row(record, now, imported.unknown_keys)
                row["held"] = resuming.arrive(row, resume)
                spool.jobs.add(place, row)
        except InvalidInput as error:
            raise InvalidInput(f"{place}: {error}") from None


def _store(spool: Spool, imported: Imported, on_progress: OnProgress) -> None:
    done, total = 0, spool.jobs.rows + spool.work_items.rows
    with sql.atomic() as now:
        if sql.on_postgres():  # It may rightly wait for another import, or for its own process.
            sql.run("SET LOCAL idle_in_transaction_session_timeout = 0")
        sql.lock("jobs import")
        try:
            for batch in spool.jobs:
                stored = storing.store_jobs(batch, spool)
                imported.jobs += len(stored)
                imported.held += sum(row["held"] for row in stored)
                on_progress(done := done + len(batch), total)
            for batch in spool.work_items:
                imported.work_items += storing.store_work_items(batch, spool)
                on_progress(done := done + len(batch), total)
        except IntegrityError as error:
            reason = " ".join(str(error).split())
            raise InvalidInput(f"between {batch[0][0]} and {batch[-1][0]}: {reason}") from None
        for ids in spool.unfinished():
            resuming.give_work(ids, now)
    imported.skipped = total - imported.jobs - imported.work_items
