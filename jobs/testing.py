"""For a project's own tests."""

from collections.abc import Collection

from jobs.core.work import Report, Room
from jobs.declaring.registry import registry
from jobs.engine import delays, schedules
from jobs.engine.claim import Claimer
from jobs.engine.settle import settle
from jobs.worker.announce import announce
from jobs.worker.attempt import run_attempt
from jobs.worker.logs import capturing


def run_jobs(queues: Collection[str] | None = None, *, delayed: bool = False, limit: int = 10_000) -> int:
    """Run waiting jobs here, in the test's own transaction, until none is left. Returns how many ran.

    With `delayed`, work that is waiting for its time or for a retry runs too. A handler's exception
    fails its job, as it would in a worker. Timeouts are not enforced.
    """
    registry.load()
    ran = 0
    logs: list[str] = []
    with capturing(logs.append):
        schedules.fire_ticks(registry.recurring)
        while ran < limit:
            limits = registry.handler_limits()
            if batch := Claimer("inline", queues, limits).claim(lambda handler: Room(1, 1), 1):
                [work] = batch.work
                logs.clear()
                outcome = run_attempt(
                    work, registry.handlers[work.handler], batch.origin, lambda attempt: None
                )
                outcome.logs = "".join(logs) or None
                announce(settle([Report(batch, work, outcome)], limits).ended)
                ran += 1
            elif not delays.release_due(delayed, limits):
                break
    return ran
