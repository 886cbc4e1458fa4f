"""The engine's SQL toolkit: transactions, locks and writes of many rows, on PostgreSQL and SQLite.

Many rows travel to the database as one JSON document, which costs far less Python than a parameter for each
value. Values are as the columns store them, so a JSON column takes text.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import UTC, datetime
from functools import lru_cache
from string import Formatter
from time import sleep
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

import msgspec
from django.db import DEFAULT_DB_ALIAS, connection, connections, models, transaction
from django.db.models.expressions import RawSQL

from jobs.core.conf import setting
from jobs.db import cursor
from jobs.db.expressions import SQLITE_NOW

Row = dict[str, Any]
Model = type[models.Model]
# A table, the columns that differ from row to row, and those that are shared.
Shape = tuple[Model, tuple[str, ...], tuple[str, ...]]
T = TypeVar("T")

_encode = msgspec.json.Encoder(uuid_format="hex").encode

# This frees the locks of a process that freezes inside a transaction.
_BEGIN = (
    "SELECT clock_timestamp(), set_config('idle_in_transaction_session_timeout', %s, true), "
    "set_config('lock_timeout', %s, true)"
)
# A queue's tables outgrow their statistics in seconds, so the planner is held to the indexes.
_BY_INDEX = "".join(
    f", set_config('{name}', 'off', true)"
    for name in ("enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin", "jit")
)


class Rows(NamedTuple):
    """Rows for one table. All have the same keys, and each also takes the `shared` values."""

    model: Model
    rows: Sequence[Row]
    shared: Mapping[str, Any] = {}


def on_postgres() -> bool:
    return connections[DEFAULT_DB_ALIAS].vendor == "postgresql"


def has_one_writer() -> bool:
    return not on_postgres()


def to_json(value: Any) -> str:
    return _encode(value).decode()


@contextmanager
def atomic(by_index: bool = True, lock_wait_ms: int = 0) -> Iterator[datetime]:
    """A transaction, and the database's time. On SQLite it holds the write lock from the start.

    On PostgreSQL, a wait for a lock that outlasts `lock_wait_ms` raises, if that is given.
    """
    database = connections[DEFAULT_DB_ALIAS]
    if database.vendor != "postgresql":
        with transaction.atomic():
            run("DELETE FROM jobs_pausedqueue WHERE 0")
            yield datetime.now(UTC)
    elif database.in_atomic_block:  # The rest of the caller's transaction must not inherit our settings.
        with transaction.atomic():
            yield run("SELECT clock_timestamp()")[0][0].astimezone(UTC)
    else:
        idle_ms = int(max(5, setting("JOBS_LEASE_SECONDS") / 3) * 1000)
        with _read_committed(database), transaction.atomic():
            begun = run(_BEGIN + _BY_INDEX * by_index, [str(idle_ms), str(lock_wait_ms)], prepare=True)
            yield begun[0][0].astimezone(UTC)


def indexed_reads() -> AbstractContextManager[object]:
    """Holds PostgreSQL's planner to the indexes, as `atomic` does, and takes no lock on SQLite."""
    return atomic() if on_postgres() and not connections[DEFAULT_DB_ALIAS].in_atomic_block else nullcontext()


@contextmanager
def _read_committed(database: Any) -> Iterator[None]:
    """The engine reads after it locks, and must then see what the last holder of the lock wrote."""
    from psycopg import IsolationLevel

    database.close_if_health_check_failed()
    database.ensure_connection()
    raw = database.connection
    if raw.pgconn.transaction_status:  # Autocommit is off, and the caller's transaction has begun.
        yield
        return
    chosen, raw.isolation_level = raw.isolation_level, IsolationLevel.READ_COMMITTED
    try:
        yield
    finally:
        if not raw.pgconn.transaction_status:
            raw.isolation_level = chosen


def sees_old_snapshot() -> bool:
    """Whether the current transaction is blind to what others have committed since it began."""
    return on_postgres() and run("SHOW transaction_isolation")[0][0] in ("repeatable read", "serializable")


@contextmanager
def outside_transaction() -> Iterator[None]:
    """Queries in this block use a second connection, and so see what is committed now."""
    original = connections[DEFAULT_DB_ALIAS]
    second = connections[DEFAULT_DB_ALIAS] = original.copy()
    try:
        yield
    finally:
        connections[DEFAULT_DB_ALIAS] = original
        second.close()


def let_others_write() -> None:
    """Call between back-to-back transactions: SQLite's waiting writers poll, and would never get a turn."""
    if not on_postgres():
        sleep(0.02)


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
        each = f"SELECT a.* FROM json_to_recordset(%s::json) AS input ({declared}), LATERAL ({lateral}) a"
        return select(row_type, each, [to_json(inputs)], prepare=True)
    names = [name for _, name, _, _ in Formatter().parse(statement) if name]
    plain = statement.format_map(
        {name: f"%s::{kind}" if on_postgres() else "%s" for name, kind in types.items()}
    )
    return [
        row for one in inputs for row in select(row_type, plain, [one[name] for name in names], prepare=True)
    ]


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


def try_lock(name: str) -> bool:
    """Take a named lock until the transaction ends, unless it is taken."""
    return not on_postgres() or run("SELECT pg_try_advisory_xact_lock(hashtextextended(%s, 0))", [name])[0][0]


def lock(name: str) -> None:
    if on_postgres():
        run("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [name])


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


def _for_sqlite(value: Any) -> Any:
    if isinstance(value, UUID):
        return value.hex
    return connection.ops.adapt_datetimefield_value(value) if isinstance(value, datetime) else value
