"""For a project's own tests."""

from collections.abc import Collection
from typing import Any
from unittest.mock import call

from msgspec.structs import replace

from jobs.core.states import NOT_READY, READY, SCHEDULED
from jobs.core.work import Report, Room
from jobs.declaring.arguments import TYPED
from jobs.declaring.handler import Handler
from jobs.declaring.registry import registry
from jobs.engine import delays, schedules
from jobs.engine.claim import Claimer
from jobs.engine.settle import settle
from jobs.models import Job
from jobs.worker.announce import announce
from jobs.worker.inline import run_inline


def run_jobs(
    queues: Collection[str] | None = None,
    *,
    delayed: bool = False,
    raise_errors: bool = False,
    limit: int = 10_000,
) -> int:
    """Run waiting jobs here, in the test's own transaction, until none is left. Returns how many ran.

    With `delayed`, work that is waiting for its time or for a retry runs too. A handler's exception fails
    its attempt, as it would in a worker; with `raise_errors` it is then raised. Timeouts and rates are
    not enforced.
    """
    registry.load()
    schedules.fire_ticks(registry.recurring)
    ran = 0
    while ran < limit:
        limits = {
            name: replace(each, rate=None, key_rate=None) for name, each in registry.handler_limits().items()
        }
        if batch := Claimer("inline", queues, limits).claim(lambda handler: Room(1, 1), 1):
            [work] = batch.work
            outcome, error = run_inline(batch, work)
            announce(settle([Report(batch, work, outcome)], limits).ended)
            ran += 1
            if error and raise_errors:
                raise error
        elif not delays.release_due(delayed, limits):
            break
    return ran


def enqueued(handler: Handler[..., Any], /, **filters: Any) -> list[Any]:
    """The arguments of the handler's waiting jobs, oldest first, each as a `unittest.mock.call`."""
    waiting = Job.objects.filter(Job.state_q((READY, SCHEDULED, NOT_READY)), handler=handler.name)
    calls = []
    for job in waiting.filter(**filters).order_by("created", "id"):
        args, kwargs = job.args or [], job.kwargs or {}
        handler.parameters.convert(args, kwargs, (job.metadata or {}).get(TYPED, ()))
        calls.append(call(*args, **kwargs))
    return calls
