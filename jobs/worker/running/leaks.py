"""Finds what cannot be put back: leaked memory, files and threads, and lowered limits."""

import os
import resource
import sys
import threading
from contextlib import suppress
from pathlib import Path
from time import monotonic

from jobs.core.conf import setting

MAX_FILES = 256
MAX_THREADS = 256
# What each running attempt may rightly have open.
FILES_PER_SLOT = 4
# Looking takes at most this part of the time.
BUDGET = 0.01


class Leaks:
    def __init__(self) -> None:
        self.due = 0.0
        self._memory_limit = setting("JOBS_MAX_MEMORY_GROWTH_MB")
        self._memory = _megabytes()
        self._files = _open_files()
        self._limits = _limits()
        self._most_running = 0

    def find(self, running: int = 0) -> str | None:
        """Why the process has to be replaced, if it has."""
        began = monotonic()
        # Pools of connections and threads stay as large as the busiest moment made them.
        self._most_running = max(self._most_running, running)
        try:
            return self._find()
        except OSError:
            return "handlers left too many files open"
        finally:
            self.due = began + (monotonic() - began) / BUDGET

    def _find(self) -> str | None:
        if _limits() != self._limits:
            return "a handler changed the process's priority, user or limits"
        allowed = min(MAX_FILES + FILES_PER_SLOT * self._most_running, (self._limits[0][0] - self._files) / 2)
        if (files := _open_files() - self._files) > allowed > 0:
            return f"handlers left {files:,} files open"
        if (threads := threading.active_count()) > MAX_THREADS + 3 * self._most_running:
            return f"handlers left {threads:,} threads running"
        limit = self._memory + self._memory_limit
        if self._memory_limit and _peak_megabytes() > limit and (memory := _megabytes()) > limit:
            return f"it has grown by {memory - self._memory:,.0f} MB, more than JOBS_MAX_MEMORY_GROWTH_MB"
        return None


def allow_many_files() -> None:
    """Thousands of slots need more sockets than the usual soft limit of 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65_536 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
    if 0 < soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _limits() -> tuple[tuple[int, int], ...]:
    return (
        *map(resource.getrlimit, (resource.RLIMIT_NOFILE, resource.RLIMIT_AS, resource.RLIMIT_CPU)),
        (os.getpriority(os.PRIO_PROCESS, 0), os.geteuid()),
    )


def _open_files() -> int:
    try:
        return len(os.listdir("/dev/fd"))
    except FileNotFoundError:
        return 0


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def _megabytes() -> float:
    try:
        return int(Path("/proc/self/statm").read_bytes().split()[1]) * resource.getpagesize() / 2**20
    except FileNotFoundError:
        return _peak_megabytes()
