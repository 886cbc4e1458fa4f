"""With our classes, RQ does what it did without them."""

from pathlib import Path

import pytest
import rq

from jobs.models import Job
from tests.rq import program
from tests.rq.conftest import OURS


@pytest.mark.once
def test_one_program_observes_the_same_with_and_without_our_classes(project, workers, redis_server, tmp_path):
    project.RQ = {}
    stock = program.run(lambda *queues: workers.drain(*queues, worker_class=rq.Worker, with_scheduler=True))
    assert not Job.objects.exists()
    redis_server.flush()
    Path(tmp_path / "ledger").unlink()

    project.RQ = OURS
    ours = program.run(lambda *queues: workers.drain(*queues, worker_class=None, with_scheduler=True))

    for moment in stock:
        assert ours[moment] == stock[moment], moment
    states = dict(Job.objects.live().values_list("rq_job_id", "state"))
    assert len(states) == 26
    assert {rq_id: state for rq_id, state in states.items() if state != "succeeded"} == {
        "retried-later": "scheduled",
        "dies": "failed",
        "slow": "failed",
        "missing": "failed",
        "far": "scheduled",
        "cancelled": "cancelled",
        "deleted": "discarded",
        "emptied": "discarded",
    }
