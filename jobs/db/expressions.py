"""ORM expressions that each database spells in its own way."""

from typing import Any

from django.db.models.functions import Now

# SQLite compares times as text, so this needs the six decimals that Django stores.
SQLITE_NOW = "(STRFTIME('%%Y-%%m-%%d %%H:%%M:%%f', 'NOW') || '999')"


class DatabaseNow(Now):
    """The database's clock, by which leases expire and delayed work comes due."""

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        return SQLITE_NOW, ()
