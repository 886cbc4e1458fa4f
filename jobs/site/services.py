"""Keeps a few commands running, and stops them together."""

import ctypes
import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import IO

logger = logging.getLogger(__name__)
PR_SET_PDEATHSIG = 1


@dataclass
class Service:
    name: str
    command: Sequence[str]
    sockets: Sequence[int] = ()
    output: IO[str] | None = None

    def start(self) -> None:
        # In a group of its own, or Ctrl-C would reach it twice, and a second signal means "at once".
        self.process = subprocess.Popen(
            self.command,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.DEVNULL,
            stdout=self.output,
            stderr=self.output,
            pass_fds=self.sockets,
            process_group=0,
            preexec_fn=_stop_with_parent,
        )


def module(name: str, *arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", name, *arguments]


def web_server(listener: int) -> list[str]:
    return module("gunicorn", "--config=python:jobs.site.gunicorn", f"--bind=fd://{listener}")


def _stop_with_parent() -> None:
    """Even a parent that is killed outright leaves nothing running."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)


def run(services: Sequence[Service], announce: Callable[[], bool], patient: bool) -> int:
    """Run until a signal, or until a service fails. `announce` is tried until it returns true.

    If `patient`, running jobs may finish, unless a second signal comes; else they are handed back.
    """
    signals: list[int] = []

    def note(number: int, frame: FrameType | None) -> None:
        signals.append(number)

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:  # respect nohup
            signal.signal(number, note)
    for service in services:
        service.start()

    announced = False
    while not signals and _keep_running(services):
        announced = announced or announce()
        time.sleep(0.1)

    failed = not signals
    _send(services, signal.SIGTERM)
    impatient_at = time.monotonic() + 0.7
    if not _wait(services, lambda: time.monotonic() > impatient_at) and patient:
        logger.info("Waiting for running work to end. A second signal (Ctrl-C) stops it now.")
        _wait(services, lambda: len(signals) > 1)
    _send(services, signal.SIGINT)
    _wait(services, lambda: False)
    return int(failed)


def _wait(services: Sequence[Service], enough: Callable[[], bool]) -> bool:
    """True if all have exited."""
    while any(service.process.poll() is None for service in services):
        if enough():
            return False
        time.sleep(0.05)
    return True


def _keep_running(services: Sequence[Service]) -> bool:
    """Restart what was stopped from outside. A service that failed by itself would only fail again."""
    for service in services:
        status = service.process.poll()
        if status is not None and status > 0:
            logger.error("The %s failed with exit status %d; stopping.", service.name, status)
            return False
        if status is not None:
            logger.warning("The %s was stopped; starting it again.", service.name)
            service.start()
    return True


def _send(services: Sequence[Service], number: int) -> None:
    for service in services:
        service.process.send_signal(number)
