"""Inserts and updates.

Many rows travel to the database as one JSON document, which costs far less Python than a parameter for each
value. Values are as the columns store them, so a JSON column takes text.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connection, connections, models, transaction

from jobs.db import cursor
from jobs.db.sql.dialect import any_of, id_list, on_postgres, to_json
from jobs.db.sql.reading import Row, run

Model = type[models.Model]
# A table, the columns that differ from row to row, and those that are shared.
Shape = tuple[Model, tuple[str, ...], tuple[str, ...]]


class Rows(NamedTuple):
    """Rows for one table. All have the same keys, and each also takes the `shared` values."""

    model: Model
    rows: Sequence[Row]
    shared: Mapping[str, Any] = {}


def insert(*tables: Rows) -> None:
    """Insert into all these tables or none: on PostgreSQL, usually in one round trip."""
    database = connections[DEFAULT_DB_ALIAS]
    postgres = database.vendor == "postgresql"
    steps = []
    for table in tables:
        steps += _steps(postgres, *table)
    if postgres and 0 < len(steps) <= 3:
        shapes, documents = zip(*steps, strict=True)
        cursor.execute(database, _insert_together(shapes), sum(documents, []), prepare=True)  # noqa: RUF017
    elif steps:
        with transaction.atomic(savepoint=False):
            for shape, params in steps:
                run(_insert(postgres, *shape), params)


def insert_new(model: Model, rows: Sequence[Row]) -> None:
    """Insert the rows that break no unique constraint."""
    for shape, params in _steps(on_postgres(), model, rows, {}):
        run(f"{_insert(on_postgres(), *shape)} WHERE true ON CONFLICT DO NOTHING", params, prepare=True)


def add_up(model: Model, rows: Sequence[Row], column: str) -> None:
    """Add each row's `column` to the row that has its other values, which are a unique key, or insert it."""
    for shape, params in _steps(on_postgres(), model, rows, {}):
        key = ", ".join(f'"{name}"' for name in rows[0] if name != column)
        added = f'"{column}" = {model._meta.db_table}."{column}" + excluded."{column}"'
        run(f"{_insert(on_postgres(), *shape)} WHERE true ON CONFLICT ({key}) DO UPDATE SET {added}", params)


def update(model: Model, rows: Sequence[Row], shared: Mapping[str, Any] = {}) -> None:
    """Write each row's columns, whichever it has, to the row with its id."""
    by_columns = defaultdict(list)
    for row in rows:
        by_columns[tuple(row)].append(row)
    for alike in by_columns.values():
        for shape, documents in _steps(on_postgres(), model, alike, shared):
            run(_update(on_postgres(), *shape), documents, prepare=len(alike) == 1)


def update_and_select(
    model: Model, ids: Collection[UUID], changes: Row, columns: str
) -> list[tuple[Any, ...]]:
    """Change these rows, and select from each as `item` and from its job as `job`."""
    listed, param = id_list(ids)
    table, assignments = model._meta.db_table, ", ".join(f'"{name}" = %s' for name in changes)
    update = f"UPDATE {table} SET {assignments} WHERE id {any_of(listed)}"
    params = [*changes.values(), param]
    if on_postgres():
        # The LIMIT keeps a plan that was made for an empty table from reading the whole of a full one.
        jobs = "LATERAL (SELECT * FROM jobs_job WHERE id = item.job_id LIMIT 1) job"
        return run(f"WITH item AS ({update} RETURNING *) SELECT {columns} FROM item, {jobs}", params, True)
    run(update, params)
    joined = f"{table} item CROSS JOIN jobs_job job ON job.id = item.job_id"
    return run(f"SELECT {columns} FROM {joined} WHERE item.id IN ({listed})", [param])


def _steps(
    postgres: bool, model: Model, rows: Sequence[Row], shared: Mapping[str, Any]
) -> list[tuple[Shape, list[Any]]]:
    """The shape and the parameters of each statement that these rows need."""
    if postgres and len(rows) == 1:  # For one row, plain parameters are quicker.
        row = {**shared, **rows[0]}
        return [((model, (), tuple(row)), list(row.values()))]
    return [((model, tuple(rows[0]), tuple(shared)), [to_json(shared), part]) for part in _documents(rows)]


def _documents(rows: Sequence[Row]) -> list[str]:
    """The rows as JSON, in pieces well inside what either database takes as one value."""
    if len(rows) <= 5_000:
        document = to_json(rows)
        if len(document) <= 32_000_000 or len(rows) == 1:
            return [document] if rows else []
    half = len(rows) // 2
    return _documents(rows[:half]) + _documents(rows[half:])


@lru_cache(maxsize=512)
def _insert_together(shapes: tuple[Shape, ...]) -> str:
    *first, last = (_insert(True, *shape) for shape in shapes)
    steps = ", ".join(f"step{number} AS ({step})" for number, step in enumerate(first))
    return f"WITH {steps} {last}" if first else last


@lru_cache(maxsize=512)
def _insert(postgres: bool, model: Model, columns: tuple[str, ...], shared: tuple[str, ...]) -> str:
    source, expressions = _source(postgres, model, columns, shared)
    names = ", ".join(f'"{name}"' for name in expressions)
    return (
        f"INSERT INTO {model._meta.db_table} ({names}) SELECT {', '.join(expressions.values())} FROM {source}"
    )


@lru_cache(maxsize=512)
def _update(postgres: bool, model: Model, columns: tuple[str, ...], shared: tuple[str, ...]) -> str:
    source, expressions = _source(postgres, model, columns, shared)
    key = expressions.pop("id")
    changes = ", ".join(f'"{name}" = {expression}' for name, expression in expressions.items())
    # PostgreSQL can answer this form only by looking each row up, however stale its statistics are.
    match = f"ANY(ARRAY[{key}])" if postgres and columns else key
    return f"UPDATE {model._meta.db_table} AS t SET {changes} FROM {source} WHERE t.id = {match}"


def _source(
    postgres: bool, model: Model, columns: tuple[str, ...], shared: tuple[str, ...]
) -> tuple[str, dict[str, str]]:
    """A FROM clause over the shared document and the rows' document, and each column's expression in it."""
    fields: dict[str, Any] = {str(field.column): field for field in model._meta.concrete_fields}
    if postgres:

        def declared(names: tuple[str, ...]) -> str:
            return (
                ", ".join(f'"{name}" {fields[name].db_type(connection)}' for name in names) or "unused text"
            )

        source = (
            f"json_to_record(%s::json) AS s({declared(shared)}), "
            f"json_to_recordset(%s::json) AS r({declared(columns)})"
        )
        if not columns:
            typed = ", ".join(f'%s::{fields[name].db_type(connection)} AS "{name}"' for name in shared)
            source = f"(SELECT {typed}) AS s"
        return source, {name: f's."{name}"' for name in shared} | {name: f'r."{name}"' for name in columns}

    def extracted(document: str, name: str) -> str:
        value = f"json_extract({document}, '$.{name}')"
        is_time = isinstance(fields[name], models.DateTimeField)
        return f"replace(replace({value}, 'T', ' '), 'Z', '')" if is_time else value

    expressions = {name: extracted("s.value", name) for name in shared}
    expressions |= {name: extracted("r.value", name) for name in columns}
    return "(SELECT %s AS value) AS s, json_each(%s) AS r", expressions
