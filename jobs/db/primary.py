"""Jobs live in the default database. A replica may lag, so no router sends our own queries there."""

from typing import TypeVar

from django.db import DEFAULT_DB_ALIAS, models

M = TypeVar("M", bound=models.Model)


class PrimaryQuerySet(models.QuerySet[M]):
    _db: str | None

    @property
    def db(self) -> str:
        return self._db or DEFAULT_DB_ALIAS
