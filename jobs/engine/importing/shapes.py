"""What an import is given. In each row, ids are in hex, JSON is text, and an unset column is absent."""

from collections.abc import Sequence

from msgspec import Struct

from jobs.db import sql
from jobs.db.sql import Row, Rows


class ImportedJob(Struct, gc=False):
    # Where it stands in the file, for error messages.
    place: str
    # `stored_state` is the state in the file, until `arrivals.prepare` has decided it.
    columns: Row
    search_text: str | None
    history: Sequence[Row] = ()
    # The `depends_on_id` and `outcome` of each, in order.
    dependencies: Sequence[Row] = ()
    # It may have had arguments that its record leaves out, so it is held even when the rest are resumed.
    lacks_arguments: bool = False
    # Whether it was waiting to run or running, and now waits to be promoted or enabled.
    held: bool = False


class ImportedWorkItem(Struct, gc=False):
    place: str
    columns: Row
    attempts: Sequence[Row] = ()
    steps: Sequence[Row] = ()
    # A record from an export tells all; one from a search leaves its job's sums to be worked out.
    from_export: bool = False
    # Whether the record gives its own window, even an empty one.
    has_window: bool = False


def table(model: sql.Model, rows: Sequence[Row]) -> Rows:
    """Rows that differ in which columns they have. One that lacks a column stores null there."""
    used: set[str] = set().union(*rows)
    columns = [field.column for field in model._meta.concrete_fields if field.column in used]
    return Rows(model, [*({column: row.get(column) for column in columns} for row in rows[:1]), *rows[1:]])
