"""The soak's jobs. Each run writes its start and end to the ledger, and returns a token of its own."""

import asyncio
import contextlib
import ctypes
import functools
import inspect
import logging
import os
import secrets
import signal
import subprocess
import sys
import time

import psutil
from django.contrib.auth.models import Group
from django.db import transaction

from jobs import current, job
from jobs.core.conf import setting
from tests.faults.ledger import note

CONCURRENCY = 2
TIMEOUT = 0.5
# Faults cost an honest job an attempt now and then, but never this many.
PLENTY = 25


@contextlib.contextmanager
def noted_run():
    """A run that raises or is killed notes no end."""
    token = secrets.token_hex(4)
    key = f"{current().id}/{current().work_item_id}/{token}"
    note("start", key)
    yield token
    note("end", key)


def recorded(max_attempts=PLENTY, **options):
    def declare(function):
        @functools.wraps(function)
        def run(*args):
            with noted_run() as token:
                function(*args)
            return token

        @functools.wraps(function)
        async def run_async(*args):
            with noted_run() as token:
                await function(*args)
            return token

        wrapper = run_async if inspect.iscoroutinefunction(function) else run
        return job(name=function.__name__, max_attempts=max_attempts, backoff=0, **options)(wrapper)

    return declare


def play(trick):
    """On the first attempt only, so that the job succeeds in the end."""
    if trick and current().attempt == 1:
        TRICKS[trick]()


@recorded()
def honest(seconds=0.0, trick=None):
    play(trick)
    if seconds:
        time.sleep(seconds)


@recorded(slots=30)
async def in_the_loop(seconds, trick=None):
    play(trick)
    await asyncio.sleep(seconds)


@recorded(slots=8)
def in_a_thread(seconds, trick=None):
    play(trick)
    time.sleep(seconds)


@recorded(isolated=True, slots=2)
def isolated(seconds, trick=None):
    play(trick)
    time.sleep(seconds)


@recorded()
def instant():
    pass


@recorded(concurrency=CONCURRENCY, slots=4)
def limited():
    time.sleep(0.1)


@recorded()
def family(children):
    for _ in range(children):
        current().spawn(0)
    current().add_documents(1)
    if not children and current().attempt == 1 and current().work_item_id.int % 20 == 0:
        raise ValueError("a child's first attempt")


@recorded()
def periodic():
    time.sleep(0.05)


@recorded(max_attempts=2)
def doomed():
    raise ValueError("it always fails")


@recorded(max_attempts=1, timeout=TIMEOUT)
def overdue():
    resist()


@recorded()
def endless():
    resist()


@job(name="noop")
def noop(number):
    pass


def resist():
    subprocess.Popen(["sleep", "600"])
    while True:
        with contextlib.suppress(BaseException):
            time.sleep(600)


def kill_the_worker():
    psutil.Process().parent().parent().kill()  # The parent is the worker's watchdog.
    time.sleep(600)


def leave_a_transaction_open():
    transaction.atomic().__enter__()
    Group.objects.create(name=secrets.token_hex())


def log_a_flood():
    for _ in range(200):
        logging.getLogger(__name__).info("chatter " * 100)


TRICKS = {
    "raises": lambda: 1 / 0,
    "kills itself": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "kills its worker": kill_the_worker,
    "calls sys.exit": sys.exit,
    "holds the GIL past the lease": lambda: ctypes.PyDLL(None).sleep(int(setting("JOBS_LEASE_SECONDS")) + 1),
    "leaves a transaction open": leave_a_transaction_open,
    "floods the log": log_a_flood,
}
WITH_SLOTS = [in_the_loop, in_a_thread, isolated]
TRICKS_WITH_SLOTS = [
    "raises",
    "kills itself",
    "calls sys.exit",
    "holds the GIL past the lease",
    "floods the log",
]
