"""What goes wrong. Each fault takes the soak, and returns once it is over."""

import os
import signal
import sqlite3
import threading
import time
from contextlib import closing, contextmanager, suppress

import psutil
from django.db import connection

from chaos import handlers


def send(number, *processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def descendants(process):
    try:
        return process.children(recursive=True)
    except psutil.NoSuchProcess:
        return []


@contextmanager
def lasting(seconds, end):
    """A thread ends the fault, because what the block does may be held up by it."""
    timer = threading.Timer(seconds, end)
    timer.start()
    try:
        yield
    finally:
        timer.join()


def worker_killed(soak):
    send(signal.SIGKILL, soak.victim)


def child_killed(soak):
    """One that has run a handler, as the kernel would choose when memory runs out."""
    ran = {entry.pid for entry in soak.ledger.entries("start")}
    if children := [child for child in descendants(soak.victim) if child.pid in ran]:
        send(signal.SIGKILL, soak.luck.choice(children))


def whole_command_killed(soak):
    command = soak.luck.choice(list(soak.crew.commands.values()))
    with suppress(psutil.NoSuchProcess):
        if command.poll() is None:
            send(signal.SIGKILL, *command.children(), command)


def worker_signalled(soak):
    send(signal.SIGTERM, soak.victim)


def worker_signalled_twice(soak):
    send(signal.SIGTERM, soak.victim)
    time.sleep(0.1)
    send(signal.SIGTERM, soak.victim)


def worker_frozen_past_its_lease(soak):
    _freeze(soak, soak.victim)


def machine_frozen_past_its_lease(soak):
    """The watchdog and the handlers freeze too, as when a container is paused."""
    began = time.monotonic()
    processes = [soak.victim, *descendants(soak.victim)]
    _freeze(soak, *processes)
    soak.freezes.append(({process.pid for process in processes}, began, time.monotonic()))


def _freeze(soak, *processes):
    with lasting(soak.crew.lease + 1, lambda: send(signal.SIGCONT, *processes)):
        send(signal.SIGSTOP, *processes)
        soak.operator.interfere()


def redis_flushed(soak):
    soak.stage.redis.flush()


def redis_restarted(soak):
    soak.stage.redis.stop(crash=True)
    soak.workload.probe()
    soak.stage.redis.start()


def redis_hung(soak):
    pid = soak.stage.redis.pid
    with lasting(2.5, lambda: os.kill(pid, signal.SIGCONT)):
        os.kill(pid, signal.SIGSTOP)
        soak.workload.probe()


def postgresql_restarted(soak):
    soak.stage.postgres.restart()
    connection.close()


def postgresql_crashed(soak):
    soak.stage.postgres.restart(crash=True)
    connection.close()


def postgresql_away_past_a_lease(soak):
    soak.stage.postgres.stop(crash=True)
    time.sleep(soak.crew.lease + 1)
    soak.stage.postgres.start()
    connection.close()


def connections_silent_past_a_lease(soak):
    """As behind a firewall that has forgotten them. The workers must notice, and connect again."""
    with soak.stage.proxy.silence():
        time.sleep(soak.crew.lease + 1)
        soak.workload.probe()


def sqlite_locked(soak, seconds=1.5):
    with closing(sqlite3.connect(connection.settings_dict["NAME"], timeout=60)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        time.sleep(seconds)


def sqlite_locked_past_a_lease(soak):
    sqlite_locked(soak, soak.crew.lease + 1)


def handler_misbehaves(soak):
    """In the middle of a batch of quick jobs, or among neighbours that share its process."""
    trick = soak.luck.choice(list(handlers.TRICKS))
    soak.workload.add(handlers.honest, [()] * 20 + [(0, trick)] + [()] * 20)
    handler, trick = soak.luck.choice(handlers.WITH_SLOTS), soak.luck.choice(handlers.TRICKS_WITH_SLOTS)
    soak.workload.add(handler, [(0.2,)] * 4 + [(0, trick)] + [(0.2,)] * 4)
    soak.workload.add(handlers.overdue, [()])


ANYWHERE = [
    *(worker_killed, child_killed, handler_misbehaves) * 2,
    whole_command_killed,
    worker_signalled,
    worker_signalled_twice,
    worker_frozen_past_its_lease,
    machine_frozen_past_its_lease,
    redis_flushed,
    redis_restarted,
    redis_hung,
]
ON_POSTGRESQL = [
    postgresql_restarted,
    postgresql_crashed,
    postgresql_away_past_a_lease,
    connections_silent_past_a_lease,
]
ON_SQLITE = [sqlite_locked, sqlite_locked_past_a_lease]
