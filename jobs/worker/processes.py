"""Forking, and the signals that stop a worker."""

import multiprocessing
import os
import secrets
import signal
import socket
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.process import BaseProcess

from django.db import connections

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def worker_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(2)}"


@contextmanager
def stop_signals_blocked() -> Iterator[None]:
    """A process that is started in here begins with the signals blocked, and stays so until it says."""
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def on_stop_signal(handle: Callable[..., object] | signal.Handlers) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, handle)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)


def ignore_stop_signals() -> None:
    """Ignore them in this process only: one that it starts must still obey `terminate()`."""
    # A handler that does nothing, unlike SIG_IGN, is not inherited by other programs.
    on_stop_signal(lambda *_: None)
    os.register_at_fork(
        before=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS),
        after_in_parent=lambda: signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS),
        after_in_child=lambda: on_stop_signal(signal.SIG_DFL),
    )


def kill_group(leader: int | None) -> None:
    if leader:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


def fork(target: Callable[[], object]) -> BaseProcess:
    """Run `target` in a copy of this process. It must call `on_stop_signal`."""
    # Two processes must never share a database session.
    for connection in connections.all(initialized_only=True):
        connection.close()
        if connection.alias in getattr(connection, "_connection_pools", ()):
            connection.close_pool()  # type: ignore[attr-defined]

    def begin() -> None:
        signal.set_wakeup_fd(-1)
        for connection in connections.all(initialized_only=True):  # Without the supervisor's short timeouts.
            connection.settings_dict = connections.settings[connection.alias]
        target()

    process = multiprocessing.get_context("fork").Process(target=begin)
    with stop_signals_blocked(), warnings.catch_warnings():
        # Python warns of forking with threads. The copy never uses their clients or connections.
        warnings.simplefilter("ignore", DeprecationWarning)
        process.start()
    return process
