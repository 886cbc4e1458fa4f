"""Puts back what a handler changed in its process, so that the next one starts as the first did."""

import _signal  # type: ignore[import-not-found]  # `signal.getsignal` takes ten times as long.
import contextvars
import copy
import decimal
import gc
import importlib
import locale
import os
import random
import signal
import socket
import sys
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from operator import call
from typing import Any, NamedTuple

from django.conf import settings
from django.core.cache import caches
from django.urls import get_script_prefix, set_script_prefix

from jobs.worker.running.logging_state import LoggingState

SIGNALS = [
    getattr(signal, f"SIG{name}")
    for name in ("ALRM", "CHLD", "HUP", "INT", "PIPE", "QUIT", "TERM", "USR1", "USR2")
]


class _Part(NamedTuple):
    """One piece of a process's state. `read` is called after every attempt, so it must be quick."""

    name: str
    read: Callable[[], Any]
    restore: Callable[[Any], object]
    # Libraries change it all the time, so it is no reason to replace a process that jobs share.
    is_minor: bool = False


class Slate:
    """The process as it was before its first attempt. Only the main thread may reset it."""

    def __init__(self) -> None:
        self._umask = os.umask(0o077)
        os.umask(self._umask)
        _reseed()
        self._logging = LoggingState()
        self._parts = _parts()
        self._readers = [part.read for part in self._parts]
        self._saved = self._copy()
        self._script_prefix = get_script_prefix()
        for name in ("prec", "rounding", "Emin", "Emax", "traps"):
            setattr(decimal.DefaultContext, name, getattr(decimal.getcontext(), name))
        self._keep_what_imports_do()

    def context(self, with_caches: bool) -> contextvars.Context:
        """What each attempt in this thread starts from a copy of.

        Django keeps the active language, time zone and URLconf in context variables, as `decimal` does its
        precision and Sentry its user.
        """
        context = contextvars.Context()
        if self._script_prefix != "/":
            context.run(set_script_prefix, self._script_prefix)
        for alias in caches if with_caches else ():  # Or each attempt would connect again.
            with suppress(Exception):
                context.run(caches.__getitem__, alias)
        return context

    def changed(self) -> str | None:
        """The name of something important that differs."""
        if (now := list(map(call, self._readers))) != self._saved:
            for part, new, old in zip(self._parts, now, self._saved, strict=True):
                if new != old and not part.is_minor:
                    return part.name
        return "the logging configuration" if self._logging.has_changed() else None

    def reset(self) -> str | None:
        """Returns why the process has to be replaced, if it has."""
        signal.setitimer(signal.ITIMER_REAL, 0)
        os.umask(self._umask)
        if list(map(call, self._readers)) == self._saved and not self._logging.has_changed():
            return None
        for part, saved in zip(self._parts, self._saved, strict=True):
            if part.read() != saved:
                try:
                    part.restore(saved)
                except Exception:
                    return f"a handler changed {part.name}"
        return None if self._logging.restore() else "a handler closed the log's handlers"

    def _copy(self) -> list[Any]:
        values = map(call, self._readers)
        return [copy.copy(value) if isinstance(value, list | dict) else value for value in values]

    def _keep_what_imports_do(self) -> None:
        """A module that a handler imports sets itself up only once, so what it changes has to stay."""
        bootstrap: Any = importlib._bootstrap
        find_and_load = bootstrap._find_and_load
        importing: set[int] = set()

        def find_and_load_and_keep(*arguments: Any) -> Any:
            if (thread := threading.get_ident()) in importing:
                return find_and_load(*arguments)
            importing.add(thread)
            before, was_logging_changed = self._copy(), self._logging.has_changed()
            try:
                return find_and_load(*arguments)
            finally:
                importing.discard(thread)
                self._saved = [
                    new if old == saved else saved
                    for saved, old, new in zip(self._saved, before, self._copy(), strict=True)
                ]
                if not was_logging_changed and self._logging.has_changed():
                    self._logging.save()

        bootstrap._find_and_load = find_and_load_and_keep


def _parts() -> list[_Part]:
    environment = os.environ._data  # type: ignore[attr-defined]
    generator = random.random.__self__  # type: ignore[attr-defined]
    all_of_the_locale = partial(locale.setlocale, locale.LC_ALL)

    def attribute(name: str, owner: object, key: str) -> _Part:
        return _Part(name, partial(getattr, owner, key), lambda saved: setattr(owner, key, copy.copy(saved)))

    def stream(key: str) -> _Part:
        return _Part(f"sys.{key}", partial(getattr, sys, key), partial(setattr, sys, key))

    return [
        _Part("the working directory", _directory, os.chdir),
        _Part("the environment", lambda: environment, _restore_environment),
        _Part("the time zone", partial(getattr, time, "tzname"), lambda _: time.tzset()),
        _Part("the locale", all_of_the_locale, all_of_the_locale),
        _Part("a signal handler", lambda: list(map(_signal.getsignal, SIGNALS)), _restore_signals),
        _Part("the socket timeout", socket.getdefaulttimeout, socket.setdefaulttimeout),
        _Part("the recursion limit", sys.getrecursionlimit, sys.setrecursionlimit),
        _Part(
            "garbage collection", gc.isenabled, lambda was_on: gc.enable() if was_on else gc.disable(), True
        ),
        _Part("the warning filters", partial(getattr, warnings, "filters"), _restore_warnings, True),
        _Part("a Django setting", lambda: settings._wrapped.__dict__, _restore_settings),
        # `random.seed` clears this, and reading the generator's whole state would be slow.
        _Part("the random seed", lambda: generator.gauss_next is None, lambda _: _reseed(), True),
        attribute("sys.path", sys, "path"),
        attribute("sys.argv", sys, "argv"),
        *map(stream, ("stdin", "stdout", "stderr")),
    ]


def _directory() -> str | None:
    try:
        return os.getcwd()
    except OSError:  # It has been removed.
        return None


def _reseed() -> None:
    random.seed()
    random.gauss()


def _restore_environment(saved: dict[bytes, bytes]) -> None:
    for name in os.environb.keys() - saved.keys():
        del os.environb[name]
    os.environb.update(saved)


def _restore_signals(saved: list[Any]) -> None:
    for number, handler in zip(SIGNALS, saved, strict=True):
        if _signal.getsignal(number) != handler:
            _signal.signal(number, handler)


def _restore_warnings(saved: list[Any]) -> None:
    warnings.resetwarnings()
    warnings.filters.extend(saved)  # type: ignore[attr-defined]


def _restore_settings(saved: dict[str, Any]) -> None:
    if "default_settings" in vars(settings._wrapped).keys() - saved.keys():
        raise RuntimeError("An override of the settings is still on.")
    for name in vars(settings._wrapped).keys() - saved.keys():
        delattr(settings, name)
    for name, value in saved.items():
        setattr(settings, name, value)
