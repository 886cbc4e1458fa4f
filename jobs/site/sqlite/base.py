"""Django's SQLite backend, making its file on first use: private, and in WAL mode from the start."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from django.db.backends.sqlite3 import base

from jobs.site import private


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> sqlite3.Connection:
        path = Path(conn_params["database"])
        if not path.exists():
            # Processes that switch one file to WAL together get "database is locked", whatever the timeout.
            with private.new_file(path) as new, closing(sqlite3.connect(new)) as connection:
                connection.execute("PRAGMA journal_mode=WAL")
        return super().get_new_connection(conn_params)
