"""Streams jobs with all that belongs to them, as they were at one moment."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from typing import Any
from uuid import UUID

import msgspec
from django.core.exceptions import EmptyResultSet
from django.db import connection, transaction
from django.db.models import F, QuerySet
from msgspec import UNSET, Raw, Struct, UnsetType

from jobs.db import sql
from jobs.db.statements import given_ids
from jobs.models import Attempt, History, Job, WorkItem
from jobs.records import columns
from jobs.records.columns import Layout
from jobs.records.reading import with_priority_words
from jobs.records.shapes import AttemptRecord, HistoryRecord, JobRecord, WorkItemRecord

JOBS_AT_ONCE = 2_000
# A row can hold 3 MB of payload, so this is what bounds memory.
ROWS_AT_ONCE = 6


class HistoryEntry(HistoryRecord):
    job_id: UUID


class ExportedJob(JobRecord, tag="job"):
    args: Raw
    kwargs: Raw
    result: Raw
    execution_documents: int
    fanned_out: bool
    recurring: str | None
    history: list[HistoryEntry] | UnsetType = UNSET


class ExportedWorkItem(WorkItemRecord, tag="work_item"):
    args: Raw
    kwargs: Raw
    result: Raw
    worker: str | None
    suspect: bool
    attempt_history: list[AttemptRecord] | UnsetType = UNSET


class Table:
    """One table's rows for a list of jobs."""

    def __init__(self, layout: Layout[Any], rows: QuerySet[Any], job: str, *order: str) -> None:
        self.layout = layout
        self.statement = layout.statement(rows.filter(**{f"{job}__in": given_ids()}).order_by(*order))

    def batches(self, ids: list[UUID]) -> Iterator[list[Any]]:
        for rows in _stream(self.statement, [sql.id_list(ids)[1]], ROWS_AT_ONCE):
            yield self.layout.records(rows)

    @contextmanager
    def by_owner(self, ids: list[UUID], owner: str) -> Iterator[Callable[[UUID], Any]]:
        """Gives a function from an owner's id to its records. Ask for owners in rising order."""
        with closing(self.batches(ids)) as batches:  # type: ignore[type-var]
            records = (record for batch in batches for record in batch)
            groups = ((key, list(group)) for key, group in groupby(records, lambda it: getattr(it, owner)))
            current = next(groups, None)

            def of(owner_id: UUID) -> list[Struct] | UnsetType:
                nonlocal current
                while current and current[0] < owner_id:
                    current = next(groups, None)
                return current[1] if current and current[0] == owner_id else UNSET

            yield of


def export_lines(
    matches: QuerySet[Job], on_jobs: Callable[[int], object] = lambda jobs: None
) -> Generator[bytes, None, None]:
    """Whole lines, a few at a time. `on_jobs` is told of each batch of jobs that has been written."""
    encode = msgspec.json.Encoder().encode_lines
    job_layout = Layout(ExportedJob, columns.JOB | columns.PAYLOAD, without=["history"])
    item_layout = Layout(ExportedWorkItem, columns.WORK_ITEM | columns.PAYLOAD, without=["attempt_history"])
    with _snapshot():
        jobs = Table(job_layout, Job.objects.live(), "id", "id")
        history = Table(Layout(HistoryEntry, {}), History.objects.all(), "job_id", "job_id", "-at", "-id")
        items = Table(item_layout, WorkItem.objects.live(), "job_id", "id")
        attempt_layout = Layout(AttemptRecord, {"action_id": F("id")})
        attempts = Table(attempt_layout, Attempt.objects.all(), "job_id", "work_item_id", "-started", "-id")
        for ids in _matching_ids(matches):
            with history.by_owner(ids, "job_id") as history_of:
                for batch in jobs.batches(ids):
                    for job in with_priority_words(batch):
                        job.history = history_of(job.job_id)
                    yield encode(batch)
            with attempts.by_owner(ids, "work_item_id") as attempts_of:
                for batch in items.batches(ids):
                    for item in batch:
                        item.attempt_history = attempts_of(item.work_item_id)
                    yield encode(batch)
            on_jobs(len(ids))


def _matching_ids(matches: QuerySet[Job]) -> Iterator[list[UUID]]:
    try:
        statement, params = matches.order_by("id").values_list("id").query.sql_with_params()
    except EmptyResultSet:
        return
    for rows in _stream(statement, params, JOBS_AT_ONCE):
        yield msgspec.convert([row[0] for row in rows], list[UUID])


def _stream(statement: str, params: Any, size: int) -> Iterator[list[Any]]:
    with connection.chunked_cursor() as cursor:
        cursor.execute(statement, params)
        while rows := cursor.fetchmany(size):
            yield rows


@contextmanager
def _snapshot() -> Iterator[None]:
    """A transaction that sees one moment and holds up no writer."""
    if connection.in_atomic_block:
        yield
    elif sql.on_postgres():
        with transaction.atomic():
            sql.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            sql.run("SET LOCAL jit = off")
            sql.run("SET LOCAL cursor_tuple_fraction = 1")  # Each cursor is read to its end.
            yield
    else:
        sql.run("BEGIN DEFERRED")  # Django's own transactions may be set to take the write lock.
        try:
            yield
        finally:
            connection.connection.rollback()
