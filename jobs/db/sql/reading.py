"""Runs a statement, and gives its rows."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from string import Formatter
from typing import Any, TypeVar
from uuid import UUID

import msgspec
from django.db import DEFAULT_DB_ALIAS, connection, connections

from jobs.db import cursor
from jobs.db.sql.dialect import on_postgres, to_json

Row = dict[str, Any]
T = TypeVar("T")


def run(statement: str, params: Sequence[Any] = (), prepare: bool = False) -> list[tuple[Any, ...]]:
    database = connections[DEFAULT_DB_ALIAS]
    if database.vendor == "postgresql":
        return cursor.execute(database, statement, params, prepare)
    with database.cursor() as sqlite:
        sqlite.execute(statement, [_for_sqlite(value) for value in params])
        return sqlite.fetchall()


def select(row_type: type[T], statement: str, params: Sequence[Any] = (), prepare: bool = False) -> list[T]:
    """Rows as array-like Structs. Times in the statement go through `time`."""
    return msgspec.convert(run(statement, params, prepare), list[row_type], strict=False)  # type: ignore[valid-type]


def select_for_each(
    row_type: type[T], statement: str, types: Mapping[str, str], inputs: Sequence[Row]
) -> list[T]:
    """Run a SELECT once for each input, whose values stand in it as {name}. `types` gives their SQL types."""
    if len(inputs) > 1 and on_postgres():  # Only there does each statement cost a round trip.
        declared = ", ".join(f'"{name}" {kind}' for name, kind in types.items())
        lateral = statement.format_map({name: f'input."{name}"' for name in types})
        if "LIMIT" not in lateral:  # Or stale statistics may turn the lookups into a scan for each input.
            lateral += " OFFSET 0"
        each = f"SELECT a.* FROM json_to_recordset(%s::json) AS input ({declared}), LATERAL ({lateral}) a"
        return select(row_type, each, [to_json(inputs)], prepare=True)
    names = [name for _, name, _, _ in Formatter().parse(statement) if name]
    plain = statement.format_map(
        {name: f"%s::{kind}" if on_postgres() else "%s" for name, kind in types.items()}
    )
    return [
        row for one in inputs for row in select(row_type, plain, [one[name] for name in names], prepare=True)
    ]


def _for_sqlite(value: Any) -> Any:
    if isinstance(value, UUID):
        return value.hex
    return connection.ops.adapt_datetimefield_value(value) if isinstance(value, datetime) else value
