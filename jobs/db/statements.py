"""Querysets compiled once, for paths on which compiling would take longer than the query does."""

import re
from typing import Any

from django.db import connection
from django.db.models import QuerySet
from django.db.models.expressions import RawSQL

from jobs.db import sql

# Stands in a queryset for a value that is given each time the statement runs.
PARAMETER = "<parameter>"


def given_ids() -> RawSQL:
    """For `__in` lookups. The statement then takes the parameter that `sql.id_list` makes."""
    return RawSQL(sql.id_list([])[0], [PARAMETER])


def compiled(queryset: QuerySet[Any, Any]) -> str:
    """Constants are written into the text, so that a prepared plan can use the partial indexes."""
    text, params = queryset.query.sql_with_params()
    quote = connection.schema_editor().quote_value
    literals = ("%s" if value == PARAMETER else quote(value) for value in params)
    return re.sub("%[%s]", lambda found: next(literals) if found[0] == "%s" else "%%", text)
