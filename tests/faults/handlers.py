"""Jobs for real workers, most of them badly behaved."""

import contextlib
import ctypes
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import time

import psutil
from django.contrib.auth.models import Group
from django.db import DatabaseError, connection, transaction

from jobs import current, job
from tests.faults.ledger import note, wait_at_gate

logger = logging.getLogger(__name__)


def plain(key):
    note("start", key)
    note("end", key)
    return key


def held(key):
    """Runs until the test opens its gate. Like `plain`, it also serves as an ordinary RQ job."""
    note("start", key)
    wait_at_gate(key)
    note("end", key)
    return os.getpid()


quick = job(name="quick", max_attempts=1)(plain)
gated = job(name="gated", max_attempts=1)(held)
patient = job(name="patient", max_attempts=5, backoff=0)(held)
one_at_a_time = job(name="one_at_a_time", concurrency=1, max_attempts=1)(held)


@job(concurrency=2)
def two_at_a_time(key):
    note("start", key)
    wait_at_gate("all")
    time.sleep(0.01)
    note("end", key)


@job(max_attempts=1)
def mostly_quick(key, trick=None):
    """One handler for a job and its neighbours, so that they are claimed together."""
    note("start", key)
    if trick:
        TRICKS[trick](key)
    note("end", key)


@job(max_attempts=2, backoff=0, timeout=1)
def stubborn_with_timeout(key):
    stubborn(key)


@job(max_attempts=5, backoff=0)
def stubborn(key):
    """Ignores signals, swallows every exception and has a subprocess."""
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGALRM):
        signal.signal(number, signal.SIG_IGN)
    note("subprocess", key, subprocess.Popen(["sleep", "300"]).pid)
    note("start", key)
    while True:
        with contextlib.suppress(BaseException):
            time.sleep(300)


@job(max_attempts=1)
def hold_the_gil(key, seconds):
    note("start", key)
    ctypes.PyDLL(None).sleep(seconds)


@job(max_attempts=1)
def log_without_end(key):
    while True:
        for _ in range(100):
            logger.info("chatter " * 100)
        note("logged", key)
        time.sleep(0.05)


@job(max_attempts=1)
def use_the_database(name):
    Group.objects.create(name=name)


@job(max_attempts=1)
def fan_out(key, children=0, gate=None):
    note("start", key)
    for number in range(children):
        current().spawn(f"{key}.{number}", gate=gate)
    current().add_documents(1)
    if gate and not children:
        wait_at_gate(gate)


@job
def collect():
    note("window", f"{current().query_from.timestamp()}/{current().query_to.timestamp()}")


@job
def quick_tick():
    note("tick", "-")


@job(max_attempts=3, backoff=0)
def always_fail():
    raise ValueError("as it always does")


def leave_atomic_open(key):
    transaction.atomic().__enter__()
    Group.objects.create(name=key)


def leave_raw_transaction_open(key):
    connection.cursor().execute("BEGIN")
    connection.cursor().execute("INSERT INTO auth_group (name) VALUES (%s)", [key])


def leave_transaction_broken(key):
    leave_atomic_open(key)
    with contextlib.suppress(DatabaseError):
        Group.objects.create(name=key)


def close_inside_a_transaction(key):
    leave_atomic_open(key)
    connection.close()


def use_a_process_pool(key):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.apply_async(time.sleep, [300])
        assert pool.map(abs, [-1]) == [1]


def kill_the_worker(key):
    psutil.Process().parent().parent().kill()
    time.sleep(300)


def raise_unstorable_text(key):
    raise ValueError("nul \0, half a pair \ud800, " + "long " * 1_000_000)


TRICKS = {
    "wait": wait_at_gate,
    "sigkill": lambda key: os.kill(os.getpid(), signal.SIGKILL),
    "os._exit": lambda key: os._exit(0),
    "sys.exit": lambda key: sys.exit(3),
    "kill the worker": kill_the_worker,
    "unstorable text": raise_unstorable_text,
    "atomic left open": leave_atomic_open,
    "raw transaction left open": leave_raw_transaction_open,
    "broken transaction": leave_transaction_broken,
    "closed in a transaction": close_inside_a_transaction,
    "process pool": use_a_process_pool,
    "fork": lambda key: os.fork(),
}


@job(max_attempts=3, backoff=0)
def return_something_huge():
    return "x" * 50_000_000


def enqueue_quick(key):
    time.sleep(0.5)
    quick.enqueue(key)
