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
    send(signal.SIGKILL, soak.victim.supervisor)


def child_killed(soak):
    send(signal.SIGKILL, soak.victim.child)


def whole_command_killed(soak):
    command = soak.luck.choice(list(soak.crew.commands.values()))
    with suppress(psutil.NoSuchProcess):
        if command.poll() is None:
            send(signal.SIGKILL, *command.children(), command)


def worker_signalled(soak):
    send(signal.SIGTERM, soak.victim.supervisor)


def worker_signalled_twice(soak):
    supervisor = soak.victim.supervisor
    send(signal.SIGTERM, supervisor)
    time.sleep(0.1)
    send(signal.SIGTERM, supervisor)


def worker_frozen_past_its_lease(soak):
    _freeze(soak, soak.victim.supervisor)


def machine_frozen_past_its_lease(soak):
    """The warden and the handler freeze too, as when a container is paused."""
    supervisor, child = soak.victim
    began = time.monotonic()
    with suppress(psutil.NoSuchProcess):
        _freeze(soak, supervisor, *supervisor.children(recursive=True))
    soak.freezes.append((child.pid, began, time.monotonic()))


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


def sqlite_locked(soak, seconds=1.5):
    with closing(sqlite3.connect(connection.settings_dict["NAME"], timeout=60)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        time.sleep(seconds)


def sqlite_locked_past_a_lease(soak):
    sqlite_locked(soak, soak.crew.lease + 1)


def handler_misbehaves(soak):
    """In the middle of a batch of quick jobs."""
    trick = soak.luck.choice(list(handlers.TRICKS))
    soak.workload.add(handlers.honest, [()] * 20 + [(0, trick)] + [()] * 20)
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
ON_POSTGRESQL = [postgresql_restarted, postgresql_crashed, postgresql_away_past_a_lease]
ON_SQLITE = [sqlite_locked, sqlite_locked_past_a_lease]
