import random
from datetime import UTC, datetime, timedelta

import pytest

from jobs import job
from jobs.declaring.registry import registry
from jobs.engine import pauses
from jobs.engine.claim import Claimer
from jobs.engine.operate import act
from jobs.stats import health
from tests.engine.helpers import OPERATOR, assert_counts_are_exact, claim, finish, fresh, room

pytestmark = pytest.mark.django_db


def declare(name, **options):
    return job(name=name, **options)(lambda value=None: None)


@pytest.mark.parametrize("seed", range(4))
def test_work_is_claimed_by_priority_then_due_time_across_all_lanes(seed):
    dice = random.Random(seed)
    handlers = [declare(f"h{n}", queue=f"q{n % 3}") for n in range(dice.choice([2, 12]))]
    start = datetime.now(UTC) - timedelta(days=1)
    expected = []
    for n in range(80):
        priority, due = dice.choice([-5, 0, 0, 0, 100]), start + timedelta(seconds=dice.randrange(50))
        handler = handlers[0] if dice.random() < 0.5 else dice.choice(handlers)
        expected += [
            (-priority, due, each.id)
            for each in handler.using(priority=priority, run_at=due).enqueue_many(
                [(n,)] * dice.choice([1, 9])
            )
        ]
    claimer, claimed = Claimer("test", None, registry.handler_limits()), []
    while batch := claimer.claim(room(0.01), most=dice.choice([1, 25, 60])):
        claimed += [work.job_id for work in batch.work]
    assert claimed == [job_id for *_, job_id in sorted(expected)]


def test_a_claimed_job_shows_as_running_its_first_attempt():
    made = declare("a").enqueue()
    batch = claim()
    seen = fresh(made)
    assert (seen.state, seen.attempts, seen.started) == ("running", 1, batch.claimed)
    assert_counts_are_exact()


def test_a_worker_takes_only_its_own_queues_and_handlers_and_the_rest_waits_visibly():
    declare("elsewhere", queue="other").enqueue()
    declare("retired").enqueue()
    del registry.handlers["retired"]
    assert claim(queues=["default"]) is None
    assert health.unserved() == [("default", "retired", 1), ("other", "elsewhere", 1)]


def test_a_paused_queue_takes_jobs_and_gives_none():
    handler = declare("a")
    handler.enqueue_many([()] * 60)
    claimer = Claimer("test", None, registry.handler_limits())
    assert claimer.claim(room(0), most=30)
    pauses.pause("default", OPERATOR)
    handler.enqueue()
    assert claimer.claim(room(0)) is None
    pauses.resume("default")
    assert len(claimer.claim(room(0)).work) == 31


def test_large_payloads_make_small_batches():
    declare("a").enqueue_many([("x" * 900_000,)] * 6)
    assert len(claim(share=0).work) == 4


def test_a_full_handler_is_passed_over_until_a_slot_is_free():
    declare("limited", concurrency=2, priority=10).enqueue_many([()] * 3)
    declare("free").enqueue()
    batches = [claim(share=0) for _ in range(3)]
    assert [[work.handler for work in batch.work] for batch in batches] == [
        ["limited"],
        ["limited"],
        ["free"],
    ]
    act("cancel", batches[0].work[0].job_id, OPERATOR)
    assert claim() is None, "a cancelled handler holds its slot until it has stopped"
    finish(batches[0], "stopped")
    assert claim().work[0].handler == "limited"


def test_the_oldest_wait_is_not_hidden_by_newer_work_of_higher_priority():
    handler = declare("a")
    handler.using(priority=-1, run_at=datetime.now(UTC) - timedelta(hours=2)).enqueue()
    handler.using(priority=1).enqueue()
    later = handler.using(delay=600).enqueue()
    details = health.details()
    assert details.oldest_ready_age >= timedelta(hours=2)
    assert (details.ready, details.scheduled, details.next_eligible_at) == (2, 1, later.preferred_start_time)
