"""The order of results, and the cursors that mark a place in it."""

import base64
from dataclasses import dataclass
from datetime import UTC, datetime
from types import GenericAlias
from typing import Annotated, Any, Self
from uuid import UUID

import msgspec
from django.db.models import F, Q, Value
from django.db.models.lookups import IsNull

from jobs.errors import InvalidInput
from jobs.searching.fields import Table
from jobs.searching.statements import Statement
from jobs_lucene.errors import shown
from jobs_lucene.fields import Field
from jobs_lucene.sql import Sql

_Text = Annotated[str, msgspec.Meta(pattern="^[^\x00]*$")]
_Number = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
_KEY_TYPES: dict[str, Any] = {"date": datetime, "number": _Number, "id": UUID, "text": _Text, "choice": _Text}


def _aware(key: Any) -> Any:
    """SQLite's times come without their zone."""
    if isinstance(key, datetime):
        return key.astimezone(UTC) if key.tzinfo else key.replace(tzinfo=UTC)
    return key


@dataclass(frozen=True, slots=True)
class Order:
    """By one field with unset values last, then by id in the same direction."""

    name: str
    field: Field
    descending: bool
    may_be_unset: bool

    @classmethod
    def of(cls, table: Table, name: str, descending: bool) -> Self:
        field = table.fields.named.get(name.lower())
        if field is None:
            raise InvalidInput(f"Cannot sort by {shown(name)}. Use one of {', '.join(table.fields.named)}.")
        return cls(name.lower(), field, descending, field.nullable)

    @property
    def key(self) -> Any:
        return F(self.field.sort) if isinstance(self.field.sort, str) else self.field.sort

    @property
    def sql(self) -> str:
        direction = "DESC" if self.descending else "ASC"
        # Naming NULLS LAST where nothing is unset would put the indexes out of use.
        return f"ORDER BY sort_key {direction}{' NULLS LAST' * self.may_be_unset}, row_id {direction}"

    @property
    def first_jobs(self) -> Q | None:
        """The jobs that come before all others, if a partial index holds just those."""
        if self.name == "label":
            return Q(IsNull(self.key, False), search_text__text__isnull=False)
        if self.name in ("query_from", "query_to"):
            return Q(IsNull(self.key, False))
        if self.name == "priority" or (self.name == "document_count" and self.descending):
            return Q((f"{self.name}__{'gt' if self.descending else 'lt'}", 0))
        return None

    def out_of_step(self, key: Any, id: Any) -> Statement:
        """A test for the jobs that come no later than `key`, although their ids come later than `id`."""
        early, late = (">=", "<") if self.descending else ("<=", ">")
        return Statement(f'"{self.field.sort}" {early} %s AND "id" {late} %s', (_aware(key), id))

    def cursor(self, id: UUID, key: Any) -> str:
        return base64.urlsafe_b64encode(msgspec.json.encode([self.name, self.descending, key, id])).decode()

    def after(self, cursor: str) -> Q:
        """The rows that follow the one for which `cursor` was made."""
        shape = GenericAlias(tuple, (str, bool, _KEY_TYPES[self.field.kind] | None, UUID))
        try:
            name, descending, key, id = msgspec.json.decode(base64.urlsafe_b64decode(cursor), type=shape)
            key = _aware(key)
        except (ValueError, OverflowError, msgspec.DecodeError):
            name = descending = None
        if (name, descending) != (self.name, self.descending):
            raise InvalidInput("The cursor is not one that this search gave. Start again without it.")
        unset = Q(IsNull(self.key, True))
        if key is None:
            return unset & Q(("id__lt" if self.descending else "id__gt", id))
        sign = "<" if self.descending else ">"
        beyond = Q(Sql(f"({{0}}, {{1}}) {sign} ({{2}}, {{3}})", self.key, "id", Value(key), Value(id)))
        return beyond | unset if self.may_be_unset else beyond
