"""Work that must not grow with the tables, judged by how many rows PostgreSQL reads for it."""

from datetime import UTC, datetime, timedelta
from uuid import uuid4

import psycopg
import pytest

from jobs import job
from jobs.db import sql
from jobs.declaring.registry import registry
from jobs.engine.claim import Claimer
from jobs.engine.claiming import survey
from jobs.engine.enqueue import enqueue
from jobs.engine.prune import prune
from jobs.models import Job, WorkItem
from tests.engine.helpers import claim, claim_all, finish, job_ids, room

pytestmark = [pytest.mark.postgres, pytest.mark.django_db(transaction=True)]


@pytest.fixture
def task():
    return job(name="task")(lambda: None)


def rows_read(action):
    def total():
        sql.run("SELECT pg_stat_force_next_flush()")
        statement = """
            SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables WHERE relname = ANY(%s))
                + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE relname = ANY(%s))
        """
        return sql.run(statement, [["jobs_job", "jobs_workitem"]] * 2)[0][0]

    before = total()
    action()
    return total() - before


def test_a_claim_among_many_lanes_is_flat_when_the_statistics_say_that_there_is_nothing(task):
    task.enqueue_many([()] * 300)
    for _ in range(8):  # So that plans are prepared for small tables.
        finish(claim())
    Job.objects.all().delete()
    sql.run("ANALYZE jobs_job, jobs_workitem")
    enqueue([task.using(queue=f"q{n % 300}").spec((), {}) for n in range(3_000)])
    assert rows_read(lambda: finish(claim_all())) < 300 * 5


def test_a_keys_backlog_costs_other_keys_nothing(task):
    task.using(concurrency_key="busy").enqueue_many([()] * 3_000)
    claim()
    quiet = task.using(concurrency_key="quiet").enqueue()

    def run():
        batch = claim()
        assert job_ids(batch) == [quiet.id]
        finish(batch)

    assert rows_read(run) < 50


def test_under_an_old_snapshot_a_claim_goes_on_from_where_the_last_one_stopped(
    task, database_url, monkeypatch
):
    claimer = Claimer("test", None, registry.handler_limits())
    with psycopg.connect(database_url) as dump:
        dump.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        dump.execute("SELECT 1 FROM jobs_job")
        task.enqueue_many([()] * 2_000)
        while batch := claimer.claim(room(0)):
            finish(batch)
        # As when scans from the head have become slow.
        monkeypatch.setattr(survey.Ration, "allows", False)
        made = task.enqueue()
        assert rows_read(lambda: finish(claimer.claim(room()))) < 50
        assert made.state == "succeeded"


def test_work_in_a_new_lane_is_found_while_scans_from_the_head_are_rationed(task):
    claimer = Claimer("test", None, registry.handler_limits())
    for _ in range(3):
        with claimer._survey._from_head.spending(round_trip=-60):
            pass
    made = task.using(queue="new", priority=5).enqueue()
    assert job_ids(claimer.claim(room())) == [made.id]


def test_pruning_does_not_reread_the_executions_that_it_keeps(task):
    periodic = task.using(schedule="@daily").enqueue()
    now = datetime.now(UTC)
    WorkItem.stored.bulk_create(
        WorkItem(
            id=uuid4(),
            job_id=periodic.id,
            execution=number,
            stored_state="completed" if number % 10 == 0 else "failed",
            **dict.fromkeys(("due", "created", "updated"), now - timedelta(days=20 if number <= 500 else 1)),
        )
        for number in range(1, 1_001)
    )
    Job.objects.update(execution=1_000, created=now - timedelta(days=21))
    assert prune() == 50
    assert rows_read(prune) < 50
