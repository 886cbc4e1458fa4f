"""ORM expressions that each database spells in its own way."""

from typing import Any

from django.db.models import Expression, Func, QuerySet, Subquery, UUIDField
from django.db.models.functions import Now

# SQLite compares times as text, so this needs the six decimals that Django stores.
SQLITE_NOW = "(STRFTIME('%%Y-%%m-%%d %%H:%%M:%%f', 'NOW') || '999')"


class DatabaseNow(Now):
    """The database's clock, by which leases expire and delayed work comes due."""

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        return SQLITE_NOW, ()


class UnionAll(Func):
    """The ids of several subqueries, for `__in`. With an OR instead, no index would be used."""

    template = "(SELECT * FROM %(expressions)s part)"
    arg_joiner = " part UNION ALL SELECT * FROM "
    output_field = UUIDField()

    def __init__(self, *parts: Expression | QuerySet[Any, Any]) -> None:
        super().__init__(*(Subquery(part) if isinstance(part, QuerySet) else part for part in parts))
