"""One job for each way of running, which does the trick that it is given."""

import asyncio
import contextlib
import ctypes
import decimal
import logging
import logging.config
import multiprocessing
import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from asgiref.sync import sync_to_async
from django.conf import settings
from django.contrib.auth.models import Group
from django.db import connection, transaction
from django.urls import get_script_prefix, set_script_prefix
from django.utils import timezone, translation

from jobs import RetryLater, Stopped, current, job
from jobs.errors import JobsError
from tests.faults.ledger import note, wait_at_gate

logger = logging.getLogger(__name__)
TRICKS = {}
POOL = ThreadPoolExecutor(1)
HOARD = []


def trick(function):
    TRICKS[function.__name__] = function
    return function


def perform(name, *args):
    return TRICKS[name](*args)


async def aperform(name, *args):
    """It prefers a trick's async form."""
    result = TRICKS.get(f"a{name}", TRICKS.get(name))(*args)
    return await result if asyncio.iscoroutine(result) else result


OPTIONS = {"max_attempts": 1, "backoff": 0}
serial = job(name="serial", **OPTIONS)(perform)
threads = job(name="threads", slots=40, **OPTIONS)(perform)
coroutines = job(name="coroutines", slots=300, **OPTIONS)(aperform)
isolated = job(name="isolated", isolated=True, slots=3, **OPTIONS)(perform)
rated = job(name="rated", slots=50, rate="20/s", **OPTIONS)(aperform)
KINDS = (serial, threads, coroutines, isolated)


@trick
def pid():
    return os.getpid()


@trick
def quick(key):
    note("start", key)


@trick
def wait(key, gate=None):
    note("start", key)
    try:
        wait_at_gate(gate or key)
    except BaseException as error:
        note(type(error).__name__, key)
        raise
    note("end", key)
    return os.getpid()


async def at_gate(gate):
    while not Path(f"gate-{gate}").exists():
        await asyncio.sleep(0.1)


@trick
async def await_(key, gate=None):
    note("start", key)
    try:
        await at_gate(gate or key)
    except BaseException as error:
        await asyncio.sleep(0.01)
        note(type(error).__name__, key)
        raise
    note("end", key)
    return os.getpid()


TRICKS["await"] = await_


def report(key):
    logger.info("logged by %s", key)
    print("printed by", key)
    current().progress(int(key[1:]), 1000, f"at {key}")
    current().add_documents(int(key[1:]))


@trick
def report_and_wait(key, gate):
    report(key)
    return wait(key, gate)


@trick
async def areport_and_wait(key, gate):
    report(key)
    return await await_(key, gate)


@trick
def wait_with_a_subprocess(key):
    note("subprocess", key, subprocess.Popen(["sleep", "300"]).pid)
    (forked := multiprocessing.get_context("fork").Process(target=time.sleep, args=[300])).start()
    note("subprocess", key, forked.pid)
    wait(key)


@trick
async def await_with_a_subprocess(key):
    note("subprocess", key, subprocess.Popen(["sleep", "300"]).pid)
    await await_(key)


@trick
async def wait_in_a_thread(key):
    await sync_to_async(wait)(key)


@trick
def resist(key):
    note("start", key)
    while not Path(f"gate-{key}").exists():
        with contextlib.suppress(BaseException):
            wait_at_gate(key)
    return os.getpid()


@trick
async def aresist(key):
    note("start", key)
    while not Path(f"gate-{key}").exists():
        with contextlib.suppress(BaseException):
            await at_gate(key)
    return os.getpid()


@trick
def crash(key):
    note("start", key)
    os.kill(os.getpid(), signal.SIGKILL)


@trick
def kill_the_worker(key):
    note("start", key)
    time.sleep(0.3)  # For its neighbours to start too.
    psutil.Process().parent().parent().kill()


@trick
def hold_the_gil(key):
    note("start", key)
    ctypes.PyDLL(None).sleep(300)


@trick
async def nap(seconds):
    await asyncio.sleep(seconds)


@trick
def block(key, seconds):
    note("start", key)
    time.sleep(seconds)


@trick
async def await_the_blocker(key):
    note("start", key)
    while "start blocker" not in Path("ledger").read_text():
        await asyncio.sleep(0.02)
    await asyncio.sleep(0.05)


def query(statement="SELECT count(*) FROM auth_group"):
    with connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchone()[0]


@trick
def slow_query(key):
    note("start", key)
    try:
        with transaction.atomic():
            query("SELECT pg_sleep(300)")
    except Stopped:
        note("queried-after", query("SELECT 7"))
        raise


@trick
async def aslow_query(key):
    await sync_to_async(slow_query)(key)


@trick
def write_and_wait(key, gate):
    with transaction.atomic():
        Group.objects.create(name=key)
        transaction.set_rollback(key.endswith("0"))
    wait(key, gate)
    return Group.objects.filter(name=key).exists()


@trick
async def awrite_and_wait(key, gate):
    await Group.objects.acreate(name=key)
    await await_(key, gate)
    return await Group.objects.filter(name=key).aexists()


