"""Stopping one job among many, and the guarantees with slots."""

import signal
import time

import pytest
from django.db import transaction

from jobs.models import Job, WorkItem
from jobs.worker.stopping import ECHO_SECONDS
from tests.faults.fleet import (
    expire_leases,
    fresh,
    hurry_rescues_until,
    outcomes,
    supervisor_of,
    wait_for_death,
    wait_for_state,
    wait_until_let_go,
)
from tests.faults.passes import on_postgres, on_sqlite
from tests.support.waiting import wait_until
from tests.worker.handlers import KINDS, coroutines, threads
from tests.worker.helpers import result_of

SHARED = (threads, coroutines)


def crowd(handlers, count, gate="all"):
    return [
        job
        for handler in handlers
        for job in handler.enqueue_many(("wait", f"{handler.name}-{n}", gate) for n in range(count))
    ]


def raised_in(handler):
    return "CancelledError" if handler.is_async else "Stopped"


@on_sqlite
def test_4_cancel_and_timeout_raise_inside_the_handler_and_leave_its_neighbours_running(fleet, ledger):
    neighbours = crowd(SHARED, 3)
    cancelled = [handler.enqueue("wait_with_a_subprocess", handler.name) for handler in KINDS]
    cancelled.append(coroutines.enqueue("wait_in_a_thread", "in-thread"))
    fleet.start()
    ledger.wait_for("start", count=11)

    for job in cancelled:
        job.cancel()

    for handler in KINDS:
        ledger.wait_for(raised_in(handler), handler.name)
    ledger.wait_for("Stopped", "in-thread")
    wait_for_death(*ledger.entries("subprocess"))

    late = [handler.using(timeout=0.3).enqueue("wait", f"late-{handler.name}") for handler in KINDS]
    late += [handler.using(timeout=0.3).enqueue("block", "blocker", 300) for handler in SHARED]
    wait_for_state("failed", *late)
    assert {fresh(job).error for job in late} == {"JobTimeout: the handler ran past its timeout of 0.3 s"}
    assert all(ledger.entries(raised_in(handler), f"late-{handler.name}") for handler in KINDS)

    ledger.open_gate("all")
    wait_for_state("succeeded", *neighbours)
    assert [outcomes(job) for job in neighbours] == [[]] * 6


@on_postgres
def test_4_a_handler_that_will_not_stop_is_killed_and_runs_alone_next(fleet, ledger):
    neighbours = crowd(SHARED, 3)
    stubborn = [handler.enqueue("resist", handler.name) for handler in SHARED]
    fleet.start()
    ledger.wait_for("start", count=8)
    first_runs = ledger.entries("start")

    for job in stubborn:
        job.move_to_wait()

    wait_for_death(*first_runs)
    ledger.wait_for("start", count=16)
    ledger.open_gate("all", "threads", "coroutines")
    wait_for_state("succeeded", *neighbours, *stubborn)
    shared = {fresh(job).result for job in neighbours}
    assert len(shared) == 2 and len(shared | {fresh(job).result for job in stubborn}) == 4
    assert not WorkItem.objects.filter(failure_count__gt=0).exists()


@on_sqlite
def test_4_a_timeout_holds_when_a_handler_keeps_the_gil_in_a_shared_process(fleet, ledger):
    neighbours = crowd([threads], 2)
    fleet.start()
    ledger.wait_for("start", count=2)

    culprit = threads.using(timeout=0.2).enqueue("hold_the_gil", "culprit")

    wait_for_state("failed", culprit)
    ledger.open_gate("all")
    wait_for_state("succeeded", *neighbours)
    assert fresh(culprit).error.startswith("JobTimeout")


@on_postgres
def test_3_a_job_that_crashes_a_shared_process_spends_its_own_attempts_and_nobody_elses(fleet, ledger):
    neighbours = crowd([threads], 3) + crowd([coroutines], 100)
    fleet.start()
    ledger.wait_for("start", count=103)

    culprits = [handler.using(max_attempts=2).enqueue("crash", handler.name) for handler in SHARED]
    for handler in SHARED:
        ledger.wait_for("start", handler.name)
    ledger.open_gate("all")

    wait_for_state("succeeded", *neighbours)
    wait_for_state("failed", *culprits)
    assert all(fresh(job).error.startswith("HandlerDied") for job in culprits)
    assert all(outcomes(job)[-2:] == ["failed", "failed"] for job in culprits), "a retry runs alone too"
    assert len({entry.pid for entry in ledger.entries("end")}) < 50, "they did not each need a process"


@on_postgres
def test_3_a_job_that_kills_a_busy_worker_again_and_again_is_the_only_one_charged(fleet, ledger):
    neighbours = coroutines.enqueue_many(("nap", 1) for _ in range(4))
    culprit = threads.enqueue("kill_the_worker", "culprit")
    fleet.start(size=2, way="work")

    hurry_rescues_until(
        lambda: all(fresh(job).state in ("succeeded", "failed") for job in (culprit, *neighbours))
    )

    assert fresh(culprit).error.startswith("WorkerLost")
    assert [fresh(job).state for job in neighbours] == ["succeeded"] * 4


@on_postgres
def test_2_and_3_a_frozen_worker_loses_every_slot_and_the_jobs_return_uncharged(fleet, ledger):
    jobs = crowd(SHARED, 20)
    fleet.start(lease=3)
    ledger.wait_for("start", count=40)
    first_runs = ledger.entries("start")
    supervisor = supervisor_of(first_runs[0])
    with transaction.atomic():
        supervisor.suspend()

    wait_for_death(*first_runs)
    ledger.open_gate("all")
    fleet.start()
    wait_for_state("succeeded", *jobs)
    supervisor.resume()

    assert len(ledger.keys("end")) == 40
    assert not {entry.pid for entry in first_runs} & set(Job.objects.values_list("result", flat=True))


@on_sqlite
def test_5_a_signal_lets_every_slot_finish_and_a_second_hands_the_rest_back(fleet, ledger):
    finishing, stuck = crowd(SHARED, 5, "first"), crowd(KINDS, 1, "never")
    worker = fleet.start()
    ledger.wait_for("start", count=14)

    worker.terminate()
    worker.wait_for_log("is stopping")
    heard = time.monotonic()
    later = coroutines.enqueue("pid")
    ledger.open_gate("first")
    wait_for_state("succeeded", *finishing)
    wait_until(lambda: time.monotonic() > heard + ECHO_SECONDS)

    assert worker.stop(signal.SIGINT) == 0
    assert {(fresh(job).state, fresh(job).attempts) for job in (*stuck, later)} == {("ready", 0)}
    wait_until_let_go()
    fleet.wait_until_gone()


@pytest.mark.postgres
def test_a_lost_lease_stops_its_handlers_and_a_dead_watchdog_is_replaced(fleet, ledger):
    [job] = crowd([coroutines], 1)
    worker = fleet.start(size=1, way="work")
    first = ledger.wait_for("start")

    expire_leases()
    ledger.wait_for("start", count=2)
    ledger.wait_for("CancelledError")
    [watchdog] = supervisor_of(first).children()
    watchdog.kill()

    wait_for_death(first)
    wait_for_state("failed", job)
    assert result_of(threads.enqueue("echo", 1)) == 1
    assert worker.stop() == 0
    fleet.wait_until_gone()
