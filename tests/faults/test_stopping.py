"""Guarantee 5: what signals do to a worker."""

import contextlib
import os
import signal
import time

import psutil
import pytest

from jobs.engine.operate import act
from jobs.models import Lease, Worker, WorkItem
from jobs.worker.stopping import ECHO_SECONDS
from tests.faults import handlers
from tests.faults.fleet import OPERATOR, fresh, outcomes, supervisor_pids, wait_for_state
from tests.faults.passes import on_postgres, on_sqlite
from tests.support.waiting import wait_until

STOPPING = "is stopping"
FREEZE_AFTER_THE_FIRST_CLAIM = """
import os, signal
from jobs.engine.claim import Claimer

def claim_and_freeze(*args, **kwargs):
    if batch := claim(*args, **kwargs):
        Claimer.claim = claim
        os.kill(os.getpid(), signal.SIGSTOP)
    return batch

claim, Claimer.claim = Claimer.claim, claim_and_freeze
"""


def kill(worker, site):
    worker.terminate()


def press_ctrl_c(worker, site):
    os.killpg(worker.pid, signal.SIGINT)


def stop_the_service(worker, site):
    """By default systemd signals every process of a unit."""
    for process in site.survivors():
        with contextlib.suppress(psutil.NoSuchProcess):
            process.terminate()


@pytest.mark.parametrize(
    ("send", "way"),
    [
        pytest.param(kill, "work", marks=on_postgres),
        pytest.param(press_ctrl_c, "work", marks=on_sqlite),
        pytest.param(press_ctrl_c, "rqworker-pool", marks=on_postgres),
        pytest.param(stop_the_service, "rqworker", marks=on_sqlite),
        pytest.param(stop_the_service, "rqworker-pool", marks=on_sqlite),
    ],
)
def test_5_at_a_signal_workers_claim_no_more_finish_their_jobs_and_exit_with_0(fleet, ledger, send):
    active = handlers.gated.enqueue("active")
    worker = fleet.start(size=1 if fleet.way == "rqworker" else 2, lease=4)
    ledger.wait_for("start")

    send(worker, fleet.site)
    worker.wait_for_log(STOPPING, len(supervisor_pids(worker)))
    later = handlers.quick.enqueue("later")
    expires = Lease.objects.get().expires
    wait_until(lambda: Lease.objects.get().expires != expires)
    ledger.open_gate("active")

    assert worker.wait(30) == 0
    assert (fresh(active).state, fresh(later).state) == ("succeeded", "ready")
    assert not Worker.objects.exists()
    assert "Traceback" not in worker.log
    fleet.wait_until_gone()


def test_5_a_second_signal_hands_the_work_back_and_spends_no_attempt(fleet, ledger):
    job = handlers.stubborn.enqueue("a")
    worker = fleet.start()
    ledger.wait_for("start")

    worker.terminate()
    worker.wait_for_log(STOPPING)
    heard = time.monotonic()
    wait_until(lambda: time.monotonic() > heard + ECHO_SECONDS)

    assert worker.stop(signal.SIGINT) == 0
    assert (fresh(job).state, fresh(job).attempts, outcomes(job)) == ("ready", 0, ["stopped"])
    assert WorkItem.objects.get().lease is None
    fleet.wait_until_gone()


def frozen_with_a_claim(fleet):
    fleet.site.write_module("freeze", FREEZE_AFTER_THE_FIRST_CLAIM)
    worker = fleet.start()
    supervisor = psutil.Process(*supervisor_pids(worker))
    wait_until(lambda: supervisor.status() == "stopped")
    return worker, supervisor


@on_sqlite
def test_a_signal_between_claim_and_start_orphans_no_job(fleet, ledger):
    job = handlers.quick.enqueue("a")
    worker, supervisor = frozen_with_a_claim(fleet)

    worker.terminate()
    supervisor.resume()

    assert worker.wait(30) == 0
    assert (fresh(job).state, ledger.keys("end")) in (("succeeded", ["a"]), ("ready", []))
    assert WorkItem.objects.get().lease is None


def test_a_job_that_is_cancelled_between_claim_and_start_never_starts(fleet, ledger):
    job = handlers.quick.enqueue("cancelled")
    _, supervisor = frozen_with_a_claim(fleet)

    act("cancel", job.id, OPERATOR)
    supervisor.resume()

    wait_for_state("succeeded", handlers.quick.enqueue("next"))
    assert ledger.keys("start") == ["next"]
    assert fresh(job).state == "cancelled"
