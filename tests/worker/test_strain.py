"""The worker when its database, its disk or its Redis is in a bad way."""

import time

import psycopg
import pytest
import rq
from django.db import connection, transaction
from redis import Redis

from jobs.models import Attempt, WorkItem
from jobs.worker import polling
from tests.faults.fleet import (
    Fleet,
    expire_leases,
    fresh,
    outcomes,
    supervisor_of,
    wait_for_death,
    wait_for_state,
)
from tests.faults.passes import on_postgres, on_sqlite
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until
from tests.worker.handlers import KINDS, coroutines, serial, threads
from tests.worker.helpers import log_of, result_of

REFUSE_ONE_RESULT = {
    "postgresql": "ALTER TABLE jobs_job ADD CONSTRAINT picky CHECK (result <> '\"poison\"')",
    "sqlite": """CREATE TRIGGER picky BEFORE UPDATE ON jobs_job WHEN new.result = '"poison"'
        BEGIN SELECT raise(ABORT, 'picky'); END""",
}
ACCEPT_EVERY_RESULT = {
    "postgresql": "ALTER TABLE jobs_job DROP CONSTRAINT picky",
    "sqlite": "DROP TRIGGER picky",
}
NO_TEMPORARY_FILES = """
import errno, tempfile

def full(*args, **kwargs):
    raise OSError(errno.ENOSPC, "No space left on device")

tempfile.gettempdir = tempfile._mkstemp_inner = full
"""
# It takes minutes of work to make them so.
DEAR_POLLS = """
import time
from jobs.stats import pending
from tests.faults.ledger import note

def due(*args, real=pending.due):
    note("poll", "-")
    time.sleep(0.015)
    return real(*args)

pending.due = due
"""
NO_POLLING = "from jobs.worker import polling; polling.POLL_SECONDS = polling.LONGEST_SECONDS = 300"


def run(statement):
    with connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchall() if cursor.description else None


@pytest.mark.postgres
def test_with_no_connection_to_spare_a_worker_goes_on_with_the_one_that_it_has(fleet, ledger):
    role = f"one_{connection.settings_dict['NAME']}"
    run(f"CREATE ROLE {role} LOGIN IN ROLE pg_read_all_data, pg_write_all_data CONNECTION LIMIT 1")
    try:
        jobs = serial.enqueue_many(("quick", str(number)) for number in range(2000))
        jobs += coroutines.enqueue_many(("quick", f"c{number}") for number in range(500))
        url = fleet.site.env["DATABASE_URL"].replace("//postgres@", f"//{role}@")
        worker = fleet.start(way="work", DATABASE_URL=url)

        wait_for_state("succeeded", *jobs)

        assert len(ledger.keys("start")) == 2500
        assert worker.stop() == 0
        assert "unavailable" not in worker.log
    finally:
        fleet.site.close()
        run(f"DROP ROLE {role}")


def test_an_outcome_that_the_database_refuses_fails_its_job_with_the_cause_and_stops_no_other(fleet):
    run(REFUSE_ONE_RESULT[connection.vendor])
    try:
        jobs = serial.enqueue_many(("echo", "poison" if number == 70 else number) for number in range(100))
        poisoned = jobs.pop(70)
        worker = fleet.launch("--burst")
        assert worker.wait(60) == 0
    finally:
        run(ACCEPT_EVERY_RESULT[connection.vendor])

    wait_for_state("succeeded", *jobs)
    assert (
        fresh(poisoned).error.startswith("OutcomeNotStored: IntegrityError")
        and "picky" in fresh(poisoned).error
    )
    assert "picky" in worker.log and "unavailable" not in worker.log


@on_sqlite
def test_a_full_temporary_folder_costs_a_worker_nothing(fleet):
    fleet.site.write_module("full_disk", NO_TEMPORARY_FILES)
    jobs = [handler.enqueue("chatter", 3) for handler in KINDS]

    assert fleet.launch("--burst", way="rqworker").wait(60) == 0

    assert all(fresh(job).state == "succeeded" and "line 2" in log_of(job) for job in jobs)


@pytest.mark.sqlite
def test_a_handler_that_locks_sqlite_for_longer_than_the_lease_costs_no_job_its_attempt(fleet, ledger):
    bystanders = [serial.enqueue("wait", "ends-meanwhile"), coroutines.enqueue("wait", "outlasts")]
    fleet.start(size=2, lease=3)
    ledger.wait_for("start", count=2)
    writer = threads.enqueue("wait_in_a_transaction", "writer")
    locked = ledger.wait_for("start", "writer").at

    ledger.open_gate("ends-meanwhile")
    wait_until(lambda: time.monotonic() > locked + 4.5)
    ledger.open_gate("writer")
    wait_for_state("succeeded", writer)
    ledger.open_gate("outlasts")

    wait_for_state("succeeded", *bystanders)
    assert len(ledger.keys("start")) == 3


