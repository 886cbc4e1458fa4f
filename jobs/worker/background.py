"""Work that may be slow, done in a thread so that no lease waits for it: signals, pruning and counts."""

import math
import threading
from collections.abc import Callable, Mapping
from time import monotonic
from uuid import UUID

from jobs.core.conf import setting
from jobs.db import sessions
from jobs.engine.prune import prune
from jobs.stats import counts
from jobs.worker.announce import announce, is_heard
from jobs.worker.database import RETRY_SECONDS, Database, is_passing

FOLD_SECONDS = PRUNE_SECONDS = 5
PRUNE_BATCH = 1_000
# Past this many endings that receivers have yet to hear of, the worker stops claiming.
MOST_UNANNOUNCED = 5_000


class Background:
    def __init__(self, may_connect: Callable[[], bool]) -> None:
        self._may_connect = may_connect
        self.has_no_connection = False
        self._ended: list[Mapping[UUID, bool]] = []
        self._sending = threading.Lock()
        self._wake = threading.Event()
        self._is_closed = False
        self._fold_at = 0.0
        self._prune_at = 0 if setting("JOBS_AUTO_PRUNE") else math.inf
        self._thread = threading.Thread(target=self._run, name="jobs-background", daemon=True)
        self._thread.start()

    @property
    def is_behind(self) -> bool:
        return sum(map(len, self._ended)) > MOST_UNANNOUNCED

    def announce(self, ended: Mapping[UUID, bool]) -> None:
        if ended and is_heard():
            self._ended.append(ended)
            self._wake.set()

    def send_signals(self, database: Database) -> None:
        """Also for the supervisor to call, when the server has no connection to spare for the thread."""
        with self._sending:
            database.error = None
            while self._ended:
                with database.tolerated("send signals", writes=False, may_be_slow=True):
                    announce(self._ended[0])
                if database.error and is_passing(database.error):
                    return
                del self._ended[0]

    def close(self, database: Database) -> None:
        self._is_closed = True
        self._wake.set()
        for _ in database.last_tries():
            self.send_signals(database)
        self._thread.join(1)

    def _run(self) -> None:
        database = Database(is_quiet=True)
        while not self._is_closed:
            self._wake.clear()
            wait, had_signals = RETRY_SECONDS, bool(self._ended)
            if self._may_connect():
                self.send_signals(database)
                self._tidy(database)
                self.has_no_connection = not database.is_ready
                if not self._ended:
                    wait = min(self._fold_at, self._prune_at) - monotonic()
            # It is kept only for a stream of signals. On SQLite, a fork must not inherit its locks.
            if not (had_signals and sessions.has_a_server(database.connection)):
                database.close()
            self._wake.wait(max(0, wait))
        database.close()

    def _tidy(self, database: Database) -> None:
        if monotonic() >= self._fold_at:
            with database.tolerated("add up the counts"):
                counts.fold()
            self._fold_at = monotonic() + FOLD_SECONDS
        if monotonic() >= self._prune_at:
            is_more = False
            with database.tolerated("prune", may_be_slow=True):
                is_more = prune(PRUNE_BATCH) == PRUNE_BATCH
            self._prune_at = monotonic() + (0.05 if is_more else PRUNE_SECONDS)
