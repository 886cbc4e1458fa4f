"""Gives the worker's own log somewhere to go."""

import logging

from jobs.core.terminal import LogFormatter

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
