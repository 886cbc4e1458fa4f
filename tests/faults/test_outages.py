"""Guarantee 7: Redis and the database fail, and work resumes by itself."""

import os
import signal
import sqlite3
import time
from contextlib import closing

import pytest
from django.core.management import call_command
from django.db import connection

from jobs.models import Job
from tests.faults import handlers
from tests.faults.fleet import Fleet, fresh, outcomes, supervisor_pids, wait_for_death, wait_for_state
from tests.faults.passes import on_postgres, on_sqlite
from tests.support.servers import Postgres
from tests.support.waiting import wait_until

DATABASE_AWAY, DATABASE_BACK = "The database is unavailable", "The database is back"
REDIS_AWAY, REDIS_BACK = "Redis is unavailable", "Redis is back"


def run_one(key):
    wait_for_state("succeeded", handlers.quick.enqueue(key))


@on_sqlite
def test_7_work_goes_on_while_redis_is_flushed_restarted_or_down(fleet, ledger, redis_server):
    throughout = handlers.gated.enqueue("throughout")
    busy = fleet.start(REDIS_URL=fleet.redis_url)
    ledger.wait_for("start")
    idle = fleet.start(way="rqworker")

    redis_server.flush()
    run_one("flushed")
    redis_server.stop(crash=True)
    idle.wait_for_log(REDIS_AWAY)
    run_one("down")
    latecomer = fleet.start(way="rqworker")
    latecomer.wait_for_log(REDIS_AWAY)
    redis_server.start()
    idle.wait_for_log(REDIS_BACK)
    run_one("restarted")
    ledger.open_gate("throughout")

    wait_for_state("succeeded", throughout)
    assert ledger.keys("start") == ["throughout", "flushed", "down", "restarted"]
    assert idle.log.count(REDIS_AWAY) == 1
    assert " ERROR " not in idle.log
    assert len(supervisor_pids(busy)) == 1


@on_postgres
def test_7_a_redis_that_hangs_holds_up_neither_enqueue_nor_work_nor_shutdown(
    fleet, ledger, redis_server, settings
):
    settings.RQ_QUEUES = {"default": {"URL": fleet.redis_url}}
    worker = fleet.start(REDIS_URL=fleet.redis_url)
    os.kill(redis_server.pid, signal.SIGSTOP)
    try:
        began = time.monotonic()
        jobs = [handlers.quick.enqueue(str(number)) for number in range(20)]
        assert time.monotonic() - began < 20, "each would have waited 2 s for Redis"
        wait_for_state("succeeded", *jobs)
        assert worker.stop() == 0
        fleet.wait_until_gone()
    finally:
        os.kill(redis_server.pid, signal.SIGCONT)


@pytest.mark.once
def test_7_enqueue_succeeds_while_redis_is_down(fleet, redis_server):
    redis_server.stop()

    result = fleet.site.run("jobs", "enqueue", "quick", '["a"]', REDIS_URL=fleet.redis_url)

    assert Job.objects.live().get(id=result.stdout.strip()).state == "ready"


@pytest.fixture
def own_postgres(empty_site, django_db_blocker):
    """A server that this test may stop, which the test's own process uses too."""
    shared = dict(connection.settings_dict)
    with Postgres() as server, django_db_blocker.unblock():
        connection.close()
        connection.settings_dict.update(HOST="127.0.0.1", PORT=server.port, NAME="postgres", USER="postgres")
        try:
            call_command("migrate", verbosity=0)
            empty_site.env |= {"DATABASE_URL": server.url, "JOBS_MODULES": "tests.faults.handlers"}
            yield server
        finally:
            empty_site.close()
            connection.close()
            connection.settings_dict.update(shared)


@pytest.mark.postgres
def test_7_workers_outlast_postgresql_and_lose_only_the_leases_that_expire(
    own_postgres, empty_site, way, redis_url, ledger
):
    fleet = Fleet(empty_site, way, redis_url)
    jobs, workers = {}, {}
    for key, lease in (("outlasts", 300), ("ends-meanwhile", 300), ("expires", 3)):
        jobs[key] = handlers.gated.enqueue(key)
        workers[key] = fleet.start(lease=lease)
        ledger.wait_for("start", key)

    own_postgres.stop(crash=True)
    ledger.open_gate("ends-meanwhile")
    wait_for_death(ledger.wait_for("start", "expires"))
    own_postgres.start()
    connection.close()
    for worker in workers.values():
        worker.wait_for_log(DATABASE_BACK)
    ledger.open_gate(*jobs)

    wait_for_state("succeeded", *jobs.values())
    assert ledger.keys("start") == ["outlasts", "ends-meanwhile", "expires", "expires"]
    assert {fresh(job).attempts for job in jobs.values()} == {1}
    assert [worker.log.count(DATABASE_AWAY) for worker in workers.values()] == [1, 1, 1]


@pytest.mark.postgres
def test_7_a_connection_that_the_server_dropped_costs_the_next_job_nothing(fleet, ledger):
    fleet.start()
    wait_for_state("succeeded", handlers.use_the_database.enqueue("before"))

    connection.cursor().execute(
        """SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
        WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'"""
    )

    wait_for_state("succeeded", handlers.use_the_database.enqueue("after"))


@pytest.mark.sqlite
def test_7_a_worker_waits_for_another_writer_to_unlock_sqlite_and_says_so_once(fleet, ledger):
    job = handlers.gated.enqueue("a")
    worker = fleet.start()
    ledger.wait_for("start")

    with closing(sqlite3.connect(connection.settings_dict["NAME"], timeout=30)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        ledger.open_gate("a")
        worker.wait_for_log(DATABASE_AWAY)
        heard = time.monotonic()
        wait_until(lambda: time.monotonic() > heard + 2.5)  # Time for two more tries.

    wait_for_state("succeeded", job)
    worker.wait_for_log(DATABASE_BACK)
    assert (ledger.keys("start"), outcomes(job)) == (["a"], [])
    assert worker.log.count(DATABASE_AWAY) == 1
