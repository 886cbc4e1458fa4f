"""Where a handler process begins, just after the watchdog has forked it."""

from contextlib import suppress

from django.conf import settings
from django.utils.module_loading import import_string

from jobs import middleware
from jobs.worker.commands import CommandReader
from jobs.worker.journal import JournalWriter
from jobs.worker.messages import Become, Kind
from jobs.worker.processes import ignore_stop_signals
from jobs.worker.running import databases
from jobs.worker.running.attempt import running_attempt
from jobs.worker.running.capture import capturing
from jobs.worker.running.connection_limit import limit_connections
from jobs.worker.running.coroutines import Coroutines
from jobs.worker.running.descendants import inheriting
from jobs.worker.running.executor import Executor
from jobs.worker.running.serial import Serial
from jobs.worker.running.threads import Threads

EXECUTORS: dict[Kind, type[Executor]] = {
    Kind.SERIAL: Serial,
    Kind.THREADS: Threads,
    Kind.COROUTINES: Coroutines,
}


def warm_up() -> None:
    """Import, before any fork, what every handler process would."""
    middleware.load()
    for options in settings.CACHES.values():
        with suppress(Exception):
            import_string(options["BACKEND"])


def serve(commands: int, entries: int, bell: int) -> None:
    """Wait, as a spare, until the supervisor says what kind of process to be."""
    ignore_stop_signals()
    databases.watch()
    reader, journal = CommandReader(commands), JournalWriter(entries, bell)
    with capturing(running_attempt), inheriting(), suppress(EOFError, BrokenPipeError):
        role = reader.receive()
        assert isinstance(role, Become)
        if role.kind.is_shared:
            limit_connections(role.connections)
        EXECUTORS[role.kind](reader, journal).serve()
