"""What a worker needs to know of a driver's connection, and to do to it from another thread."""

import os
import re
import socket
from contextlib import suppress
from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper

# Statements whose effect outlasts their transaction.
_CHANGES_THE_SESSION = re.compile(
    r"^\s*(SET\s+(?!LOCAL|CONSTRAINTS|TRANSACTION)|LISTEN|PREPARE|PRAGMA|ATTACH|CREATE\s+TEMP)"
    r"|advisory_lock|get_lock\(|set_config\([^)]*(false|%s)\s*\)",
    re.IGNORECASE,
)


def changes_the_session(statement: object) -> bool:
    return isinstance(statement, str) and _CHANGES_THE_SESSION.search(statement, 0, 300) is not None


def has_a_server(database: BaseDatabaseWrapper) -> bool:
    return database.vendor != "sqlite"


def is_pooled(database: BaseDatabaseWrapper) -> bool:
    """Whether Django's own pool supplies its connections."""
    return bool(database.settings_dict["OPTIONS"].get("pool"))


def is_in_a_transaction(database: BaseDatabaseWrapper) -> bool:
    """Including one begun in raw SQL, which Django knows nothing of."""
    raw = database.connection
    if database.in_atomic_block:
        return True
    if database.vendor == "postgresql":
        return not raw.closed and bool(raw.info.transaction_status)
    return bool(getattr(raw, "in_transaction", False))


def cancel_statement(database: BaseDatabaseWrapper) -> None:
    """Make the statement that another thread is waiting for fail."""
    raw = database.connection
    if cancel := getattr(raw, "cancel", None) or getattr(raw, "interrupt", None):
        with suppress(Exception):
            cancel()


def cut(database: BaseDatabaseWrapper) -> bool:
    """End another thread's wait for a server that has gone silent. Returns whether there was a socket."""
    with suppress(Exception), socket.socket(fileno=os.dup(database.connection.fileno())) as copy:
        copy.shutdown(socket.SHUT_RDWR)
        return True
    return False


def be_impatient(database: BaseDatabaseWrapper, connect_seconds: int, lock_seconds: float) -> None:
    """Bound this thread's waits for a server to answer a new connection, and for SQLite's write lock."""
    options: dict[str, Any] = database.settings_dict["OPTIONS"]
    if has_a_server(database):
        options = {"connect_timeout": connect_seconds, **options}
    else:  # It waits in C, where no signal reaches us.
        options = {**options, "timeout": lock_seconds}
        if options.get("init_command"):
            options["init_command"] += f"; PRAGMA busy_timeout = {int(lock_seconds * 1000)}"
    database.settings_dict = {**database.settings_dict, "OPTIONS": options}
