"""What an import reads back of stored jobs, in order to give them work items."""

from collections.abc import Collection
from datetime import datetime
from functools import cache
from typing import Any
from uuid import UUID

from django.db import connection
from django.db.models import F
from django.db.models.functions import Coalesce, Length
from msgspec import Struct

from jobs.db import sql
from jobs.db.statements import given_ids
from jobs.models import Job
from jobs.records.columns import Layout


class Owner(Struct, gc=False):
    id: UUID
    state: str
    queue: str
    handler: str
    priority: int
    execution: int
    fanned_out: bool
    execution_documents: int
    max_documents: int | None
    schedule: str | None
    query_size: int
    arguments_size: int
    created: datetime
    updated: datetime
    preferred_start_time: datetime
    schedule_time: datetime | None
    query_from: datetime | None
    query_to: datetime | None

    @property
    def weight(self) -> int:
        return self.query_size + self.arguments_size


def _size(column: str) -> Coalesce:
    return Coalesce(Length(column), 0)


_LAYOUT = Layout(
    Owner,
    {
        "state": F("stored_state"),
        "query_size": _size("query"),
        "arguments_size": _size("args") + _size("kwargs"),
    },
)


def owners(ids: Collection[Any]) -> dict[str, Owner]:
    """The jobs by their ids in hex."""
    rows = sql.run(_statement(connection.vendor), [sql.id_list(ids)[1]])
    return {job.id.hex: job for job in _LAYOUT.records(rows)}


@cache
def _statement(vendor: str) -> str:
    return _LAYOUT.statement(Job.objects.filter(id__in=given_ids()))
