"""Ties the threads and subprocesses that a handler starts to its attempt, and stops them with it."""

import ctypes
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from types import MethodType
from typing import Any, TypeVar

from jobs.declaring.context import Context, active
from jobs.errors import Stopped
from jobs.worker.running import databases
from jobs.worker.running.attempt import RunningAttempt, running_attempt

T = TypeVar("T")
_raise_in_thread = ctypes.pythonapi.PyThreadState_SetAsyncExc
_lock = threading.RLock()


@contextmanager
def inheriting() -> Iterator[None]:
    """A thread belongs to the attempt that started it, and a call in a pool to the one that submitted it."""
    start, submit, popen = threading.Thread.start, ThreadPoolExecutor.submit, subprocess.Popen.__init__
    start_process = BaseProcess.start

    def start_in_attempt(thread: threading.Thread) -> None:
        if attempt := running_attempt():
            context, run = active.get(), thread.run

            def run_in_attempt(_: threading.Thread) -> None:
                vars(thread).pop("run", None)
                active.set(context)
                run()

            vars(thread)["run"] = MethodType(run_in_attempt, thread)  # Sentry expects a method.
            with _lock:
                attempt.started_threads = (*filter(_is_unfinished, attempt.started_threads), thread)
        start(thread)

    def submit_in_attempt(
        pool: ThreadPoolExecutor, function: Callable[..., T], /, *args: Any, **kwargs: Any
    ) -> Future[T]:
        # The pool's threads serve many attempts, so they must not inherit this one.
        context, token = active.get(), active.set(None)
        try:
            return submit(pool, _call_in, context, lambda: function(*args, **kwargs))
        finally:
            active.reset(token)

    def popen_in_attempt(process: subprocess.Popen[Any], *args: Any, **kwargs: Any) -> None:
        popen(process, *args, **kwargs)
        _adopt(process)

    def start_process_in_attempt(process: BaseProcess) -> None:
        start_process(process)
        _adopt(process._popen)  # type: ignore[attr-defined]

    threading.Thread.start = start_in_attempt  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit_in_attempt  # type: ignore[method-assign, assignment]
    subprocess.Popen.__init__ = popen_in_attempt  # type: ignore[method-assign, assignment]
    BaseProcess.start = start_process_in_attempt  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        threading.Thread.start = start  # type: ignore[method-assign]
        ThreadPoolExecutor.submit = submit  # type: ignore[method-assign]
        subprocess.Popen.__init__ = popen  # type: ignore[method-assign]
        BaseProcess.start = start_process  # type: ignore[method-assign]


def stoppable(attempt: RunningAttempt, function: Callable[[], T]) -> T:
    """Call the function in this thread, where `interrupt` can raise `Stopped` in it."""
    thread = threading.get_ident()
    try:
        try:
            with _lock:
                attempt.threads += (thread,)
            return function()
        finally:
            _leave(attempt, thread)
    except Stopped:  # It may have struck inside the first `_leave`.
        _leave(attempt, thread)
        raise


def interrupt(attempt: RunningAttempt) -> None:
    """Raise `Stopped` in the attempt's threads, as soon as each is back in Python code."""
    with _lock:
        for thread in set(attempt.threads) - databases.stop_statements(attempt.threads):
            _raise_in_thread(ctypes.c_ulong(thread), ctypes.py_object(Stopped))


def kill_subprocesses(attempt: RunningAttempt) -> None:
    for process in attempt.subprocesses:
        if process.returncode is None:
            _kill_tree(process.pid)


def is_still_working(attempt: RunningAttempt) -> bool:
    """Whether any thread is left that runs the attempt's code."""
    return bool(attempt.threads) or any(thread.is_alive() for thread in attempt.started_threads)


def _adopt(process: subprocess.Popen[Any]) -> None:
    if attempt := running_attempt():
        with _lock:
            attempt.subprocesses = (
                *(each for each in attempt.subprocesses if each.returncode is None),
                process,
            )


def _call_in(context: Context | None, function: Callable[[], T]) -> T:
    token = active.set(context)
    try:
        attempt = running_attempt()
        return stoppable(attempt, function) if attempt else function()
    finally:
        active.reset(token)


def _leave(attempt: RunningAttempt, thread: int) -> None:
    with _lock:
        attempt.threads = tuple(each for each in attempt.threads if each != thread)
    if attempt.is_stopping:  # Withdraw an exception that has not struck yet.
        _raise_in_thread(ctypes.c_ulong(thread), None)


def _is_unfinished(thread: threading.Thread) -> bool:
    return thread.ident is None or thread.is_alive()


def _kill_tree(pid: int) -> None:
    """Only Linux lists a process's children. Elsewhere they end with the handler's process."""
    children: list[str] = []
    with suppress(OSError):
        os.kill(pid, signal.SIGSTOP)
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            children += listing.read_text().split()
    with suppress(OSError):
        os.kill(pid, signal.SIGKILL)
    for child in children:
        _kill_tree(int(child))


os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
