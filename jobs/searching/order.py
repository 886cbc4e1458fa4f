"""The order of results, and the cursors that mark a place in it."""

import base64
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from types import GenericAlias
from typing import Annotated, Any, NamedTuple, Self, TypeAlias
from uuid import UUID

import msgspec
from django.db.models import F, Q, Value
from django.db.models.lookups import IsNull

from jobs.db.scans import in_utc
from jobs.errors import InvalidInput
from jobs.searching.fields import Table
from jobs_lucene.errors import shown
from jobs_lucene.sql import Operand, Sql

Key: TypeAlias = datetime | int | UUID | str | None

_Text = Annotated[str, msgspec.Meta(pattern="^[^\x00]*$")]
_Number = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
_KEY_TYPES: dict[str, Any] = {"date": datetime, "number": _Number, "id": UUID, "text": _Text, "choice": _Text}


class Row(NamedTuple):
    key: Key
    id: UUID


def is_unset(key: Operand, unset: bool = True) -> Q:
    return Q(IsNull(F(key) if isinstance(key, str) else key, unset))


@dataclass(frozen=True, slots=True)
class Order:
    """By one key with unset values last, then by id in the same direction."""

    name: str
    key: Operand
    kind: str
    descending: bool
    may_be_unset: bool = False

    @classmethod
    def of(cls, table: Table, name: str, descending: bool) -> Self:
        field = table.fields.named.get(name.lower())
        if field is None:
            raise InvalidInput(f"Cannot sort by {shown(name)}. Use one of {', '.join(table.fields.named)}.")
        return cls(name.lower(), field.sort, field.kind, descending, field.nullable)

    @property
    def sql(self) -> str:
        direction = "DESC" if self.descending else "ASC"
        # Naming NULLS LAST where nothing is unset would put the indexes out of use.
        return f"ORDER BY sort_key {direction}{' NULLS LAST' * self.may_be_unset}, row_id {direction}"

    def rows(self, found: Iterable[tuple[Any, ...]]) -> list[Row]:
        """From the database's rows, which start with the key and the id."""
        read = in_utc if self.kind == "date" else _uuid if self.kind == "id" else None
        return [Row(read(row[0]) if read and row[0] else row[0], _uuid(row[1])) for row in found]

    def sorted(self, rows: Iterable[Row]) -> list[Row]:
        return sorted(rows, key=self._place, reverse=self.descending)

    def _place(self, row: Row) -> tuple[bool, Row]:
        return (row.key is None) != self.descending, row

    def after(self, last: Row | None) -> Q:
        """The rows that follow `last`."""
        if last is None:
            return Q()
        if last.key is None:
            return is_unset(self.key) & Q(("id__lt" if self.descending else "id__gt", last.id))
        sign = "<" if self.descending else ">"
        beyond = Q(Sql(f"({{0}}, {{1}}) {sign} ({{2}}, {{3}})", self.key, "id", *map(Value, last)))
        return beyond | is_unset(self.key) if self.may_be_unset else beyond

    def cursor(self, last: Row) -> str:
        return base64.urlsafe_b64encode(msgspec.json.encode([self.name, self.descending, *last])).decode()

    def read_cursor(self, cursor: str) -> Row:
        shape = GenericAlias(tuple, (str, bool, _KEY_TYPES[self.kind] | None, UUID))
        try:
            name, descending, *last = msgspec.json.decode(base64.urlsafe_b64decode(cursor), type=shape)
            if (name, descending) == (self.name, self.descending):
                return self.rows([tuple(last)])[0]
        except (ValueError, OverflowError, msgspec.DecodeError):
            pass
        raise InvalidInput("The cursor is not one that this search gave. Start again without it.")


def _uuid(id: UUID | str) -> UUID:
    return id if isinstance(id, UUID) else UUID(id)
