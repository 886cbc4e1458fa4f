"""Keeps what a handler writes through `logging`, and gives the worker's own log somewhere to go."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from jobs.core import values
from jobs.core.terminal import LogFormatter
from jobs.core.work import MAX_LOGS
from jobs.declaring import context

FORMAT = "%(asctime)s %(levelname)s %(name)s %(message)s"


def show_worker_log(level: str | None = None, everything: bool = False) -> None:
    """Log to standard error, unless the project has said where. `everything` includes other loggers."""
    logger = logging.getLogger(None if everything else "jobs")
    if not logger.hasHandlers():
        output = logging.StreamHandler()
        output.setFormatter(LogFormatter(FORMAT))
        logger.addHandler(output)
        logger.setLevel(logging.INFO if everything else logger.level or logging.INFO)
        logger.propagate = False
    if level:
        logger.setLevel(level)


class Capture(logging.Handler):
    def __init__(self, keep: Callable[[str], None]) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter(FORMAT))
        self.keep = keep
        self.attempt: object = None
        self.room = 0

    def emit(self, record: logging.LogRecord) -> None:
        if context.running is None:
            return
        if context.running is not self.attempt:
            self.attempt, self.room = context.running, MAX_LOGS
        if self.room <= 0:
            return
        try:
            line = self.format(record) + "\n"
        except Exception:
            self.handleError(record)
            return
        kept, self.room = line[: self.room], self.room - len(line)
        if self.room <= 0:
            kept += f"\n[The log was cut at {MAX_LOGS:,} characters.]\n"
        self.keep(values.storable(kept, 2 * MAX_LOGS))


@contextmanager
def capturing(keep: Callable[[str], None]) -> Iterator[None]:
    """Pass each handler's log lines, from INFO up, to `keep`. The project's own log stays as it is."""
    root = logging.getLogger()
    level, outputs = root.level, root.handlers[:] or [logging.lastResort or logging.NullHandler()]
    loggers = [root, *(each for each in root.manager.loggerDict.values() if isinstance(each, logging.Logger))]
    ends = [logger for logger in loggers if logger is root or not logger.propagate]

    def was_enabled(record: logging.LogRecord) -> bool:
        logger: logging.Logger | None = logging.getLogger(record.name)
        while logger and logger is not root and not logger.level:
            logger = logger.parent
        return logger is not root or record.levelno >= level

    capture, added = Capture(keep), [output for output in outputs if output not in root.handlers]
    guarded = {*outputs, *(output for logger in loggers for output in logger.handlers)}
    for output in guarded:
        output.addFilter(was_enabled)
    for output in added:
        root.addHandler(output)
    for logger in ends:
        logger.addHandler(capture)
    root.setLevel(min(level, logging.INFO))
    try:
        yield
    finally:
        root.setLevel(level)
        for logger in ends:
            logger.removeHandler(capture)
        for output in added:
            root.removeHandler(output)
        for output in guarded:
            output.removeFilter(was_enabled)