@pytest.mark.postgres
def test_under_an_old_snapshot_a_worker_drains_its_queue_and_then_polls_less(fleet, ledger):
    fleet.site.write_module("dear_polls", DEAR_POLLS)
    with psycopg.connect(fleet.site.env["DATABASE_URL"]) as dump:
        dump.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        dump.execute("SELECT count(*) FROM jobs_job")
        jobs = serial.enqueue_many([("pid",)] * 2000)
        fleet.start(way="work")
        wait_for_state("succeeded", *jobs)

        third, fourth = (ledger.wait_for("poll", count=count) for count in (3, 4))

    assert fourth.at - third.at > 1


@pytest.mark.once
def test_a_poll_that_an_old_snapshot_makes_dear_is_made_less_often(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(polling, "monotonic", lambda: clock[0])
    poll = polling.Poll()

    def interval_after(cost):
        with poll.timed():
            clock[0] += cost
        return poll.due - clock[0]

    assert [interval_after(cost) for cost in (0.001, 0.001, 0.5, 0.001)] == pytest.approx([0.25] * 4)
    dear = [interval_after(0.09) for _ in range(3)][-1]
    assert 2 * 0.09 / dear < 0.02, "a worker has two polls"
    assert interval_after(0.001) == pytest.approx(0.25)


@on_postgres
def test_the_large_batch_of_a_dead_worker_comes_back_in_batches(fleet, ledger):
    jobs = coroutines.enqueue_many(("wait", str(number), "all") for number in range(300))
    fleet.start(way="work")
    last = ledger.wait_for("start", count=300)
    supervisor_of(last).kill()
    wait_for_death(last)
    ledger.open_gate("all")

    expire_leases()
    assert fleet.launch("--burst").wait(60) == 0

    wait_for_state("succeeded", *jobs)
    assert len({entry.pid for entry in ledger.entries("end")}) == 1
    assert WorkItem.objects.values("claimed").distinct().count() < 50
    assert set(Attempt.objects.values_list("outcome", flat=True)) <= {"lost", "succeeded"}


@pytest.mark.postgres
def test_a_connection_that_goes_silent_is_given_up_in_time_to_keep_the_lease(fleet, ledger):
    job = coroutines.enqueue("wait", "a")
    with Proxy(fleet.site.env["DATABASE_URL"]) as proxy:
        worker = fleet.start(way="work", lease=12, DATABASE_URL=proxy.url)
        ledger.wait_for("start")

        with proxy.silence():
            worker.wait_for_log("The database is unavailable (it does not answer)")
        ledger.open_gate("a")

        result_of(job)
        assert (outcomes(job), worker.stop()) == ([], 0)


@pytest.mark.postgres
def test_without_redis_an_idle_worker_is_woken_through_postgresql(fleet, settings):
    settings.RQ_QUEUES = {}
    fleet.site.write_module("no_polling", NO_POLLING)
    fleet.start(way="work")
    listening = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%'"
    wait_until(lambda: run(listening))

    for queue in ("default", "Bulk Mail"):
        with transaction.atomic():
            job = serial.using(queue=queue).enqueue("pid")
        result_of(job)


@on_sqlite
def test_rqworker_takes_its_queues_in_the_order_listed(site, redis_url, ledger):
    site.env["JOBS_MODULES"] = "tests.worker.handlers"
    serial.using(priority=50).enqueue_many([("quick", "default")] * 3)
    serial.using(queue="high").enqueue_many([("quick", "high")] * 3)

    site.run("rqworker", "high", "default", "--burst", "--skip-checks", REDIS_URL=redis_url)

    assert ledger.keys("start") == ["high"] * 3 + ["default"] * 3


@on_postgres
def test_rqworker_is_refused_the_name_of_a_live_worker(fleet, redis_url):
    first = fleet.start("--name", "taken", way="rqworker")
    with Redis.from_url(redis_url) as client:
        wait_until(lambda: rq.Worker.all(connection=client))

        second = fleet.launch("--name", "taken", way="rqworker")

        assert second.wait(60) == 1
        assert "There exists an active worker named 'taken' already." in second.log
        assert "started, serving" not in second.log
        assert [each.pid for each in rq.Worker.all(connection=client)] == [first.pid]


@on_sqlite
def test_a_burst_with_the_wrong_redis_password_runs_our_jobs_says_so_and_fails(site, redis_url):
    site.env["JOBS_MODULES"] = "tests.worker.handlers"
    job = serial.enqueue("pid")
    wrong = redis_url.replace("redis://", "redis://nobody:wrong@")

    worker = Fleet(site, "rqworker", wrong).launch("--burst")

    assert worker.wait(60) == 1
    assert "Redis refused the password" in worker.log
    assert fresh(job).state == "succeeded"
