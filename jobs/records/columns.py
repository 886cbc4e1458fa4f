"""Where each key of a record comes from, and how rows become records without any model instance."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import starmap
from typing import Any, Generic, TypeVar, get_args, get_type_hints
from uuid import UUID

import msgspec
from django.db.models import Case, F, Func, QuerySet, TextField, Value, When
from django.db.models.functions import Cast, Coalesce
from msgspec import Raw, Struct

from jobs.core.states import ONE_TIME, PERIODIC
from jobs.db.statements import compiled
from jobs.models.work_item import UNDER_LEASE
from jobs_lucene.sql import uuid_text

R = TypeVar("R", bound=Struct)


class UtcText(Func):
    """A time as text, which msgspec parses several times faster than Django's database adapters do."""

    template = "(%(expressions)s || 'Z')"
    output_field = TextField()

    def as_postgresql(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        return self.as_sql(compiler, connection, template="((%(expressions)s AT TIME ZONE 'UTC') || 'Z')")


def json_text(column: str, unset: str = "null") -> Coalesce:
    return Coalesce(column, Value(unset), output_field=TextField())


def of_job(*names: str) -> dict[str, Any]:
    return {name: F(f"job__{name}") for name in names}


JOB = {
    "job_id": F("id"),
    "job_name": Coalesce("job_name", uuid_text("id"), output_field=TextField()),
    "job_type": Case(When(schedule__isnull=True, then=Value(ONE_TIME)), default=Value(PERIODIC)),
    "priority": Value(""),
    "priority_value": F("priority"),
    "query": json_text("query"),
    "tags": json_text("tags", "[]"),
}
PAYLOAD = {
    "args": json_text("args", "[]"),
    "kwargs": json_text("kwargs", "{}"),
    "result": json_text("result"),
}
WORK_ITEM = {
    **of_job("organization_id", "pipeline_id", "step_id", "data_source", "max_documents", "label"),
    "work_item_id": F("id"),
    "parent_work_item_id": F("parent_id"),
    "preferred_start_time": F("due"),
    "actioned": Case(When(UNDER_LEASE, then="claimed"), default="actioned"),
    "query": json_text("job__query"),
}


class Layout(Generic[R]):
    """Fills a record's leading keys from `sources`, or else from the columns of the same name."""

    def __init__(self, record: type[R], sources: Mapping[str, Any], without: Iterable[str] = ()) -> None:
        self.record = record
        hints = get_type_hints(record)
        self.kinds = {
            name: {hints[name], *get_args(hints[name])}
            for name in record.__struct_fields__
            if name not in without
        }
        self.sources = sources
        self.raw = [name for name, kinds in self.kinds.items() if Raw in kinds]
        self.rows: Any = list[tuple[*map(_row_type, self.kinds.values())]]  # type: ignore[misc]

    def statement(self, queryset: QuerySet[Any]) -> str:
        columns = []
        for name, kinds in self.kinds.items():
            source = self.sources.get(name, F(name))
            if datetime in kinds:
                source = UtcText(source)
            columns.append(Cast(source, TextField()) if UUID in kinds else source)
        # Django selects an expression once however often it is listed, unless each has a name.
        return compiled(queryset.values(**{f"column_{n}": column for n, column in enumerate(columns)}))

    def records(self, rows: Sequence[Sequence[Any]]) -> list[R]:
        records = list(starmap(self.record, msgspec.convert(rows, self.rows, strict=False)))
        for name in self.raw:
            for record in records:
                setattr(record, name, Raw(getattr(record, name)))
        return records


def _row_type(kinds: set[Any]) -> Any:
    """The type to convert a column to. Most arrive as they should be."""
    return next((kind | None for kind in (datetime, UUID, bool) if kind in kinds), Any)
