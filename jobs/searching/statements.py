"""ORM filters as the SQL of subqueries, which a queryset can neither nest in FROM nor compile as quickly."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import Model, Q
from django.db.models.sql import Query

from jobs_lucene.sql import Joined


class Statement(NamedTuple):
    sql: str
    params: tuple[Any, ...]


def select(model: type[Model], columns: Mapping[str, Any], where: Q) -> Statement:
    query = model.objects.all().query
    query.get_initial_alias()
    compiler = query.get_compiler(connection=connection)
    *selected, test = [
        Statement(*compiler.compile(expression.resolve_expression(query)))
        for expression in (*columns.values(), Joined("AND", [where]))
    ]
    tables, _ = compiler.get_from_clause()
    named = ", ".join(f"{column.sql} AS {name}" for name, column in zip(columns, selected, strict=True))
    params = tuple(param for part in (*selected, test) for param in part.params)
    return Statement(f"SELECT {named} FROM {' '.join(tables)} WHERE {test.sql}", params)


def standing_alone(model: type[Model], subquery: Any) -> Statement:
    query = Query(model)
    return Statement(*query.get_compiler(connection=connection).compile(subquery.resolve_expression(query)))
