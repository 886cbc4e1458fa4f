"""Streams jobs with all that belongs to them, as they were at one moment."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import groupby
from operator import attrgetter
from typing import Any, Generic
from uuid import UUID

import msgspec
from django.core.exceptions import EmptyResultSet
from django.db.models import F, QuerySet, Value
from django.db.models.expressions import Combinable
from msgspec import UNSET, UnsetType

from jobs.core.states import UNFINISHED
from jobs.db import bulk, sql
from jobs.db.statements import compiled, given_ids
from jobs.db.text import ByteLength
from jobs.models import Attempt, Dependency, History, Job, PausedQueue, Step, WorkItem
from jobs.records import columns
from jobs.records.reader import R, RecordReader
from jobs.records.shapes import StepRecord
from jobs.transfer import shapes

JOBS_AT_ONCE = 2_000
# A row can hold megabytes, so the largest one decides how many are fetched together.
BYTES_AT_ONCE, MOST_ROWS_AT_ONCE = 4_000_000, 500
_PAYLOAD = ("args", "kwargs", "result", "error", "masked_error")


class Table(Generic[R]):
    """One table's records for a list of jobs. `large` names the columns that have no small limit."""

    def __init__(
        self,
        reader: RecordReader[R],
        rows: QuerySet[Any],
        order: Sequence[str | Combinable],
        large: Sequence[str] = (),
    ) -> None:
        self.reader = reader
        rows = rows.filter(**{"id__in" if rows.model is Job else "job_id__in": given_ids()})
        self.statement = reader.statement(rows.order_by(*order))
        sizes = rows.values(size=sum(map(ByteLength, large), Value(1)))
        # Not max(), for which SQLite would read every work item.
        self.largest = compiled(sizes.order_by("-size")[:1])

    def batches(self, ids: Sequence[UUID]) -> Generator[list[R], None, None]:
        params = [sql.id_list(ids)[1]]
        for (largest,) in sql.run(self.largest, params):
            for rows in bulk.stream(
                self.statement, params, min(BYTES_AT_ONCE // largest + 1, MOST_ROWS_AT_ONCE)
            ):
                yield self.reader.records(rows)

    @contextmanager
    def grouped(self, ids: Sequence[UUID], key: str) -> Iterator[Callable[[UUID], list[R] | UnsetType]]:
        """Gives a function from a value of `key` to its records. Ask for the values in rising order."""
        with closing(self.batches(ids)) as batches:
            records = (record for batch in batches for record in batch)
            groups = ((value, list(group)) for value, group in groupby(records, attrgetter(key)))
            current = next(groups, None)

            def records_of(value: UUID) -> list[R] | UnsetType:
                nonlocal current
                while current and current[0] < value:
                    current = next(groups, None)
                return current[1] if current and current[0] == value else UNSET

            yield records_of


class Tables:
    def __init__(self) -> None:
        sources = (
            columns.JOB
            | columns.PAYLOAD
            | {name: columns.json_text(name) for name in ("secret_args", "metadata")}
        )
        job = RecordReader(shapes.ExportedJob, sources, without=["history", "dependencies"])
        self.jobs = Table(job, Job.objects.live(), ["id"], [*_PAYLOAD, "query", "metadata"])
        history = RecordReader(shapes.ExportedHistory, {})
        self.history = Table(history, History.objects.all(), ["job_id", "-at", "-id"], ["note"])
        dependency = RecordReader(
            shapes.ExportedDependency, {"job_id": F("depends_on_id"), "dependant_id": F("job_id")}
        )
        self.dependencies = Table(
            dependency, Dependency.objects.filter(position__gte=0), ["job_id", "position"]
        )
        sources = columns.WORK_ITEM | columns.PAYLOAD
        item = RecordReader(shapes.ExportedWorkItem, sources, without=["attempt_history", "steps"])
        self.items = Table(item, WorkItem.objects.live(), [bulk.by_id()], [*_PAYLOAD, "job__query"])
        attempt = RecordReader(shapes.ExportedAttempt, {"action_id": F("id")})
        large = ["error", "masked_error", "traceback", "logs"]
        self.attempts = Table(attempt, Attempt.objects.all(), ["work_item_id", "-started", "-id"], large)
        step = RecordReader(StepRecord, {"result": columns.json_text("result")})
        self.steps = Table(step, Step.objects.all(), ["work_item_id", "finished", "id"], ["result"])

    def job_records(self, ids: Sequence[UUID]) -> Iterator[list[shapes.ExportedJob]]:
        with (
            self.history.grouped(ids, "job_id") as history,
            self.dependencies.grouped(ids, "dependant_id") as after,
        ):
            for batch in self.jobs.batches(ids):
                yield from _in_parts(batch, "job_id", history=history, dependencies=after)

    def item_records(self, ids: Sequence[UUID]) -> Iterator[list[shapes.ExportedWorkItem]]:
        with (
            self.attempts.grouped(ids, "work_item_id") as attempts,
            self.steps.grouped(ids, "work_item_id") as steps,
        ):
            for batch in self.items.batches(ids):
                yield from _in_parts(batch, "work_item_id", attempt_history=attempts, steps=steps)


def _in_parts(records: list[R], key: str, **lists: Callable[[UUID], object]) -> Iterator[list[R]]:
    """Gives the records their lists. Those can be large, so each record that has one ends a part."""
    part: list[R] = []
    records.reverse()
    while records:
        part.append(record := records.pop())
        has_list, id = False, getattr(record, key)
        for name, list_of in lists.items():
            if (found := list_of(id)) is not UNSET:
                setattr(record, name, found)
                has_list = True
        if has_list or not records:
            yield part
            part = []


def export_lines(
    matches: QuerySet[Job], on_jobs: Callable[[int], object] = lambda jobs: None
) -> Generator[bytes, None, None]:
    """Whole lines, a few at a time. `on_jobs` is told of each batch of jobs that has been written."""
    encode = msgspec.json.Encoder().encode_lines
    with bulk.snapshot():
        tables = Tables()
        if pauses := _pauses(matches):
            yield encode(pauses)
        for ids in _matching_ids(matches):
            yield from map(encode, tables.job_records(ids))
            yield from map(encode, tables.item_records(ids))
            on_jobs(len(ids))


def _pauses(matches: QuerySet[Job]) -> list[shapes.ExportedPause]:
    """All of them with all jobs. With some, only those that hold one back."""
    return [
        shapes.ExportedPause(pause.name, pause.at, pause.actor, pause.interface)
        for pause in PausedQueue.objects.order_by("name")
        if not matches.query.where or matches.filter(queue=pause.name, stored_state__in=UNFINISHED).exists()
    ]


def _matching_ids(matches: QuerySet[Job]) -> Iterator[list[UUID]]:
    try:
        statement, params = matches.order_by("id").values_list("id").query.sql_with_params()
    except EmptyResultSet:
        return
    for rows in bulk.stream(statement, params, JOBS_AT_ONCE):
        yield msgspec.convert([row[0] for row in rows], list[UUID])
