"""A condition on ids that is always answered from the primary key."""

from typing import Any

from django.db.models import F, Lookup

from jobs.db import sql
from jobs.db.statements import PARAMETER


class HasListedId(Lookup):
    """Takes the parameter that `sql.id_list` makes; by default, each time a compiled statement runs.

    `id__in` is a join to PostgreSQL. If work items are also joined to their jobs, it may then read every
    job once for each id, because the union takes both columns from a job's id.
    """

    prepare_rhs = False

    def __init__(self, listed: str = PARAMETER) -> None:
        super().__init__(F("id"), listed)

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        column, params = compiler.compile(self.lhs)
        return f"{column} {sql.any_of(sql.id_list([])[0])}", [*params, self.rhs]
