"""Ways to read a small part of a large table that neither database finds by itself."""

from collections.abc import Sequence
from datetime import UTC, datetime

from django.db import connection

from jobs.db.sql import on_postgres, run, to_json
from jobs_lucene.sql import Statement

# For a table that has not been analyzed, or is mostly dead rows.
_FEWEST_ROWS_A_PAGE = 10


def distinct(
    table: str, columns: Sequence[str], within: Sequence[str] | None = None
) -> list[tuple[str, ...]]:
    """Each combination of the text columns that an index starts with, by one step through it for each.

    `within` names the only values of the first column to look at.
    """
    first, *rest = columns

    def step(where: str, source: str) -> str:
        found = f"FROM {table} t WHERE {where} ORDER BY {_of('t', columns)} LIMIT 1"
        if on_postgres():
            return f"SELECT next.* FROM {source}, LATERAL (SELECT {_of('t', columns)} {found}) next"
        row = f"{table} next ON next.rowid = (SELECT t.rowid {found})"
        return f"SELECT {_of('next', columns)} FROM {source} CROSS JOIN {row}"

    def beyond(names: Sequence[str]) -> str:
        # SQLite would step over each of the rows that are equal.
        sign, successor = (">", "") if on_postgres() else (">=", " || char(1)")
        return f"({_of('t', names)}) {sign} ({_of('seen', names)}{successor})"

    if within is None:
        start, onward, params = step("TRUE", "(SELECT 1) once"), beyond(columns), []
    else:
        start = step(f"t.{first} = given.value", _each("json_array_elements_text") + " given")
        onward, params = f"t.{first} = seen.{first} AND {beyond(rest)}", [to_json(within)]
    seen = f"seen ({', '.join(columns)}) AS ({start} UNION ALL {step(onward, 'seen')})"
    return run(f"WITH RECURSIVE {seen} SELECT * FROM seen", params, prepare=True)


def first_of_each(
    table: str, columns: Sequence[str], groups: Sequence[Sequence[str]], rows: Statement, first: str
) -> Statement:
    """The `rows` that come first in each group of values of the columns.

    They are a SELECT from `table` that names its id `row_id` and ends in a WHERE; `first` orders and limits.
    """
    value = "given.value ->> {}" if on_postgres() else "json_extract(given.value, '$[{}]')"
    in_group = " AND ".join(f"{table}.{column} = {value.format(n)}" for n, column in enumerate(columns))
    given, head = _each("json_array_elements") + " given", f"({rows.sql} AND {in_group} {first}) head"
    if on_postgres():
        return Statement(f"SELECT head.* FROM {given}, LATERAL {head}", (to_json(groups), *rows.params))
    return Statement(
        f"{rows.sql} AND {table}.id IN (SELECT t.id FROM {given} CROSS JOIN {table} t "
        f"WHERE t.id IN (SELECT row_id FROM {head}))",
        (*rows.params, to_json(groups), *rows.params),
    )


def with_limit_hidden(sql: str) -> str:
    """For a query that an outer one limits. PostgreSQL would gamble on reaching that limit early."""
    return f"WITH matches AS MATERIALIZED ({sql}) SELECT * FROM matches" if on_postgres() else sql


def by_itself(sql: str) -> str:
    """A subquery that is planned without regard to the tests of the query around it."""
    return f"{sql} LIMIT {'ALL' if on_postgres() else -1} OFFSET 0"


def has_text_indexes() -> bool:
    """Without them, finding a rare word means reading all of the text."""
    return on_postgres()


def one_in(table: str, every: int) -> str:
    """A test that about one row in `every` passes, by no pattern that the rows could share."""
    mixed = f"uuid_hash({table}.id)" if on_postgres() else _mixed(f"{table}.rowid")
    return f"{mixed} %% {every} = 0"


def sample(table: str, size: int) -> tuple[Statement, int]:
    """A subquery for about `size` rows spread over the table, and how many rows each stands for."""
    if not on_postgres():
        [(low, high)] = run(f"SELECT (SELECT min(rowid) FROM {table}), (SELECT max(rowid) FROM {table})")
        every = (high - low) // size + 1
        places = (
            f"WITH RECURSIVE places (n) AS (SELECT {low} UNION ALL SELECT n + {every} FROM places "
            f"WHERE n < {high}) SELECT n + {_mixed('n')} %% {every} FROM places"
        )
        return Statement(f"SELECT * FROM {table} NOT INDEXED WHERE rowid IN ({places})"), every
    [(pages, density)] = run(
        "SELECT pg_relation_size(oid) / current_setting('block_size')::int, "
        "reltuples / greatest(relpages, 1) FROM pg_class WHERE oid = %s::regclass",
        [table],
    )
    every = int(pages * max(density, _FEWEST_ROWS_A_PAGE) / size) + 1
    # Evenly spaced pages: TABLESAMPLE's random ones would make a steady history look uneven.
    return Statement(
        f"SELECT page.* FROM generate_series({every // 2}, {pages}, {every}) n, "
        f"LATERAL (SELECT * FROM {table} WHERE ctid >= ('(' || n || ',0)')::tid "
        "AND ctid < ('(' || n + 1 || ',0)')::tid OFFSET 0) page"
    ), every


def in_utc(moment: datetime | str) -> datetime:
    """A time from a raw row. SQLite's come as text or without a zone, PostgreSQL's in the connection's."""
    if isinstance(moment, str):
        moment = datetime.fromisoformat(moment)
    if moment.tzinfo is UTC:
        return moment
    return (moment if moment.tzinfo else moment.replace(tzinfo=connection.timezone)).astimezone(UTC)


def _of(alias: str, columns: Sequence[str]) -> str:
    return ", ".join(f"{alias}.{column}" for column in columns)


def _each(on_postgresql: str) -> str:
    return f"{on_postgresql}(%s::json)" if on_postgres() else "json_each(%s)"


def _mixed(number: str) -> str:
    return f"(({number} %% 2147483647) * 2654435761 / 65536)"
