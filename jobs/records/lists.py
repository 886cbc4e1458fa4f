"""Lists of records by id. One record can hold over a megabyte, so a long list is read in batches."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from operator import attrgetter
from typing import Any, Generic
from uuid import UUID

import msgspec
from django.db.models import IntegerField, QuerySet
from django.db.models.expressions import RawSQL

from jobs.db import sql
from jobs.db.lookups import HasListedId
from jobs.db.statements import PARAMETER
from jobs.db.text import ByteLength
from jobs.models import Job, WorkItem
from jobs.records import columns
from jobs.records.reader import MaskedReader, R, RecordReader
from jobs.records.shapes import JobRecord, WorkItemRecord

# How much text of unbounded columns a batch may hold. It always has at least one record.
BATCH_BYTES = 4 * 1024 * 1024


class RecordList(Generic[R]):
    """Without `payloads`, errors and queries come with their secrets masked."""

    def __init__(
        self,
        model: type[Job | WorkItem],
        record: type[R],
        sources: dict[str, Any],
        id_key: str,
        large_columns: Sequence[str],
    ) -> None:
        self.model, self.id_of = model, attrgetter(f"{id_key}.int")
        self.readers = {
            True: RecordReader(record, sources),
            False: MaskedReader(record, sources),
        }
        self.size = sum(map(ByteLength, large_columns[1:]), ByteLength(large_columns[0]))

    def __call__(self, ids: Sequence[UUID], payloads: bool = False) -> list[R]:
        """All at once, in the order given, without any that has vanished."""
        found = {self.id_of(record): record for record in self.readers[payloads].fetch(self.model, ids)}
        return [found[id.int] for id in ids if id.int in found]

    def in_batches(self, ids: Sequence[UUID], payloads: bool = False) -> Iterator[list[R]]:
        """The same, a few megabytes at a time. If all are small, as is usual, that takes one statement."""
        if not ids:
            return
        listed = sql.id_list(ids)[1]
        rows = sql.run(_if_small(self, payloads), [listed, BATCH_BYTES // len(ids)], prepare=True)
        small = {self.id_of(record): record for record in self.readers[payloads].records(rows)}
        if len(small) == len(ids) or all(id.int in small for id in ids):
            yield [small[id.int] for id in ids]
            return
        sizes = dict(self.model.objects.filter(HasListedId(listed)).values_list("id", self.size))
        for batch in by_size((id, sizes[id]) for id in ids if id in sizes):
            yield self(batch, payloads)


@cache
def _if_small(records: RecordList[Any], payloads: bool) -> str:
    rows: QuerySet[Any] = records.model.objects.live().filter(HasListedId()).alias(size=records.size)
    return records.readers[payloads].statement(
        rows.filter(size__lte=RawSQL("%s", [PARAMETER], IntegerField()))
    )


def by_size(sized: Iterable[tuple[Any, int]]) -> Iterator[list[Any]]:
    """Splits keys, each given with its size, into batches."""
    batch: list[Any] = []
    total = 0
    for key, size in sized:
        if batch and total + size > BATCH_BYTES:
            yield batch
            batch, total = [], 0
        batch.append(key)
        total += size
    if batch:
        yield batch


def plain(record: msgspec.Struct) -> dict[str, Any]:
    """A record as a client would parse it."""
    return msgspec.json.decode(msgspec.json.encode(record), type=dict[str, Any])


jobs = RecordList(Job, JobRecord, columns.JOB, "job_id", ("query", "tags", "error"))
work_items = RecordList(WorkItem, WorkItemRecord, columns.WORK_ITEM, "work_item_id", ("job__query", "error"))
