"""Functions as a django-rq project has them. Nothing here knows of Jobs Explorer."""

import logging
import os
import signal
import time
from collections import namedtuple
from dataclasses import dataclass, field
from pathlib import Path

from rq import Retry, get_current_job

logger = logging.getLogger("shop")


def note(key):
    """Add a line to the file that RQ_LEDGER names, which outlasts any flush."""
    with open(os.environ["RQ_LEDGER"], "a") as ledger:
        ledger.write(f"{key}\n")
    return key


def notes():
    path = Path(os.environ["RQ_LEDGER"])
    return path.read_text().split() if path.exists() else []


def nothing(*args, **kwargs):
    pass


def add(a, b):
    return a + b


def chatty(name):
    logger.info("Hello, %s", name)
    print("printed")
    job = get_current_job()
    job.meta["greeted"] = name
    job.save_meta()
    return {"name": name}


def log_in(user, password):
    raise PermissionError(f"{user} may not log in with {password}")


def flaky(key, failures):
    note(key)
    if notes().count(key) <= failures:
        raise ValueError(f"failure {notes().count(key)}")
    return key


def ask_again(key, times):
    note(key)
    return Retry(max=2) if notes().count(key) <= times else key


def nap(key, seconds):
    note(key)
    time.sleep(seconds)
    return note(f"{key}-done")


def wait_for(key, gate):
    """Runs until `gate` is in the ledger."""
    logger.info("Waiting")
    note(key)
    while gate not in notes():
        time.sleep(0.02)
    return note(f"{key}-done")


def die(key):
    logger.warning("Last words")
    note(key)
    os.kill(os.getpid(), signal.SIGKILL)


def enqueue_another(key):
    import django_rq

    return django_rq.enqueue(note, key).id


async def later(value):
    return value


def on_success(job, connection, result):
    note(f"success:{job.id}")


def on_failure(job, connection, kind, error, traceback):
    note(f"failure:{job.id}:{kind.__name__}")


class Mailer:
    def send(self, address, token):
        return address

    @classmethod
    def handle(cls, job):
        return "handled"


class Tripwire:
    """Notes each process in which its pickle is opened."""

    def __reduce__(self):
        return _tripped, ()


def _tripped():
    note(f"opened-in-{os.getpid()}")
    return "tripped"


Pair = namedtuple("Pair", ["user", "password"])


@dataclass(slots=True)
class Account:
    password: str = field(repr=False)


class Client:
    def __init__(self, password):
        self.password = password

    def send(self):
        reject(self)


def reject(holder):
    raise ValueError(f"rejected {holder.password} today")
