"""Tells apart the database errors that waiting will cure from those that it will not."""

import sqlite3

from django.db import Error, InterfaceError, OperationalError

# lock_not_available, deadlock_detected and serialization_failure.
_CONTENTION = ("55P03", "40P01", "40001")
# Connection, authorisation, resources, shutdown and system errors; a standby; a transaction left idle.
_OUTAGE = ("08", "28", "3D", "53", "57", "58", "25006", "25P03")
_SQLITE_CONTENTION = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)
_SQLITE_OUTAGE = (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY)


def is_contention(error: Error) -> bool:
    """Another transaction was in the way. The connection is still good."""
    return _sqlstate(error) in _CONTENTION or _sqlite_code(error) in _SQLITE_CONTENTION


def is_outage(error: Error) -> bool:
    """The database cannot be reached, or takes no writes, whatever the statement."""
    if code := _sqlite_code(error):
        return code in _SQLITE_OUTAGE
    if state := _sqlstate(error):
        return state.startswith(_OUTAGE)
    return isinstance(error, OperationalError | InterfaceError)


def is_sqlite_busy(error: Error) -> bool:
    """Someone else holds SQLite's one write lock."""
    return _sqlite_code(error) in _SQLITE_CONTENTION


def _sqlstate(error: Error) -> str | None:
    return getattr(error.__cause__, "sqlstate", None)


def _sqlite_code(error: Error) -> int:
    return int(getattr(error.__cause__, "sqlite_errorcode", 0)) & 0xFF
