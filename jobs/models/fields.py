from datetime import datetime
from typing import TYPE_CHECKING, Any

import msgspec
from django.db import models
from django.db.models.lookups import Exact

from jobs.db.expressions import DatabaseNow

__all__ = ["DatabaseNow", "FlagField", "JSONTextField", "MomentField", "belongs_to"]

if TYPE_CHECKING:
    _Text = models.TextField[Any, Any]
    MomentField = models.DateTimeField
    FlagField = models.BooleanField
else:
    _Text = models.TextField

    class MomentField(models.DateTimeField):
        """A DateTimeField that keeps its microseconds in a fixture; Django's JSON encoder drops them."""

        def value_from_object(self, obj: models.Model) -> str | None:
            moment: datetime | None = super().value_from_object(obj)
            return moment and moment.isoformat()

        def value_to_string(self, obj: models.Model) -> str:
            return self.value_from_object(obj) or ""

        def deconstruct(self) -> Any:
            name, _, args, kwargs = super().deconstruct()
            return name, "django.db.models.DateTimeField", args, kwargs

    class FlagField(models.BooleanField):
        """A boolean that is the condition of a partial index, and so is always tested as `WHERE flag`.

        SQLite uses such an index only if the query spells the test as the index does, and some releases of
        Django write `flag = 1`.
        """

    @FlagField.register_lookup
    class _IsSet(Exact):
        def as_sql(self, compiler: Any, connection: Any) -> Any:
            if not isinstance(self.rhs, bool):
                return super().as_sql(compiler, connection)
            flag, params = self.process_lhs(compiler, connection)
            return (flag if self.rhs else f"NOT {flag}"), params


class JSONTextField(_Text):
    """JSON kept as text: jsonb would reorder keys, rewrite numbers and refuse NUL. Fixtures hold the text."""

    def from_db_value(self, value: str | None, *_: object) -> Any:
        return None if value is None else msgspec.json.decode(value)

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else msgspec.json.encode(value).decode()

    def to_python(self, value: Any) -> Any:
        return msgspec.json.decode(value) if isinstance(value, str) else value

    def value_to_string(self, obj: models.Model) -> str:
        return msgspec.json.encode(self.value_from_object(obj)).decode()


def belongs_to(model: str, related_name: str, **options: Any) -> Any:
    """A link with no constraint or index of its own, which every enqueue would pay for.

    The engine removes dependent rows itself, and each model lists the indexes that it needs.
    """
    return models.ForeignKey(
        model, models.DO_NOTHING, related_name=related_name, db_constraint=False, db_index=False, **options
    )
