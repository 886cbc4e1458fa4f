"""Expressions that turn columns into text, or measure it."""

from typing import Any

from django.db.models import BigIntegerField, Func, TextField


class UtcText(Func):
    """A time as text, which msgspec parses several times faster than Django's database adapters do."""

    template = "(%(expressions)s || 'Z')"
    output_field = TextField()

    def as_postgresql(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        return self.as_sql(compiler, connection, template="((%(expressions)s AT TIME ZONE 'UTC') || 'Z')")


class ByteLength(Func):
    """The size of a text column, or 0 if it is unset. PostgreSQL knows it without reading the value."""

    template = "coalesce(length(CAST(%(expressions)s AS BLOB)), 0)"
    output_field = BigIntegerField()

    def as_postgresql(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        return self.as_sql(compiler, connection, template="coalesce(octet_length(%(expressions)s), 0)")
