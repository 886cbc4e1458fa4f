"""Our worker class still does what RQ's own does."""

import signal
import time
from datetime import timedelta

import psutil
import pytest
import rq
from redis import Redis
from rq.command import send_shutdown_command

from jobs.models import Job
from jobs.worker.stopping import ECHO_SECONDS
from tests.faults import handlers
from tests.faults.fleet import fresh, wait_for_state
from tests.faults.passes import on_postgres, on_sqlite
from tests.support.waiting import wait_until


@pytest.fixture
def way():
    return "rqworker"


@pytest.fixture
def queue(redis_url):
    with Redis.from_url(redis_url) as client:
        yield rq.Queue("default", connection=client)


def registered(queue):
    return rq.Worker.all(connection=queue.connection)


@pytest.mark.parametrize(
    "way", [pytest.param("rqworker", marks=on_sqlite), pytest.param("rqworker-pool", marks=on_postgres)]
)
def test_burst_runs_both_kinds_of_job_and_exits(fleet, ledger, queue):
    ours = handlers.quick.enqueue("ours")
    later = handlers.quick.using(delay=3600).enqueue("later")
    theirs = queue.enqueue(handlers.plain, "theirs")
    queue.enqueue(handlers.enqueue_quick, "from-theirs")

    assert fleet.launch("--burst").wait(60) == 0

    assert sorted(ledger.keys("end")) == ["from-theirs", "ours", "theirs"]
    assert (fresh(ours).state, fresh(later).state, theirs.return_value()) == (
        "succeeded",
        "scheduled",
        "theirs",
    )
    assert registered(queue) == []
    fleet.wait_until_gone()


@on_sqlite
def test_burst_needs_no_redis(fleet, ledger, redis_server):
    job = handlers.quick.enqueue("a")
    redis_server.stop()

    assert fleet.launch("--burst").wait(60) == 0

    assert fresh(job).state == "succeeded"


@on_postgres
def test_max_jobs_counts_both_kinds_of_job(fleet, ledger, queue):
    queue.enqueue(handlers.plain, "theirs")
    worker = fleet.start("--max-jobs", 30)
    worker.wait_for_log("Job OK")
    wait_until(lambda: [each.get_state() for each in registered(queue)] == ["idle"])
    wait_for_state("succeeded", handlers.quick.enqueue("first"))

    handlers.quick.enqueue_many((str(number),) for number in range(100))

    assert worker.wait(60) == 0
    assert len(ledger.keys("start")) == 30
    assert Job.objects.live().filter(state="ready").count() == 72


@on_sqlite
def test_max_idle_time_ends_a_worker_only_when_it_has_had_neither_kind_of_job(fleet, ledger, queue):
    job = handlers.gated.enqueue("ours")
    worker = fleet.start("--max-idle-time", 2)
    began = ledger.wait_for("start").at
    wait_until(lambda: time.monotonic() > began + 2.5)

    queue.enqueue(handlers.plain, "theirs")
    ledger.wait_for("end", "theirs")
    ledger.open_gate("ours")

    assert worker.wait(60) == 0
    assert fresh(job).state == "succeeded"


@on_postgres
def test_a_signal_lets_an_ordinary_job_finish_and_takes_no_other(fleet, ledger, queue):
    handlers.gated.enqueue("ours")
    active, waiting = queue.enqueue(handlers.held, "active"), queue.enqueue(handlers.plain, "waiting")
    worker = fleet.start()
    ledger.wait_for("start", count=2)

    worker.terminate()
    worker.wait_for_log("warm shut down requested")
    ledger.open_gate("active")
    wait_until(lambda: not registered(queue))
    ledger.open_gate("ours")

    assert worker.wait(30) == 0
    assert (active.get_status(), waiting.get_status()) == ("finished", "queued")


@pytest.mark.parametrize(
    "last", [pytest.param(signal.SIGTERM, marks=on_sqlite), pytest.param(signal.SIGKILL, marks=on_postgres)]
)
def test_a_worker_that_is_forced_to_end_leaves_no_horse_and_no_scheduler(fleet, ledger, queue, last):
    queue.enqueue(handlers.held, "a")
    worker = fleet.start("--with-scheduler")
    ledger.wait_for("start")

    worker.terminate()
    worker.wait_for_log("warm shut down requested")
    heard = time.monotonic()
    wait_until(lambda: time.monotonic() > heard + ECHO_SECONDS)

    assert worker.stop(last) == (0 if last == signal.SIGTERM else -last)
    fleet.wait_until_gone()


@on_postgres
def test_a_shutdown_during_a_job_does_not_start_the_scheduler_again(fleet, ledger, queue):
    worker = fleet.start("--with-scheduler", "--name", "named")
    worker.wait_for_log("Scheduler for default started")
    queue.enqueue(handlers.held, "last")
    ledger.wait_for("start", "last")

    send_shutdown_command(queue.connection, "named")
    worker.wait_for_log("has stopped")  # RQ's scheduler.
    ledger.open_gate("last")

    assert worker.wait(30) == 0
    assert worker.log.count("Acquired scheduler lock") == 1


@on_postgres
def test_after_redis_restarts_the_worker_registers_schedules_and_obeys_again(
    fleet, ledger, queue, redis_server
):
    worker = fleet.start("--with-scheduler", "--name", "named")
    worker.wait_for_log("Scheduler for default started")

    redis_server.stop(crash=True)
    worker.wait_for_log("raised an exception")  # RQ's scheduler.
    redis_server.start()
    queue.enqueue_in(timedelta(seconds=0.1), handlers.plain, "scheduled")

    ledger.wait_for("end", "scheduled")
    assert [(each.name, each.pid) for each in registered(queue)] == [("named", worker.pid)]
    wait_until(lambda: queue.connection.pubsub_numsub("rq:pubsub:named")[0][1])
    send_shutdown_command(queue.connection, "named")
    assert worker.wait(30) == 0
    fleet.wait_until_gone()


@on_sqlite
def test_rqs_loop_is_replaced_when_it_dies_even_during_a_long_job_of_ours(fleet, ledger, queue):
    ours = handlers.gated.enqueue("ours")
    queue.enqueue(handlers.held, "first")
    fleet.start()
    ledger.wait_for("start", "ours")

    psutil.Process(ledger.wait_for("start", "first").pid).parent().kill()
    queue.enqueue(handlers.plain, "second")

    ledger.wait_for("end", "second")
    ledger.open_gate("first", "ours")
    wait_for_state("succeeded", ours)
