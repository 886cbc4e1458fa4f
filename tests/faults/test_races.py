"""Each race in both orders. The first side keeps its transaction open until the second has run into it."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection, transaction

from jobs.core.work import Limits, Outcome, Report
from jobs.engine import delays, leases, schedules
from jobs.engine.claim import Claimer
from jobs.engine.operate import act
from jobs.engine.prune import prune
from jobs.engine.settle import settle
from jobs.errors import JobsError, NotFound, Refused
from jobs.models import Attempt, Job, Lease, WorkItem
from jobs.stats import counts
from tests.engine.helpers import room
from tests.faults import handlers
from tests.faults.fleet import OPERATOR, expire_leases, fresh, outcomes
from tests.support.waiting import wait_until

pytestmark = pytest.mark.django_db(transaction=True)
DEFERRED = threading.Event()


def race(first, second):
    """What each side returned or raised."""

    def rival():
        try:
            return second()
        except JobsError as error:
            return error
        finally:
            connection.close()

    DEFERRED.clear()
    with ThreadPoolExecutor(1) as pool:
        with transaction.atomic():
            result = first()
            other = pool.submit(rival)
            wait_until(lambda: other.done() or DEFERRED.is_set() or is_blocking_someone())
        return result, other.result()


def is_blocking_someone():
    if connection.vendor == "sqlite":  # It has one lock, which the open transaction holds.
        return True
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
        )
        return cursor.fetchone()


def claim(name="quick", limit=None):
    return Claimer("test", None, {name: Limits(limit)}).claim(room())


def finish(batch, kind=Attempt.SUCCEEDED, **details):
    """As a worker does, it tries again while someone else has the job locked."""
    reports = [Report(batch, work, Outcome(kind, 0, 0, **details)) for work in batch.work]
    while (settled := settle(reports, {})).deferred:
        DEFERRED.set()
        time.sleep(0.01)
    return settled.ended


def doing(action, job):
    return lambda: act(action, job.id, OPERATOR)


@pytest.fixture
def job():
    return handlers.quick.enqueue("a")


def test_claim_then_discard(job):
    batch, refusal = race(claim, doing("discard", job))

    assert isinstance(refusal, Refused) and "it is running" in str(refusal)
    assert finish(batch) == {job.id: True}


def test_discard_then_claim(job):
    assert race(doing("discard", job), claim) == (None, None)
    assert (fresh(job).state, claim()) == ("discarded", None)


def test_finish_then_cancel(job):
    batch = claim()

    _, refusal = race(lambda: finish(batch), doing("cancel", job))

    assert isinstance(refusal, Refused) and "it is succeeded" in str(refusal)
    assert fresh(job).state == "succeeded"


def test_cancel_then_finish(job):
    batch = claim()

    assert race(doing("cancel", job), lambda: finish(batch, result="1", children=[(None, None)])) == (
        None,
        {},
    )

    assert (fresh(job).state, fresh(job).result, counts.lifetime()) == ("cancelled", None, (0, 0))
    assert list(WorkItem.objects.values_list("stored_state", "lease")) == [("cancelled", None)]


def test_a_finish_at_the_last_moment_then_a_rescue(job):
    batch = claim()
    expire_leases(job)

    def finish_just_in_time():
        # To the rescuer, who cannot see this transaction, the lease has run out.
        Lease.objects.update(expires=batch.claimed + timedelta(hours=1))
        return finish(batch)

    ended, _ = race(finish_just_in_time, leases.rescue)

    assert ended == {job.id: True}
    assert (fresh(job).state, outcomes(job), claim()) == ("succeeded", [], None)


def test_a_rescue_then_a_late_finish(job):
    late = claim()
    expire_leases(job)

    _, ended = race(leases.rescue, lambda: finish(late, Attempt.FAILED, error="late"))

    assert (ended, fresh(job).state, outcomes(job)) == ({}, "ready", ["lost"])
    rerun = claim()
    assert finish(late, result='"late"') == {}
    assert leases.renew([late]) == {late.lease}
    assert finish(rerun, result='"rerun"') == {job.id: True}
    assert (fresh(job).result, counts.lifetime()) == ("rerun", (1, 0))


@pytest.fixture
def expired_failure(job, settings):
    settings.JOBS_KEEP_FAILED_DAYS = 0
    finish(claim(), Attempt.FAILED, error="boom")
    return job


def test_prune_then_retry(expired_failure):
    pruned, refusal = race(prune, doing("retry", expired_failure))

    assert (pruned, type(refusal)) == (1, NotFound)
    assert not (Job.objects.exists() or WorkItem.objects.exists())


def test_retry_then_prune(expired_failure):
    assert race(doing("retry", expired_failure), prune) == (None, 0)
    assert finish(claim()) == {expired_failure.id: True}


def test_the_last_two_children_end_together_and_finish_their_parent_once(job):
    finish(claim(), children=[(None, None)] * 2)
    one, other = claim(), claim()

    assert race(lambda: finish(one), lambda: finish(other)) == ({}, {job.id: True})
    assert (fresh(job).state, counts.lifetime()) == ("succeeded", (1, 0))


def test_two_claims_race_for_the_last_slot(job):
    handlers.quick.enqueue("b")

    winner, loser = race(lambda: claim(limit=1), lambda: claim(limit=1))

    assert (len(winner.work), loser, claim(limit=1)) == (1, None, None)


@pytest.mark.postgres
def test_a_claim_that_is_stuck_on_a_limited_handler_blocks_no_other_handler():
    handlers.one_at_a_time.enqueue("a")
    other = handlers.quick.enqueue("b")
    both = Claimer("rival", None, {"one_at_a_time": Limits(1), "quick": Limits()})
    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        claim("one_at_a_time", limit=1)
        batch = pool.submit(both.claim, room()).result(timeout=30)
        pool.submit(lambda: connection.close())

    assert [work.job_id for work in batch.work] == [other.id]


def enqueue_unique():
    return handlers.quick.using(unique_key="key").enqueue("duplicate")


def test_two_enqueues_race_for_a_unique_key():
    winner, loser = race(enqueue_unique, enqueue_unique)

    assert winner.id == loser.id == Job.objects.get().id


@pytest.fixture
def failed_holder():
    job = enqueue_unique()
    finish(claim(), Attempt.FAILED, error="boom")
    return job


def test_a_duplicate_is_enqueued_then_a_retry_is_refused_by_its_name(failed_holder):
    duplicate, refusal = race(enqueue_unique, doing("retry", failed_holder))

    assert f"job {duplicate.id} has the same unique_key" in str(refusal)


def test_a_retry_then_a_duplicate_is_enqueued(failed_holder):
    _, duplicate = race(doing("retry", failed_holder), enqueue_unique)

    assert duplicate.id == failed_holder.id


def test_a_job_keeps_its_unique_key_through_rescue_and_backoff_so_no_duplicate_can_stop_the_sweep():
    job = handlers.patient.using(unique_key="key").enqueue("a")
    again = handlers.patient.using(unique_key="key")

    claim("patient")
    expire_leases(job)
    assert again.enqueue("b").id == job.id
    leases.rescue()
    finish(claim("patient"), Attempt.FAILED, error="boom", retry_in=3600)
    assert again.enqueue("c").id == job.id

    assert delays.release_due(early=True) == 1
    assert finish(claim("patient")) == {job.id: True}


def test_two_workers_race_for_a_tick():
    handlers.collect.using(schedule="@yearly").enqueue()
    Job.objects.update(next_tick=datetime(2020, 1, 1, tzinfo=UTC))

    assert race(lambda: schedules.fire_ticks([]), lambda: schedules.fire_ticks([])) == (1, 0)
    assert WorkItem.objects.count() == 1


def test_the_next_execution_waits_for_the_handler_of_one_that_was_failed_by_hand():
    job = handlers.quick.using(schedule="@yearly").enqueue("a")
    act("promote", job.id, OPERATOR)
    failed = claim()

    act("fail", job.id, OPERATOR)
    act("promote", job.id, OPERATOR)

    assert claim() is None
    finish(failed, Attempt.STOPPED)
    assert delays.release_due(early=True) == 1
    assert finish(claim()) == {job.id: True}
