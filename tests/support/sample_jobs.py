"""Handlers for tests of the API and of transfers, declared in a registry of the test's own."""

import logging
from types import SimpleNamespace

from jobs import PermanentError, current, job
from jobs.core.work import Room
from jobs.declaring.registry import registry
from jobs.engine.claim import Claimer
from jobs.engine.operate import Actor, act
from jobs.testing import run_jobs

TESTER = Actor("tester", "python")


def declare(monkeypatch):
    """`runs` lists the arguments of each run, and `broken` the children that fail."""
    monkeypatch.setattr(registry, "handlers", {})
    monkeypatch.setattr(registry, "recurring", {})
    runs, broken = [], set()

    @job(name="echo", api=True)
    def echo(*args, **kwargs):
        runs.append([*args, *kwargs.items()])
        return {"args": args, "kwargs": kwargs}

    @job(name="explode", queue="fragile", max_attempts=1, api=True)
    def explode(secret="hunter2"):
        logging.getLogger("sample").warning("about to use %s", secret)
        raise TimeoutError("no reply after 30 s")

    @job(name="collect", queue="collection", api=True)
    def collect(page=None):
        runs.append((page, current().query_from, current().query_to))
        if page in broken:
            raise PermanentError(f"page {page} is broken")
        current().add_documents(10)
        for child in (1, 2, 3) if page is None else ():
            current().spawn(page=child)

    @job(name="internal")
    def internal():
        pass

    return SimpleNamespace(
        echo=echo, explode=explode, collect=collect, internal=internal, runs=runs, broken=broken
    )


def start_one(queue):
    """Claim one work item, as a worker would, and leave it running."""
    return Claimer("elsewhere", [queue], registry.handler_limits()).claim(lambda handler: Room(1, 1))


def job_in(state, sample, queue=None):
    """A job that reached this state as jobs do. By default it has a queue to itself."""
    queue = queue or f"q_{state.lower()}"
    handler = (sample.explode if state == "failed" else sample.echo).using(queue=queue)
    options = {
        "notReady": {"ready": False},
        "scheduled": {"delay": 3600},
        "disabled": {"schedule": "0 3 * * *"},
    }
    made = handler.using(**options.get(state, {})).enqueue()
    if state in ("succeeded", "failed", "deleted"):
        run_jobs([queue])
    elif state == "running":
        start_one(queue)
    actions = {"discarded": "discard", "cancelled": "cancel", "deleted": "delete", "disabled": "disable"}
    if state in actions:
        act(actions[state], made.id, TESTER)
    assert made.state == state
    return made
