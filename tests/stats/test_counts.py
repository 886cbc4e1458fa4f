import json
import shutil
import subprocess
import threading
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
from django.core.management import call_command
from django.db import connection, connections, transaction

from jobs.core.specs import JobSpec
from jobs.core.work import Ending, Limits
from jobs.db import folding, sql
from jobs.engine.claim import Claimer
from jobs.engine.enqueue import enqueue
from jobs.engine.operate import act
from jobs.models import Job, Tally
from jobs.models.counts import FirstLiveRow
from jobs.stats import counts, handlers
from tests.engine.helpers import OPERATOR, finish, room

pytestmark = pytest.mark.django_db(transaction=True)


def add_jobs(number, **fields):
    return enqueue(
        [
            JobSpec(
                {"handler": "h", "queue": "q", "priority": 0, "max_attempts": 1} | fields,
                [(None, None)] * number,
            )
        ]
    )


def true_counts():
    return Counter(Job.objects.values_list("queue", "handler", "stored_state"))


def figures():
    return counts.stored(), counts.lifetime(), counts.failure_groups(), handlers.histograms()


@pytest.fixture
def history():
    jobs = add_jobs(5)
    Job.objects.filter(id=jobs[0].id).update(stored_state="failed", error="OSError", error_kind="OSError")
    for _ in range(2):
        counts.fold()
        counts.record_endings([Ending("q", "h", False, 0.5, 2)], datetime.now(UTC))
    add_jobs(2, ready=False)


@pytest.fixture
def other_connection():
    with closing(connections.create_connection("default")) as other, other.cursor() as cursor:
        yield cursor


def test_recount_repairs_every_kind_of_drift(history):
    before = figures()
    assert counts.recount() == []
    Tally.objects.filter(state="notReady").delete()
    Tally.objects.filter(state="failed").update(error_kind="another")
    Tally.objects.create(queue="gone", handler="h", state="ready", count=7)
    assert counts.recount() == [
        ("gone", "h", "ready", -7),
        ("q", "h", "failed", -1),
        ("q", "h", "failed", 1),
        ("q", "h", "notReady", 2),
    ]
    assert figures() == before


def test_recounts_and_folds_beside_writers_leave_true_counts(monkeypatch):
    monkeypatch.setattr(folding, "DELETED_ROWS_TO_SKIP", 1)
    add_jobs(3)
    Tally.objects.all().delete()

    def repeat(action):
        with closing(connections["default"]):
            for _ in range(25):
                action()

    actions = [
        lambda: add_jobs(2),
        lambda: add_jobs(1, ready=False),
        counts.recount,
        counts.recount,
        counts.fold,
    ]
    threads = [threading.Thread(target=repeat, args=[action]) for action in actions]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert counts.stored() == true_counts() == {("q", "h", "ready"): 53, ("q", "h", "notReady"): 25}


@pytest.mark.parametrize("options", [[], ["--all"]])
def test_counts_survive_dumpdata_flush_and_loaddata(history, tmp_path, options):
    before = figures()
    call_command("dumpdata", "jobs", *options, output=tmp_path / "dump.json", verbosity=0)
    call_command("flush", interactive=False)
    assert not counts.stored()
    for _ in range(2):
        call_command("loaddata", tmp_path / "dump.json", verbosity=0)
        assert figures() == before


@pytest.mark.parametrize("backwards", [False, True])
def test_counts_survive_a_serialized_rollback(history, monkeypatch, backwards):
    tables = sorted(connection.introspection.django_table_names(only_existing=True), reverse=backwards)
    monkeypatch.setattr(connection.introspection, "django_table_names", lambda **_: tables)
    before, contents = figures(), connection.creation.serialize_db_to_string()
    call_command("flush", interactive=False, inhibit_post_migrate=True)
    assert not counts.stored()
    connection.creation.deserialize_db_from_string(contents)
    assert figures() == before


@pytest.mark.postgres
@pytest.mark.parametrize("options", [[], ["--disable-triggers"]])
def test_counts_survive_a_data_only_restore(history, database_url, tmp_path, options):
    folder = Path(shutil.which("pg_dump") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_dump"))).parent
    before, dump = figures(), tmp_path / "dump"
    subprocess.run([folder / "pg_dump", "-Fc", "-t", "jobs_*", "-f", dump, database_url], check=True)
    call_command("flush", interactive=False)
    subprocess.run([folder / "pg_restore", "--data-only", *options, "-d", database_url, dump], check=True)
    assert figures() == before
    add_jobs(1)
    counts.fold()
    assert counts.stored() == true_counts()


def append_tallies(number):
    rows = [{"count": sign} for sign in (1, -1) * (number // 2)]
    sql.insert(sql.Rows(Tally, rows, {"queue": "q", "handler": "h", "state": "ready"}))


@pytest.mark.postgres
def test_an_old_snapshot_does_not_make_the_tallies_longer_to_read(other_connection):
    add_jobs(3)
    other_connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT txid_current()")
    for _ in range(10):
        append_tallies(5_000)
        counts.fold()
    counts.fold()
    with connection.cursor() as cursor:
        cursor.execute(
            f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT * FROM {folding.live_rows('jobs_tally')}"
        )
        [(plans,)] = cursor.fetchall()
    plan = (json.loads(plans) if isinstance(plans, str) else plans)[0]["Plan"]
    assert plan["Shared Hit Blocks"] + plan["Shared Read Blocks"] < 20
    assert counts.stored() == true_counts()


@pytest.mark.postgres
def test_a_row_that_is_committed_late_is_still_counted(other_connection):
    other_connection.execute(
        "BEGIN; INSERT INTO jobs_tally (queue, handler, state, count) VALUES ('q', 'h', 'ready', 1)"
    )
    append_tallies(2_000)
    counts.fold()
    other_connection.execute("COMMIT")
    for _ in range(2):
        assert counts.stored() == {("q", "h", "ready"): 1}
        counts.fold()
    assert FirstLiveRow.objects.filter(name="jobs_tally").exists()


@pytest.mark.postgres
def test_a_fold_notices_that_the_ids_were_reset():
    append_tallies(2_000)
    counts.fold()
    counts.fold()
    sql.run("SELECT setval(pg_get_serial_sequence('jobs_tally', 'id'), 1, false)")
    with transaction.atomic():
        add_jobs(2)
    counts.fold()
    assert counts.stored() == true_counts()


@pytest.mark.parametrize("max_attempts", [1, 3], ids=["awaiting its tick", "awaiting a retry"])
def test_a_periodic_job_that_fails_is_among_the_failures_until_it_succeeds(history, max_attempts):
    [periodic] = add_jobs(1, schedule="@yearly", handler="collect", queue="own", max_attempts=max_attempts)
    failed = [("h", "OSError", 1, False)]
    for outcome, details, groups in [
        ("failed", {"error": "OSError", "retry_in": 60}, [("collect", "OSError", 1, True), *failed]),
        ("succeeded", {}, failed),
    ]:
        act("promote", periodic.id, OPERATOR)
        finish(Claimer("test", ["own"], {"collect": Limits()}).claim(room()), outcome, **details)
        assert counts.failure_groups() == groups
