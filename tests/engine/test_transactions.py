"""Each order of each race, forced with two connections; and hosts on other isolation levels."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from django.db import connection, connections, transaction

from jobs import job
from jobs.core.work import Outcome, Report
from jobs.db import sql
from jobs.engine import closing, leases
from jobs.engine.enqueue import enqueue
from jobs.engine.operate import act_on_ids
from jobs.engine.prune import prune
from jobs.engine.settle import settle
from jobs.errors import InvalidInput
from jobs.models import Job
from tests.engine.helpers import (
    OPERATOR,
    claim,
    claim_all,
    finish,
    finish_job,
    fresh,
    item_states,
    job_ids,
    states,
)
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.postgres, pytest.mark.django_db(transaction=True)]


@pytest.fixture
def task():
    return job(name="task")(lambda n=0: n)


@pytest.fixture
def elsewhere():
    """Runs a function on another connection, and gives its future."""

    def run(function):
        try:
            return function()
        finally:
            connections.close_all()

    with ThreadPoolExecutor(4) as pool:
        yield lambda function: pool.submit(run, function)


@pytest.fixture
def uncommitted(elsewhere):
    """Runs a function in another transaction, which commits when the block ends."""

    @contextmanager
    def holding(function):
        results, may_commit = [], threading.Event()

        def run():
            with transaction.atomic():
                results.append(function())
                may_commit.wait(30)

        future = elsewhere(run)
        try:
            wait_until(lambda: results or future.done())
            yield results[0] if results else future.result()
        finally:
            may_commit.set()
        future.result()

    return holding


def wait_until_blocked():
    waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
    wait_until(lambda: sql.run(waiting))


def test_dependencies_that_end_together_release_their_dependant_once(task, uncommitted):
    one, other = task.enqueue_many([(), ()])
    then = task.using(after=[one, other]).enqueue()
    batch = claim_all()
    with uncommitted(lambda: finish_job(batch, one)):
        deferred = finish_job(batch, other).deferred
    assert (len(deferred), then.state) == (1, "notReady")
    settle(deferred)
    assert item_states(then) == {"ready": 1}


def test_a_dependency_that_ends_during_the_enqueue_is_stored_after_it(task, uncommitted):
    first, bystander = task.enqueue_many([(), ()])
    batch = claim_all()
    with uncommitted(lambda: task.using(after=[first]).enqueue()) as then:
        settled = settle([Report(batch, work, Outcome("succeeded", 0, 0)) for work in batch.work])
        assert (settled.ended, leases.renew([batch])) == ({bystander.id: True}, set())
    settle(settled.deferred)
    assert then.state == "ready"


def test_an_enqueue_during_its_dependencys_end_sees_that_end(task, uncommitted, elsewhere):
    first = task.enqueue()
    batch = claim()
    with uncommitted(lambda: finish(batch)):
        then = elsewhere(lambda: task.using(after=[first]).enqueue())
        wait_until_blocked()
    assert then.result().state == "ready"


def test_prune_passes_over_a_job_that_is_gaining_a_dependant(task, uncommitted, settings):
    settings.JOBS_KEEP_COMPLETED_DAYS = 0
    first = task.enqueue()
    finish(claim())
    with uncommitted(lambda: task.using(after=[first]).enqueue()):
        assert prune() == 0
    assert prune() == 0


def test_a_dependency_that_is_being_pruned_is_refused(task, uncommitted, elsewhere, settings):
    settings.JOBS_KEEP_COMPLETED_DAYS = 0
    first = task.enqueue()
    finish(claim())
    with uncommitted(prune):
        then = elsewhere(lambda: task.using(after=[first]).enqueue())
        wait_until_blocked()
    assert isinstance(then.exception(), InvalidInput)


def test_prune_keeps_a_dependency_while_its_dependant_is_being_released(task, uncommitted, settings):
    settings.JOBS_KEEP_COMPLETED_DAYS = 0
    early, late = task.enqueue_many([(), ()])
    then = task.using(after=[early, late]).enqueue()
    batch = claim_all()
    finish_job(batch, early)
    with uncommitted(lambda: finish_job(batch, late)):
        assert prune() == 0
    assert (prune(), then.state) == (0, "ready")


def test_a_claim_passes_over_a_job_that_is_being_debounced(task, uncommitted):
    debounced = task.using(unique_key="k", debounce=0)
    debounced.enqueue(1)
    with uncommitted(lambda: debounced.enqueue(2)):
        assert claim() is None
    assert claim().work[0].args == "[2]"


def test_a_debounce_during_a_claim_makes_a_follower(task, uncommitted, elsewhere):
    debounced = task.using(unique_key="k", debounce=0)
    debounced.enqueue(1)
    with uncommitted(claim) as batch:
        follower = elsewhere(lambda: debounced.enqueue(2))
        wait_until_blocked()
    assert states(follower.result()) == ["notReady"]
    finish(batch)
    assert claim().work[0].args == "[2]"


def test_a_job_that_joins_a_line_as_its_holder_ends_is_not_forgotten(task, uncommitted):
    keyed = task.using(concurrency_key="k")
    keyed.enqueue()
    batch = claim()
    with uncommitted(keyed.enqueue) as second:
        assert finish(batch)
        assert claim() is None
    assert job_ids(claim()) == [second.id]


def test_two_lists_of_the_same_unique_keys_in_opposite_orders_do_not_deadlock(task, elsewhere):
    for turn in range(3):
        specs = [task.using(unique_key=f"{turn} {n}", label="x" * (n % 2)).spec((), {}) for n in range(300)]
        lists = [elsewhere(lambda given=given: enqueue(given)) for given in (specs, specs[::-1])]
        assert [each.id for each in lists[0].result()] == [each.id for each in reversed(lists[1].result())]
    assert Job.objects.count() == 900


def test_an_action_that_waits_for_a_lock_holds_up_no_renewal(task, uncommitted, elsewhere):
    keyed = task.using(unique_key="k")
    failed = keyed.enqueue()
    finish(claim(), "failed", error="E")
    running = task.enqueue()
    batch = claim()
    with uncommitted(keyed.enqueue):
        report = elsewhere(lambda: act_on_ids("retry", [failed.id, running.id], OPERATOR))
        wait_until_blocked()
        leases.show_progress([Report(batch, batch.work[0], Outcome("running", 0, 0, logs="still here"))])
        assert leases.renew([batch]) == leases.revoked([batch]) == set()
    assert report.result().done == 0


def test_a_large_cancel_stops_the_running_items_before_it_reaches_the_rest(task, monkeypatch):
    monkeypatch.setattr(closing, "ITEMS_PER_TRANSACTION", 5)
    made = task.enqueue()
    finish(claim(), children=[(None, None)] * 30)
    running = claim()
    monkeypatch.setattr(closing, "close_leftovers", lambda ids: None)  # As if the caller had died.
    made.cancel()
    assert (leases.revoked([running]), item_states(made)["cancelled"] < 10) == ({running.work[0].id}, True)
    assert claim_all() is None
    assert item_states(made) == {"completed": 1, "cancelled": 30}


@pytest.fixture(params=["repeatable read", "serializable"])
def strict(request):
    sql.run(f"SET default_transaction_isolation = '{request.param}'")
    sql.run("SET TIME ZONE 'Asia/Kathmandu'")
    yield
    connection.close()


def test_the_engine_reads_committed_rows_whatever_the_hosts_level(strict):
    with sql.atomic():
        assert not sql.sees_old_snapshot()
    with transaction.atomic():
        assert sql.sees_old_snapshot()


def test_a_duplicate_that_the_callers_snapshot_cannot_see_is_still_found(task, strict, elsewhere):
    keyed = task.using(unique_key="k")
    with transaction.atomic():
        assert not Job.objects.exists()
        first = elsewhere(keyed.enqueue).result()
        again = keyed.enqueue()
        assert (again.id, again.is_duplicate, again.state) == (first.id, True, "ready")


def test_a_job_that_has_ended_since_the_callers_snapshot_is_no_duplicate(task, strict, elsewhere):
    keyed = task.using(unique_key="k")
    first = keyed.enqueue()
    with transaction.atomic():
        assert Job.objects.exists()
        elsewhere(lambda: finish(claim())).result()
        second = keyed.enqueue()
    assert (fresh(first).state, second.state) == ("succeeded", "ready")
