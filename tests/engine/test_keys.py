from datetime import UTC, datetime, timedelta

import pytest

from jobs import job
from jobs.declaring.registry import registry
from jobs.engine import delays, leases
from jobs.engine.operate import act
from jobs.models import Worker, WorkItem
from jobs.stats.waiting import why
from tests.engine.helpers import OPERATOR, claim_all, expire, finish, finish_job, job_ids

pytestmark = pytest.mark.django_db


def line(count, key="k", name="deliver", **options):
    handler = job(name=name, **options)(lambda n=0: None)
    return [handler.using(concurrency_key=key).enqueue(n) for n in range(count)]


def test_jobs_of_one_key_run_one_at_a_time_in_order_beside_other_keys_and_handlers():
    first, second, third = line(3)
    [other_key], [other_handler] = line(1, "other"), line(1, name="index")
    batch = claim_all()
    assert set(job_ids(batch)) == {first.id, other_key.id, other_handler.id}
    assert claim_all() is None
    for expected in (second, third):
        finish(batch)
        batch = claim_all()
        assert job_ids(batch) == [expected.id]


def test_key_concurrency_lets_that_many_run_and_one_that_waits_to_retry_gives_up_its_place():
    jobs = line(4, key_concurrency=2)
    batch = claim_all()
    assert job_ids(batch) == [each.id for each in jobs[:2]]
    finish_job(batch, jobs[0], "failed", error="E", retry_in=99)
    assert job_ids(claim_all()) == [jobs[2].id]
    delays.release_due(early=True)
    assert claim_all() is None
    finish_job(batch, jobs[1])
    assert job_ids(claim_all()) == [jobs[0].id]


@pytest.mark.parametrize("kind", ["failed", "postponed"])
def test_one_that_waits_to_run_again_keeps_its_turn(kind):
    first, second = line(2)
    finish(claim_all(), kind, error="E" if kind == "failed" else None, retry_in=99)
    assert claim_all() is None
    delays.release_due(early=True)
    batch = claim_all()
    assert job_ids(batch) == [first.id]
    assert batch.work[0].attempts == (kind == "failed")
    finish(batch, "failed", error="for good")
    assert job_ids(claim_all()) == [second.id]


def test_a_killed_workers_job_keeps_its_turn():
    first, _ = line(2)
    expire(claim_all())
    assert claim_all() is None
    leases.rescue()
    assert job_ids(claim_all()) == [first.id]


@pytest.mark.parametrize("action", ["cancel", "fail"])
def test_a_stopped_job_holds_its_key_until_its_handler_has_stopped(action):
    first, second = line(2)
    batch = claim_all()
    act(action, first.id, OPERATOR)
    assert claim_all() is None
    finish(batch, "stopped")
    assert job_ids(claim_all()) == [second.id]


@pytest.mark.parametrize(
    "remove", [lambda job: job.discard(), lambda job: job.cancel(), lambda job: job.delete()]
)
def test_removing_the_job_whose_turn_it_is_lets_the_next_go(remove):
    first, second, third = line(3)
    finish(claim_all())
    remove(second)
    assert (first.state, job_ids(claim_all())) == ("succeeded", [third.id])


def test_a_retry_goes_to_the_front_and_a_requeue_to_the_back():
    succeeded, failed, running, last = line(4)
    finish(claim_all())
    finish(claim_all(), "failed", error="E")
    batch = claim_all()
    succeeded.requeue()
    failed.retry()
    assert (job_ids(batch), claim_all()) == ([running.id], None)
    for expected in (failed, last, succeeded):
        finish(batch)
        batch = claim_all()
        assert job_ids(batch) == [expected.id]


def test_a_job_holds_its_key_until_all_its_children_have_ended():
    first, second = line(2)
    finish(claim_all(), children=[("[1]", None), ("[2]", None)])
    one, another = claim_all(most=1), claim_all()
    assert job_ids(one) + job_ids(another) == [first.id] * 2
    finish(one)
    assert claim_all() is None
    finish(another)
    assert job_ids(claim_all()) == [second.id]


def test_a_waiting_job_names_its_key_and_who_holds_it():
    first, _, third = line(3)
    now = datetime.now(UTC)
    times = {"started": now, "seen": now, "expires": now + timedelta(hours=1)}
    Worker.objects.create(name="w", host="h", pid=1, handlers=list(registry.handlers), recurring=[], **times)
    claim_all()
    assert why(third.id) == [
        ("key", "It waits its turn for the concurrency key k: 2 jobs are ahead of it.", [first.id])
    ]
    assert why(first.id) == []


def test_a_child_that_comes_due_does_not_wait_for_its_delayed_sibling():
    first, _ = line(2)
    finish(claim_all(), children=[("[1]", None), ("[2]", None)])
    finish(claim_all(most=1), "postponed", retry_in=3600)
    soon = claim_all()
    finish(soon, "postponed", retry_in=60)
    WorkItem.stored.filter(id=soon.work[0].id).update(due=datetime.now(UTC))
    delays.release_due()
    assert [work.args for work in claim_all().work] == ["[2]"]
    assert first.state == "running"
