from typing import TYPE_CHECKING, Any

import msgspec
from django.db import models
from django.db.models.functions import Now

if TYPE_CHECKING:
    _Text = models.TextField[Any, Any]
else:
    _Text = models.TextField

# SQLite compares times as text, so this needs the six decimals that Django stores.
SQLITE_NOW = "(STRFTIME('%%Y-%%m-%%d %%H:%%M:%%f', 'NOW') || '999')"


class JSONTextField(_Text):
    """JSON kept as text: jsonb would reorder keys, rewrite numbers and refuse NUL."""

    def from_db_value(self, value: str | None, *_: object) -> Any:
        return None if value is None else msgspec.json.decode(value)

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else msgspec.json.encode(value).decode()

    def to_python(self, value: Any) -> Any:
        return value


class DatabaseNow(Now):
    """The database's clock, by which leases expire and delayed work comes due."""

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        return SQLITE_NOW, ()


def belongs_to(model: str, related_name: str, **options: Any) -> Any:
    """A link with no constraint or index of its own, which every enqueue would pay for.

    The engine removes dependent rows itself, and each model lists the indexes that it needs.
    """
    return models.ForeignKey(
        model, models.DO_NOTHING, related_name=related_name, db_constraint=False, db_index=False, **options
    )
