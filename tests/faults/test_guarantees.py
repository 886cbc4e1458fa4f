"""Guarantees 1 to 4 and 6. The fifth is in test_stopping.py, and the seventh in test_outages.py."""

from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from jobs.engine.operate import act
from jobs.models import Attempt, Job, Lease, WorkItem
from tests.faults import handlers
from tests.faults.fleet import (
    OPERATOR,
    STARTED,
    WAYS,
    fresh,
    hurry_rescues_until,
    outcomes,
    supervisor_of,
    wait_for_death,
    wait_for_state,
    wait_until_let_go,
)
from tests.support.waiting import wait_until

WRONG_CLOCK = """
import datetime, sys
import jobs.worker.supervisor

class Tomorrow(datetime.datetime):
    @classmethod
    def now(cls, tz=None):
        return datetime.datetime.now(tz) + datetime.timedelta(days=1)

for name, module in list(sys.modules.items()):
    is_ours = name.startswith(("jobs.", "django.utils.timezone"))
    if is_ours and vars(module).get("datetime") is datetime.datetime:
        module.datetime = Tomorrow
"""


def test_1_an_accepted_job_runs_once_whichever_workers_compete_for_it(fleet, ledger):
    for worker in [fleet.launch(way=way) for way in WAYS]:
        worker.wait_for_log(STARTED)
    with transaction.atomic():
        handlers.quick.enqueue("rolled-back")
        transaction.set_rollback(True)
    jobs = handlers.quick.enqueue_many((str(number),) for number in range(3000))

    wait_for_state("succeeded", *jobs)

    assert sorted(ledger.keys("start"), key=int) == [str(number) for number in range(3000)]


def test_2_a_frozen_worker_loses_its_handler_and_cannot_change_the_job_when_it_wakes(fleet, ledger):
    job = handlers.gated.enqueue("a")
    sleeper = fleet.start(lease=3)
    first = ledger.wait_for("start")
    supervisor = supervisor_of(first)
    with transaction.atomic():  # Frozen with SQLite's write lock, it would stop every other worker.
        supervisor.suspend()
        wait_until(lambda: supervisor.status() == "stopped")

    fleet.launch()
    second = ledger.wait_for("start", count=2)
    wait_for_death(first)
    ledger.open_gate("a")
    wait_for_state("succeeded", job)
    finished = Job.objects.values().get(), WorkItem.objects.values().get()
    supervisor.resume()

    assert sleeper.stop() == 0
    assert (Job.objects.values().get(), WorkItem.objects.values().get()) == finished
    assert [entry.pid for entry in ledger.entries("end")] == [second.pid] == [fresh(job).result]
    assert outcomes(job) == ["lost"]


def test_2_a_live_worker_keeps_its_lease_while_the_handler_holds_the_gil(fleet, ledger):
    job = handlers.hold_the_gil.enqueue("a", 4)
    fleet.start(size=2, lease=3)

    wait_for_state("succeeded", job)

    assert ledger.keys("start") == ["a"]


@pytest.mark.postgres
def test_2_leases_use_the_clock_of_the_database(fleet, ledger):
    first = handlers.gated.enqueue("a")
    fleet.start()
    ledger.wait_for("start")
    fleet.site.write_module("wrong_clock", WRONG_CLOCK)
    second = handlers.gated.enqueue("b")
    fleet.start()
    ledger.wait_for("start", "b")

    assert not Lease.objects.filter(expires__gt=timezone.now() + timedelta(minutes=1)).exists()
    ledger.open_gate("a", "b")
    wait_for_state("succeeded", first, second)
    assert ledger.keys("start") == ["a", "b"]


def test_3_a_killed_worker_leaves_no_process_and_its_work_returns_by_itself(fleet, ledger):
    job = handlers.stubborn.enqueue("a")
    victim = fleet.start(lease=3)
    ledger.wait_for("start")

    supervisor_of(ledger.wait_for("start")).kill()
    victim.kill()
    fleet.wait_until_gone()
    fleet.start()

    ledger.wait_for("start", count=2)
    assert outcomes(job) == ["lost"]
    assert fresh(job).attempts == 1


def test_3_a_job_that_kills_its_worker_spends_its_own_attempts_and_nobody_elses(fleet, ledger):
    jobs = handlers.mostly_quick.enqueue_many(
        (str(number), "kill the worker" if number == 150 else None) for number in range(200)
    )
    culprit = jobs.pop(150)
    fleet.start(size=2)

    hurry_rescues_until(lambda: fresh(culprit).state == "failed")

    wait_for_state("succeeded", *jobs)
    assert fresh(culprit).error.startswith("WorkerLost")
    assert ledger.keys("start").count("150") in (2, 3), "three if it was first lost in a large batch"
    assert list(WorkItem.objects.filter(failure_count__gt=0).values_list("job_id")) == [(culprit.id,)]


def test_4_cancel_fail_and_retry_stop_a_handler_that_resists_and_its_subprocess(fleet, ledger):
    fleet.start()
    for action, state in (("cancel", "cancelled"), ("fail", "failed"), ("move_to_wait", "running")):
        job = handlers.stubborn.enqueue(action)
        running = ledger.wait_for("start", action), ledger.wait_for("subprocess", action)

        act(action, job.id, OPERATOR)

        wait_for_death(*running)
        wait_for_state(state, job)

    ledger.wait_for("start", "move_to_wait", count=2)
    # The stopped jobs had attempts left, and were older than this one.
    assert ledger.keys("start") == ["cancel", "fail", "move_to_wait", "move_to_wait"]
    assert fresh(job).attempts == 1


def test_4_a_timeout_stops_a_handler_that_resists_and_spends_an_attempt(fleet, ledger):
    job = handlers.stubborn_with_timeout.enqueue("a")
    fleet.start()

    wait_for_state("failed", job)

    wait_for_death(*ledger.entries())
    assert outcomes(job) == ["failed", "failed"]
    assert fresh(job).error == "JobTimeout: the handler ran past its timeout of 1 s"
    assert all(each.finished - each.started >= timedelta(seconds=1) for each in Attempt.objects.all())


def test_6_a_slow_job_does_not_hold_back_the_quick_ones_that_were_claimed_with_it(fleet, ledger):
    jobs = handlers.mostly_quick.enqueue_many(
        (str(number), "wait" if number == 300 else None) for number in range(400)
    )
    slow = jobs.pop(300)
    fleet.start()
    ledger.wait_for("start", "300")

    fleet.start()
    wait_for_state("succeeded", *jobs)

    assert fresh(slow).state == "running"
    ledger.open_gate("300")
    wait_until_let_go()
    assert len(ledger.keys("start")) == 400
