"""A job leaves nothing behind for the next."""

import pytest
from django.db import connection

from jobs.models import WorkItem
from tests.faults.fleet import fresh, wait_for_state
from tests.faults.passes import on_postgres, on_sqlite
from tests.worker.handlers import KINDS, coroutines, isolated, serial, threads
from tests.worker.helpers import log_of, result_of

FEW_FILES = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))"


@on_sqlite
def test_what_a_handler_changes_in_its_process_does_not_reach_the_next(fleet):
    fleet.site.write_module("uses_sentry", "import sentry_sdk")
    (fleet.site.folder / "late_module.py").write_text("import os; os.environ['SET_BY_IMPORT'] = 'yes'")
    fleet.start()

    for handler in KINDS:
        before = result_of(handler.enqueue("observe"))
        messy = result_of(handler.enqueue("make_a_mess"))
        assert result_of(handler.enqueue("observe")) == before, handler
        assert (result_of(handler.enqueue("pid")) == messy) == (handler is not isolated), (
            "it was reset in place"
        )

        result_of(handler.enqueue("configure_logging"))
        after = handler.enqueue("observe")
        assert result_of(after) == before, handler
        assert "observed" in log_of(after)

    first, second = (result_of(serial.enqueue("import_late")) for _ in range(2))
    assert first == second and second[1] == "yes", "a module sets itself up only once"


@on_postgres
def test_a_shared_process_that_cannot_be_reset_because_it_is_busy_is_replaced(fleet, ledger):
    fleet.site.write_module("uses_sentry", "import sentry_sdk")
    fleet.start()
    for handler in (threads, coroutines):
        neighbour = handler.enqueue("wait", handler.name)
        before = result_of(handler.enqueue("observe"))

        result_of(handler.enqueue("wander"))

        assert result_of(handler.enqueue("observe")) == before
        ledger.open_gate(handler.name)
        assert result_of(neighbour) == ledger.wait_for("start", handler.name).pid


@on_postgres
def test_a_thread_reports_to_the_job_that_uses_it_and_to_no_later_one(fleet, ledger):
    fleet.start()
    for handler in (serial, threads):
        key = handler.name
        result_of(handler.enqueue("leave_a_thread", key))
        later = handler.enqueue("wait", f"later-{key}")
        ledger.wait_for("start", f"later-{key}")
        ledger.open_gate(key)
        ledger.wait_for("lingered", key)
        ledger.open_gate(f"later-{key}")

        result_of(later)
        assert (log_of(later), fresh(later).document_count) == ("", 0)
        assert WorkItem.objects.filter(job_id=later.id).count() == 1

        for documents in (1, 2):
            result_of(job := handler.enqueue("use_threads", documents))
            assert (fresh(job).document_count, log_of(job).count(f"counted {documents}")) == (
                2 * documents,
                2,
            )


@on_sqlite
def test_a_process_that_leaks_files_or_memory_is_replaced_before_it_fails_a_job(fleet):
    fleet.site.write_module("few_files", FEW_FILES)
    fleet.site.write_module(
        "little_memory", "from django.conf import settings; settings.JOBS_MAX_MEMORY_GROWTH_MB = 50"
    )
    leaking = serial.enqueue_many([("leak_files", 20)] * 60)
    worker = fleet.start()

    wait_for_state("succeeded", *leaking)
    for _ in range(15):
        result_of(threads.enqueue("leak_files", 20))
    pids = [result_of(serial.enqueue("leak_memory", 30)) for _ in range(3)]

    assert pids[0] == pids[1] != pids[2]
    assert "files open" in worker.log and "JOBS_MAX_MEMORY_GROWTH_MB" in worker.log


def test_a_pool_of_processes_gets_connections_of_its_own_and_coroutines_keep_their_loop(fleet):
    fleet.start()

    pooled = serial.enqueue("query_in_a_pool")

    assert result_of(pooled) == [sum(range(40)), 7]
    assert "from the pool" in log_of(pooled)
    assert [result_of(coroutines.enqueue("use_a_lasting_client")) for _ in range(2)] == ["!", "!"]


@pytest.mark.postgres
def test_a_lasting_thread_outlives_its_connection_and_a_session_lock_ends_with_its_job(fleet):
    fleet.start()
    before = result_of(serial.enqueue("query_in_a_lasting_thread"))

    connection.cursor().execute(
        """SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
        WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'"""
    )

    assert result_of(serial.enqueue("query_in_a_lasting_thread")) == before
    assert result_of(serial.enqueue("take_a_lock")) is True
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL lock_timeout = '20s'; SELECT pg_advisory_xact_lock(7)")