@trick
def wait_in_a_transaction(key):
    with transaction.atomic():
        Group.objects.create(name=key)
        wait(key)


@trick
def take_a_lock():
    return query("SELECT pg_try_advisory_lock(7)")


@trick
def steps_then_crash(key):
    first = current().step("first", lambda: note("step", key) or random.random())
    if not Path(f"crashed-{key}").exists():
        Path(f"crashed-{key}").write_text(repr(first))
        os._exit(1)
    return first


@trick
def many_steps(count):
    return sum(current().step(f"step {number}", abs, number) for number in range(count))


@trick
async def amany_steps(count):
    return sum([await current().astep(f"step {number}", abs, number) for number in range(count)])


@trick
def postpone_then_spawn(key):
    serial.spawn("quick", f"child-{key}")
    if not Path(f"postponed-{key}").exists():
        Path(f"postponed-{key}").touch()
        raise RetryLater(0)


@trick
def observe():
    import sentry_sdk

    logger.info("observed")
    os.umask(umask := os.umask(0))
    return {
        "language": translation.get_language(),
        "zone": timezone.get_current_timezone_name(),
        "prefix": get_script_prefix(),
        "precision": decimal.getcontext().prec,
        "user": sentry_sdk.get_isolation_scope()._user,
        "folder": os.getcwd(),
        "umask": umask,
        "environment": [os.environ.get("LEFT_BEHIND"), os.environ.get("TEST_SITE")],
        "local zone": time.tzname,
        "alarm": signal.getitimer(signal.ITIMER_REAL)[0],
        "handler": str(signal.getsignal(signal.SIGUSR1)),
        "path": sys.path[0],
        "timeout": socket.getdefaulttimeout(),
        "warnings": len(warnings.filters),
        "seeded": random.random() == random.Random(1).random(),
        "setting": settings.DEFAULT_FROM_EMAIL,
        "levels": [logging.getLogger().level, logger.level, len(logger.handlers)],
    }


@trick
def make_a_mess():
    import sentry_sdk

    translation.activate("de")
    timezone.activate("Asia/Tokyo")
    set_script_prefix("/elsewhere/")
    decimal.getcontext().prec = 3
    sentry_sdk.set_user({"id": "7"})
    os.chdir("/")
    os.umask(0o777)
    os.environ.update(LEFT_BEHIND="1", TZ="Asia/Tokyo")
    time.tzset()
    signal.alarm(100)
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    sys.path.insert(0, "/nowhere")
    socket.setdefaulttimeout(0.001)
    warnings.simplefilter("error", BytesWarning, lineno=7)
    random.seed(1)
    settings.DEFAULT_FROM_EMAIL = "left@example.com"
    logger.setLevel(logging.CRITICAL)
    logger.addHandler(logging.NullHandler())
    sys.stdout = None
    return os.getpid()


@trick
def wander():
    translation.activate("de")
    os.environ["LEFT_BEHIND"] = "1"


@trick
def configure_logging():
    logging.config.dictConfig({"version": 1, "root": {"level": "ERROR", "handlers": []}})


@trick
def import_late():
    import late_module  # noqa: F401

    return [os.getpid(), os.environ.get("SET_BY_IMPORT")]


@trick
def leave_a_thread(key):
    def linger():
        wait_at_gate(key)
        logger.info("from the leftover thread")
        print("from the leftover thread")
        with contextlib.suppress(JobsError):
            current().add_documents(100)
            current().spawn("pid")
        note("lingered", key)

    threading.Thread(target=linger, daemon=True).start()


@trick
def use_threads(documents):
    def count():
        logger.info("counted %d", documents)
        current().add_documents(documents)

    own = threading.Thread(target=count)
    own.start()
    own.join()
    POOL.submit(count).result()


@trick
def leak_files(count):
    HOARD.extend(os.open(os.devnull, os.O_RDONLY) for _ in range(count))


@trick
def leak_memory(megabytes):
    HOARD.append(b"x" * megabytes * 2**20)
    return os.getpid()


@trick
def query_in_a_lasting_thread():
    return [os.getpid(), POOL.submit(query).result()]


@trick
def query_in_a_pool():
    query()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        answers = pool.map(query, [f"SELECT {number}" for number in range(40)], 1)
        pool.apply(logger.info, ["from the pool"])
    return [sum(answers), query("SELECT 7")]


@trick
async def use_a_lasting_client():
    if not HOARD:
        near, far = socket.socketpair()
        HOARD.extend([await asyncio.open_connection(sock=near), far])
    (reader, _), far = HOARD
    asyncio.get_running_loop().call_later(0.01, far.send, b"!")
    return (await reader.read(1)).decode()


@trick
def chatter(lines):
    for number in range(lines):
        logger.info("line %d %s", number, "-" * 100)


@trick
def echo(value):
    return value


@trick
def debug_me():
    secret_number = 41 + 1  # noqa: F841
    breakpoint()
    raise ValueError("as planned")
