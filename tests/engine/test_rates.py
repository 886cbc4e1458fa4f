import random
from datetime import UTC, datetime, timedelta

import pytest

from jobs import job
from jobs.engine import rates
from jobs.models import KeyCheck, RateUse
from tests.engine.helpers import claim_all, finish, job_ids

pytestmark = pytest.mark.django_db
START = datetime.now(UTC) + timedelta(days=1)


def at(clock, seconds):
    return clock((START + timedelta(seconds=seconds)).replace(tzinfo=None).isoformat())


@pytest.mark.parametrize("seed", range(3))
def test_no_window_holds_more_starts_than_the_rate_and_the_rate_is_used(seed, clock):
    dice = random.Random(seed)
    job(name="limited", rate="20/min")(lambda: None).enqueue_many([()] * 200)
    starts, now = [], 0
    while now < 300:
        at(clock, now := now + dice.uniform(0, 6))
        if batch := claim_all(most=dice.randint(1, 12)):
            starts += [now] * len(batch.work)
            finish(batch)
    assert all(later - earlier >= 60 for earlier, later in zip(starts, starts[20:], strict=False))
    assert len(starts) >= 90


def test_a_spent_rate_delays_no_other_handler():
    job(name="limited", rate="2/h", priority=10)(lambda: None).enqueue_many([()] * 5)
    assert len(claim_all().work) == 2
    free = job(name="free")(lambda: None).enqueue()
    assert job_ids(claim_all()) == [free.id]


def test_work_that_never_started_does_not_count():
    job(name="limited", rate="3/h")(lambda: None).enqueue_many([()] * 9)
    batch = claim_all()
    rates.confirm(batch, batch.work[:1], 0)
    assert len(claim_all().work) == 2
    assert sum(RateUse.objects.values_list("count", flat=True)) == 3


def test_a_key_that_has_spent_its_rate_waits_in_order_and_delays_no_other_key(clock):
    handler = job(name="deliver", key_rate="2/min")(lambda: None)
    at(clock, 0)
    busy = [handler.using(concurrency_key="busy").enqueue() for _ in range(4)]
    finish(claim_all())
    finish(claim_all())
    assert claim_all() is None
    quiet = handler.using(concurrency_key="quiet").enqueue()
    assert job_ids(claim_all()) == [quiet.id]
    [check] = KeyCheck.objects.all()
    assert (check.key, round((check.due - START).total_seconds())) == ("busy", 60)
    at(clock, 61)
    KeyCheck.objects.update(due=datetime.now(UTC) - timedelta(seconds=1))
    assert job_ids(claim_all()) == [busy[2].id]
