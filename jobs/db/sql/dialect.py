"""Pieces of SQL that each database spells in its own way."""

from collections.abc import Collection
from typing import Any
from uuid import UUID

import msgspec
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models.expressions import RawSQL

from jobs.db.expressions import SQLITE_NOW

_encode = msgspec.json.Encoder(uuid_format="hex").encode


def on_postgres() -> bool:
    return connections[DEFAULT_DB_ALIAS].vendor == "postgresql"


def has_one_writer() -> bool:
    return not on_postgres()


def to_json(value: Any) -> str:
    return _encode(value).decode()


def now() -> str:
    return "statement_timestamp()" if on_postgres() else SQLITE_NOW


def time(column: str) -> str:
    return column if on_postgres() else f"{column} || 'Z'"


def for_update(skip_locked: bool = False) -> str:
    return ("FOR NO KEY UPDATE" + " SKIP LOCKED" * skip_locked) if on_postgres() else ""


def id_list(ids: Collection[UUID]) -> tuple[str, str]:
    """A subquery that lists ids, and its one parameter."""
    document = to_json(list(ids))
    if on_postgres():
        return "SELECT unnest(%s::uuid[])", f"{{{document[1:-1]}}}"
    return "SELECT value FROM json_each(%s)", document


def text_list(texts: Collection[str]) -> tuple[str, str]:
    """The same for text."""
    source = "json_array_elements_text(%s::json)" if on_postgres() else "json_each(%s)"
    return f"SELECT value FROM {source}", to_json(list(texts))


def any_of(subquery: str) -> str:
    """Like IN, but PostgreSQL then always runs the subquery first and looks its few values up."""
    return f"= ANY(ARRAY({subquery}))" if on_postgres() else f"IN ({subquery})"


def among(ids: Collection[UUID]) -> RawSQL:
    """For `__in` lookups: one parameter, however many ids."""
    subquery, param = id_list(ids)
    return RawSQL(subquery, [param])
