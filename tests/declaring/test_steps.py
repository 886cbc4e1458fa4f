import asyncio
from datetime import date, timedelta
from decimal import Decimal
from uuid import uuid4

import pytest
from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from jobs import RetryLater, current, job
from jobs.declaring import steps
from jobs.errors import BadStep
from jobs.models import Job
from jobs.models.workflow import Step
from jobs.testing import run_jobs

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("interruption", [ValueError(), RetryLater(60)], ids=repr)
def test_a_later_attempt_gets_the_same_results_without_the_calls(interruption):
    calls, seen = [], []

    def charge(amount) -> Decimal:
        calls.append("charge")
        return Decimal(amount)

    @job
    def checkout():
        step = current().step
        seen.append(
            (
                step("charge", charge, amount="9.90"),
                step("none", calls.append, "none"),
                step("pair", divmod, 7, 2),
            )
        )
        if len(seen) == 1:
            raise interruption

    made = checkout.enqueue()
    assert run_jobs(delayed=True) == 2
    assert (made.state, calls) == ("succeeded", ["charge", "none"])
    assert seen == [(Decimal("9.90"), None, [3, 1])] * 2


def test_a_retry_keeps_the_steps_and_a_requeue_starts_afresh():
    calls, failures = [], [ValueError()]

    @job(max_attempts=1)
    def flaky():
        current().step("one", calls.append, 1)
        if failures:
            raise failures.pop()

    made = flaky.enqueue()
    run_jobs()
    made.retry()
    run_jobs(raise_errors=True)
    assert calls == [1]
    made.requeue()
    run_jobs(raise_errors=True)
    assert calls == [1, 1]


def test_a_coroutine_takes_steps_of_both_kinds_at_once():
    def sign_up(name) -> User:
        return User.objects.create(username=name)

    async def price() -> Decimal:
        return Decimal(2)

    @job
    async def welcome():
        user, cost = await asyncio.gather(
            current().astep("user", sign_up, "ann"), current().astep("price", price)
        )
        if current().attempt == 1:
            raise ValueError
        return [user.username, float(cost * 2)]

    made = welcome.enqueue()
    run_jobs(delayed=True)
    assert (Job.objects.get(id=made.id).result, User.objects.count()) == (["ann", 4], 1)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        uuid4,
        timezone.now,
        lambda: {
            "paid": Decimal("9.90"),
            "due": [date(2030, 1, 31), timedelta(days=1)],
            "note": "2030-01-31",
        },
        lambda: User.objects.create(username="ann"),
        lambda: list(User.objects.get_or_create(username="ann")),
    ],
)
def test_a_result_with_no_annotation_comes_back_as_it_was(function, is_async):
    returned, seen = [], []

    def once():
        returned.append(function())
        return returned[-1]

    def plain():
        seen.append(current().step("a", once))
        assert current().attempt > 1

    async def coroutine():
        seen.append(await current().astep("a", once))
        assert current().attempt > 1

    made = job(name="twice")(coroutine if is_async else plain).enqueue()
    run_jobs(delayed=True)
    assert (made.state, seen) == ("succeeded", returned * 2)


def test_a_stored_result_cannot_name_any_other_type():
    @job(max_attempts=2)
    def twice():
        current().step("a", uuid4)
        raise ValueError

    made = twice.enqueue()
    run_jobs()
    Step.objects.update(result={"jobs.type": "os.system", "value": "true"})
    run_jobs(delayed=True)
    assert made.state == "failed"
    assert "names a type that is not known" in made.error


async def nothing(): ...


def in_a_transaction(step):
    with transaction.atomic():
        step("a", int)


@pytest.mark.parametrize(
    ("body", "message", "stored"),
    [
        (lambda step: [step("a", int), step("a", int)], "used twice", 1),
        (lambda step: step("", int), "blank", 0),
        (lambda step: step("a", 7), "needs a function", 0),
        (lambda step: step("a", lambda: "x" * 2**20), "limit is 1 MB", 0),
        (lambda step: step("a", lambda: float("nan")), "nan", 0),
        (lambda step: step("a", lambda: object()), "not JSON", 0),
        (lambda step: step("a", lambda: {1}), r"`-> set\[int\]`", 0),
        (lambda step: step("a", lambda: {"jobs.type": "Decimal", "value": "1"}), "reserved", 0),
        (lambda step: step("a", nothing), "astep", 0),
        (lambda step: step("a", current().spawn), "inside step 'a'", 0),
        (lambda step: [step(str(n), int) for n in range(4)], "at most 3 steps", 3),
        (in_a_transaction, "Open the transaction inside the step", 0),
    ],
)
def test_a_mistake_fails_the_job_at_once_with_the_reason(body, message, stored, monkeypatch):
    monkeypatch.setattr(steps, "MAX_STEPS", 3)
    made = job(name="careless")(lambda: body(current().step)).enqueue()
    with pytest.raises(BadStep, match=message):
        run_jobs(raise_errors=True)
    assert (made.state, Step.objects.count()) == ("failed", stored)
