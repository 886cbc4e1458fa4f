"""Turns rows into records without making a model instance for each."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import cache
from itertools import starmap
from typing import Any, Generic, TypeVar, get_args, get_type_hints
from uuid import UUID

import msgspec
from django.db.models import F, QuerySet, TextField
from django.db.models.expressions import Combinable
from django.db.models.functions import Cast, Coalesce
from msgspec import Raw, Struct

from jobs import masking
from jobs.db import sql
from jobs.db.lookups import HasListedId
from jobs.db.statements import compiled
from jobs.db.text import UtcText
from jobs.models import Job, WorkItem

R = TypeVar("R", bound=Struct)
Sources = Mapping[str, Combinable]


class RecordReader(Generic[R]):
    """Fills a record's leading keys from `sources`, or else from the columns of the same name."""

    def __init__(self, record: type[R], sources: Sources, without: Iterable[str] = ()) -> None:
        self.record = record
        hints = get_type_hints(record)
        self.types = {
            name: {hints[name], *get_args(hints[name])}
            for name in record.__struct_fields__
            if name not in without
        }
        self.sources = sources
        self.raw = [name for name, types in self.types.items() if Raw in types]
        self.rows: Any = list[tuple[*map(_row_type, self.types.values())]]  # type: ignore[misc]

    def statement(self, queryset: QuerySet[Any]) -> str:
        columns = []
        for name, types in self.types.items():
            source = self.sources.get(name, F(name))
            if datetime in types:
                source = UtcText(source)
            columns.append(Cast(source, TextField()) if UUID in types else source)
        # Django selects an expression once however often it is listed, unless each has a name.
        return compiled(queryset.values(**{f"column_{n}": column for n, column in enumerate(columns)}))

    def records(self, rows: Sequence[Sequence[object]]) -> list[R]:
        records = list(starmap(self.record, msgspec.convert(rows, self.rows, strict=False)))
        for name in self.raw:
            for record in records:
                setattr(record, name, Raw(getattr(record, name)))
        return records

    def fetch(self, model: type[Job | WorkItem], ids: Sequence[UUID]) -> list[R]:
        """The records that have these ids, in no order."""
        if not ids:
            return []
        return self.records(sql.run(_by_ids(self, model), [sql.id_list(ids)[1]], prepare=True))


class MaskedReader(RecordReader[R]):
    """For those who may not see payloads: the secrets in `error` and `query` are masked."""

    def __init__(self, record: type[R], sources: Sources, without: Iterable[str] = ()) -> None:
        super().__init__(record, {**sources, "error": Coalesce("masked_error", "error")}, without)

    def records(self, rows: Sequence[Sequence[object]]) -> list[R]:
        records: list[Any] = super().records(rows)
        # Work items share their job's query, and many jobs have none.
        mask = cache(lambda query: Raw(masking.json_document(query.decode())))
        for record in records:
            record.query = mask(bytes(record.query))
        return records


@cache
def _by_ids(reader: RecordReader[Any], model: type[Job | WorkItem]) -> str:
    return reader.statement(model.objects.live().filter(HasListedId()))


def _row_type(types: set[Any]) -> Any:
    """The type to convert a column to. Most arrive as they should be."""
    return next((wanted | None for wanted in (datetime, UUID, bool) if wanted in types), Any)
