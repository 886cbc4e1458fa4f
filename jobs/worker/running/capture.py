"""Keeps what a handler logs and prints with its own attempt."""

import logging
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, Protocol, TextIO

from jobs.worker.logs import FORMAT

# What a person looks at in the debugger is no part of the job's log.
DEBUGGER = ("pdb", "bdb", "cmd")
_formatter = logging.Formatter(FORMAT)


class Keeper(Protocol):
    def log(self, text: str) -> None: ...

    def print(self, text: str) -> None: ...


class _Thread(threading.local):
    # So that a log line that is written to standard error is not kept twice.
    is_logging = False


_thread = _Thread()


@contextmanager
def capturing(keeper: Callable[[], Keeper | None], prints: bool = True) -> Iterator[None]:
    """Give log lines from INFO up, and what is printed, to `keeper()`. Both still go where they went."""
    root = logging.getLogger()
    level, call_handlers = root.level, logging.Logger.callHandlers
    lowered = min(level, logging.INFO)

    def was_enabled(logger: logging.Logger, record: logging.LogRecord) -> bool:
        while logger.parent and not logger.level:
            logger = logger.parent
        return logger is not root or record.levelno >= level or root.level != lowered

    # Not a logging.Handler, which `dictConfig` would remove and `propagate = False` would hide records from.
    def keep_and_call_handlers(logger: logging.Logger, record: logging.LogRecord) -> None:
        if attempt := keeper():
            with suppress(Exception):  # The project's own handlers report a bad format.
                attempt.log(_formatter.format(record) + "\n")
        if was_enabled(logger, record):
            was_logging, _thread.is_logging = _thread.is_logging, True
            try:
                call_handlers(logger, record)
            finally:
                _thread.is_logging = was_logging

    logging.Logger.callHandlers = keep_and_call_handlers  # type: ignore[method-assign, assignment]
    root.setLevel(lowered)
    output: Any = _Tee(sys.stdout, keeper) if prints else sys.stdout
    errors: Any = _Tee(sys.stderr, keeper) if prints else sys.stderr
    try:
        with redirect_stdout(output), redirect_stderr(errors):
            yield
    finally:
        root.setLevel(level)
        logging.Logger.callHandlers = call_handlers  # type: ignore[method-assign]


class _Tee:
    def __init__(self, stream: TextIO, keeper: Callable[[], Keeper | None]) -> None:
        self._stream = stream
        self._keeper = keeper

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        attempt = self._keeper() if isinstance(text, str) and not _thread.is_logging else None
        if attempt and sys._getframe(1).f_globals.get("__name__") not in DEBUGGER:
            attempt.print(text)
        try:
            return self._stream.write(text)
        except OSError:  # A full disk or a closed terminal is no reason to fail a job.
            return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def close(self) -> None:
        """Later jobs need it."""
