"""ORM filters as the SQL of subqueries, which a queryset can neither nest in FROM nor compile as quickly."""

from collections.abc import Mapping
from typing import Any

from django.db import connection
from django.db.models import F, Manager, Q

from jobs_lucene.sql import Joined, Operand, Statement


def select(
    rows: "Manager[Any]", columns: Mapping[str, Operand], where: Q, source: Statement | None = None
) -> Statement:
    """It ends in a WHERE to which more can be added with AND. `source` is a subquery to read instead.

    With no `columns` it gives all of them.
    """
    query = rows.all().query
    table = query.get_initial_alias()
    compiler = query.get_compiler(connection=connection)
    expressions: list[Any] = [F(column) if isinstance(column, str) else column for column in columns.values()]
    *selected, test = [
        Statement(*compiler.compile(expression.resolve_expression(query)))
        for expression in (*expressions, Joined("AND", [where]))
    ]
    (first, *joined), _ = compiler.get_from_clause()
    tables = " ".join([f"({source.sql}) {table}" if source else first, *joined])
    named = ", ".join(f"{column.sql} AS {name}" for name, column in zip(columns, selected, strict=True))
    params = tuple(param for part in (*selected, source, test) if part for param in part.params)
    return Statement(f"SELECT {named or '*'} FROM {tables} WHERE {test.sql}", params)
