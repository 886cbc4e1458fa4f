"""Lets a worker outlast its database's errors, and says what went wrong once."""

import math
import threading
import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic, sleep

from django.db import DEFAULT_DB_ALIAS, Error, connections

from jobs.core.conf import setting
from jobs.db import sessions
from jobs.db.errors import is_contention, is_outage, is_sqlite_busy
from jobs.worker.outcomes import logger

RETRY_SECONDS = 0.2
CONNECT_SECONDS = 5
SQLITE_WAIT_SECONDS = 0.5
# Workers compete for SQLite's lock all the time, so only a long wait is an outage.
SQLITE_OUTAGE_SECONDS = 1.5
REPEAT_ERROR_SECONDS = 60
SLOW_SECONDS = 120
LAST_TRIES = 4


class Database:
    """One thread's use of the database. A quiet one leaves it to the supervisor's to report outages."""

    def __init__(self, is_quiet: bool = False) -> None:
        self.connection = connections[DEFAULT_DB_ALIAS]
        sessions.be_impatient(self.connection, CONNECT_SECONDS, SQLITE_WAIT_SECONDS)
        # What ended the last `tolerated` block, if anything.
        self.error: Exception | None = None
        self.retry_at = 0.0
        # When SQLite's lock was last found taken, and since when every write has succeeded.
        self.locked_at = -math.inf
        self.writable_since = math.inf
        self.answer_due = math.inf
        self._is_quiet = is_quiet
        self._failing_since: float | None = None
        self._is_reported = False
        self._logged: dict[tuple[str, type], float] = {}
        self._silences: Counter[str] = Counter()
        self._patience = min(10, max(2, setting("JOBS_LEASE_SECONDS") / 4))
        if sessions.has_a_server(self.connection):
            _watch_for_silence(self)

    @property
    def is_ready(self) -> bool:
        return monotonic() >= self.retry_at

    def is_connected(self) -> bool:
        """Safe from any thread. Until the supervisor's is, no other thread takes one of the server's."""
        return self.connection.connection is not None

    @contextmanager
    def tolerated(self, doing: str, writes: bool = True, may_be_slow: bool = False) -> Iterator[None]:
        """An error ends the block and is kept in `error`. `doing` completes the words "Could not"."""
        began = monotonic()
        # What looked like silence may have been slow work, which must succeed in the end.
        patience = SLOW_SECONDS if may_be_slow else self._patience
        self.answer_due = due = began + patience * 2 ** self._silences[doing]
        self.error = None
        try:
            yield
        except Exception as error:
            self.error = error
            if monotonic() >= due:
                self._silences[doing] += 1
            self._on_error(doing, error, began, was_silent=monotonic() >= due)
        else:
            if self._silences and monotonic() < began + self._patience:
                self._silences.pop(doing, None)
            if writes:
                self._on_write()
        finally:
            self.answer_due = math.inf
            self.connection.queries_log.clear()

    def last_tries(self) -> Iterator[None]:
        """For a worker that is exiting: goes round again, a few times, while a lock is in the way."""
        for _ in range(LAST_TRIES):
            yield
            if not (isinstance(self.error, Error) and is_contention(self.error)):
                return

    def close(self) -> None:
        with suppress(Error):
            self.connection.close()

    def _on_write(self) -> None:
        self.writable_since = min(self.writable_since, monotonic())
        self._failing_since = None
        if self._is_reported:
            self._is_reported = False
            logger.info("The database is back.")

    def _on_error(self, doing: str, error: Exception, began: float, was_silent: bool) -> None:
        now = monotonic()
        if not isinstance(error, Error) or not is_passing(error):
            if now > self._logged.get((doing, type(error)), -math.inf) + REPEAT_ERROR_SECONDS:
                self._logged[doing, type(error)] = now
                logger.error("Could not %s: %s", doing, one_line(error), exc_info=error)
            return
        if is_sqlite_busy(error):
            self.locked_at, self.retry_at = now, now + 0.01
        elif is_contention(error):
            return
        else:
            self.retry_at = now + RETRY_SECONDS
            self.close()
        self.writable_since = math.inf
        self._failing_since = self._failing_since or began
        is_brief = is_sqlite_busy(error) and now < self._failing_since + SQLITE_OUTAGE_SECONDS
        if not (self._is_reported or self._is_quiet or is_brief):
            self._is_reported = True
            cause = "it does not answer" if was_silent else one_line(error)
            logger.warning("The database is unavailable (%s). Waiting for it.", cause)


def is_passing(error: Exception) -> bool:
    """Whether the same statement may succeed later."""
    return isinstance(error, Error) and (is_outage(error) or is_contention(error))


def one_line(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())


def _watch_for_silence(database: Database) -> None:
    """A connection can go dead without being closed, and the driver would wait on it for ever."""

    def watch(reference: weakref.ref[Database]) -> None:
        while watched := reference():
            if monotonic() > watched.answer_due and sessions.cut(watched.connection):
                watched.answer_due = math.inf
            del watched
            sleep(0.5)

    threading.Thread(target=watch, args=[weakref.ref(database)], name="jobs-silence", daemon=True).start()
