from datetime import UTC, datetime, timedelta

import pytest
from django.core.management.sql import emit_post_migrate_signal

from jobs import current, job, recurring
from jobs.engine.operate import act
from jobs.engine.prune import prune
from jobs.engine.recurring import Declaration, declare
from jobs.errors import InvalidInput
from jobs.models import Attempt, History, Job, JobText, Tally, WorkItem
from jobs.stats import counts
from jobs.testing import run_jobs
from tests.engine.helpers import OPERATOR, assert_counts_are_exact, fresh

pytestmark = pytest.mark.django_db


@pytest.fixture
def divide():
    return job(name="divide", max_attempts=1)(lambda by=1: 1 / by).using(label="sums")


def in_days(days):
    return (datetime.now(UTC) + timedelta(days=days)).isoformat()


def test_each_ended_state_is_kept_for_its_retention_then_goes_whole(divide, clock):
    divide.enqueue_many([(1,), (1,), (0,)])
    run_jobs()
    act("discard", divide.enqueue().id, OPERATOR)
    act("cancel", divide.enqueue().id, OPERATOR)
    waiting = divide.enqueue()
    for days, pruned in [(6.9, 0), (7.1, 2), (29.9, 0), (30.1, 3)]:
        clock(in_days(days))
        assert prune() == pruned
    for model in (WorkItem, JobText):
        assert [row.job_id for row in model.objects.all()] == [waiting.id]
    assert (Job.objects.count(), Attempt.objects.count(), History.objects.count()) == (1, 0, 0)
    assert counts.lifetime() == (2, 1)
    assert_counts_are_exact()


def test_zero_retention_prunes_one_bounded_batch_at_a_time(divide, settings):
    settings.JOBS_KEEP_COMPLETED_DAYS = 0
    divide.enqueue_many([(1,)] * 5)
    run_jobs()
    assert [prune(2) for _ in range(4)] == [2, 2, 1, 0]
    with pytest.raises(InvalidInput, match="limit"):
        prune(10_001)


def test_a_periodic_job_loses_its_old_executions_and_keeps_the_latest(divide, clock):
    made = divide.using(schedule="@yearly").enqueue()
    for _ in range(3):
        act("promote", made.id, OPERATOR)
        run_jobs()
    assert prune() == 0
    clock(in_days(8))
    assert (prune(), [item.execution for item in made.work_items.all()]) == (2, [3])


def test_an_old_execution_takes_its_note_of_max_documents_with_it(clock):
    @job
    def collect():
        current().add_documents(1)
        current().spawn()

    made = collect.using(schedule="@yearly", max_documents=1).enqueue()
    for days in (-3, -2, -1):
        clock(in_days(days))
        act("promote", made.id, OPERATOR)
        run_jobs()
    clock(in_days(8))
    assert prune() == 2
    assert sorted(made.history.values_list("action", flat=True)) == ["max_documents", *["promote"] * 3]


def test_pruning_does_not_bring_a_cancelled_declaration_back(divide, clock):
    declared = recurring("nightly", "@daily", divide)
    declare([Declaration(declared.name, declared.schedule, declared.timezone, declared.target.fields)])
    stored = Job.objects.get()
    act("cancel", stored.id, OPERATOR)
    clock(in_days(31))
    prune()
    declare([Declaration(declared.name, declared.schedule, declared.timezone, declared.target.fields)])
    assert fresh(stored).state == "cancelled"
    act("delete", stored.id, OPERATOR)
    assert prune() == 1


@pytest.mark.sqlite
@pytest.mark.django_db(transaction=True)
def test_a_flush_that_empties_the_tallies_first_leaves_no_count(divide):
    divide.enqueue()
    Tally.objects.all().delete()
    Job.objects.all().delete()
    emit_post_migrate_signal(0, False, "default")
    assert not counts.stored()


def test_folding_keeps_every_count_in_fewer_rows(divide):
    for by in (1, 1, 0, 0, 1):
        divide.enqueue(by)
        run_jobs()
    since = datetime.now(UTC) - timedelta(hours=1)
    before = counts.by_queue(), counts.lifetime(), counts.failure_groups(), counts.throughput(since)
    counts.fold()
    assert (counts.by_queue(), counts.lifetime(), counts.failure_groups(), counts.throughput(since)) == before
    assert Tally.objects.count() == 2
    assert before[2] == [("divide", "ZeroDivisionError: division by zero", 2, False)]
