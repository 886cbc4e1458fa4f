from datetime import UTC, datetime, timedelta

import pytest

from jobs import current, job
from jobs.engine import delays
from jobs.errors import Refused
from jobs.models import Job
from jobs.testing import run_jobs
from tests.engine.helpers import assert_counts_are_exact, claim, finish, fresh, states

pytestmark = pytest.mark.django_db


@pytest.fixture
def reindex():
    return job(name="reindex")(lambda version: version).using(unique_key=7, debounce=60)


def start():
    delays.release_due(early=True)
    return claim()


def test_a_waiting_job_takes_the_latest_arguments_and_moves_back(reindex):
    first = reindex.enqueue(1)
    again = reindex.using(debounce=600).enqueue(2)
    assert (again.id, first.is_duplicate, again.is_duplicate) == (first.id, False, True)
    assert fresh(first).preferred_start_time > datetime.now(UTC) + timedelta(seconds=500)
    assert (run_jobs(), run_jobs(delayed=True), fresh(first).result) == (0, 1, 2)


def test_of_many_calls_in_one_list_the_last_counts(reindex):
    made = reindex.enqueue_many([(1,), (2,), (3,)])
    assert (len({each.id for each in made}), Job.objects.get().args) == (1, [3])


@pytest.mark.parametrize("ending", ["succeeded", "failed", "cancel"])
def test_a_running_job_gets_one_follower_which_runs_however_it_ends(reindex, ending):
    running = reindex.enqueue(1)
    batch = start()
    follower, again = reindex.enqueue(2), reindex.enqueue(3)
    assert follower.id == again.id != running.id
    assert (states(follower), start()) == (["notReady"], None)
    with pytest.raises(Refused, match="follows"):
        follower.promote()
    running.cancel() if ending == "cancel" else finish(batch, ending)
    assert states(follower) == ["scheduled"]
    assert start().work[0].args == "[3]"
    assert reindex.enqueue(4).id not in (running.id, follower.id)
    assert_counts_are_exact()


def test_a_follower_waits_through_its_holders_retries(reindex):
    holder = reindex.enqueue(1)
    batch = start()
    follower = reindex.enqueue(2)
    finish(batch, "failed", error="E", retry_in=99)
    assert reindex.enqueue(3).id == follower.id
    assert (run_jobs(delayed=True), fresh(holder).result, fresh(follower).result) == (2, 1, 3)


@pytest.mark.parametrize("way", ["enqueue", "spawn"])
def test_a_job_that_asks_for_its_own_key_runs_again(way):
    @job(name="poll")
    def poll(page):
        if page < 3:
            getattr(poll.using(unique_key="feed"), way)(page + 1)
        return [page, str(current().id)]

    poll.using(unique_key="feed").enqueue(1)
    assert run_jobs() == 3
    assert [each.result for each in Job.objects.order_by("created")] == [
        [page, str(each.id)] for page, each in enumerate(Job.objects.order_by("created"), 1)
    ]


def test_new_arguments_start_with_all_their_attempts(reindex):
    reindex.enqueue(1)
    finish(start(), "failed", error="E", retry_in=99, provider_task_id="for 1")
    again = reindex.enqueue(2)
    [work] = start().work
    assert (work.args, work.attempts, work.provider_task_id, fresh(again).error) == ("[2]", 0, None, None)


def test_a_follower_does_not_start_beside_a_handler_that_is_being_stopped(reindex):
    holder = reindex.using(debounce=0).enqueue(1)
    claim()
    follower = reindex.using(debounce=0).enqueue(2)
    holder.cancel()
    assert (follower.state, claim()) == ("scheduled", None)
