"""Reads a file into an import. A thread checks the next records while the database stores the last."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import IO, Any

from jobs.declaring.registry import registry
from jobs.engine import importing
from jobs.engine.importing import Import, Imported, ImportedJob, ImportedWorkItem
from jobs.errors import InvalidInput
from jobs.transfer import rows
from jobs.transfer.files import Found, records_in

RECORDS_AT_ONCE = 4_000
CHARACTERS_AT_ONCE = 4_000_000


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
    registry.load()
    with importing.transaction(resume) as run, ThreadPoolExecutor(1, "jobs-import") as checker:
        batches = _checked(found, run)
        upcoming = []

        def check_next() -> None:
            upcoming.append(checker.submit(next, batches, None))

        check_next()
        while batch := upcoming.pop().result():
            on_batch()
            # No sooner than the insert: only one thread runs Python at a time, and the database would wait.
            run.add_jobs(batch[0], before_insert=check_next)
            run.add_work_items(batch[1])
    return run.totals


def _checked(
    found: Iterable[Found], run: Import
) -> Iterator[tuple[list[ImportedJob], list[ImportedWorkItem]]]:
    jobs: list[ImportedJob] = []
    items: list[ImportedWorkItem] = []
    characters, unknown_keys = 0, run.totals.unknown_keys
    for place, record, size in found:
        try:
            match rows.record_type(record):
                case "job":
                    jobs.append(rows.job(place, record, run.now, unknown_keys))
                    run.prepare(jobs[-1])
                case "work_item":
                    items.append(rows.work_item(place, record, unknown_keys))
                case _:
                    run.add_pause(rows.pause(record, unknown_keys))
        except InvalidInput as error:
            raise InvalidInput(f"{place}: {error}") from None
        characters += size
        if len(jobs) + len(items) == RECORDS_AT_ONCE or characters > CHARACTERS_AT_ONCE:
            yield jobs, items
            jobs, items, characters = [], [], 0
    yield jobs, items
