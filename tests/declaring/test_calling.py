"""Spawning, direct calls, async callers and the helpers for a project's tests."""

import asyncio
from datetime import date
from unittest.mock import call
from uuid import uuid4

import pytest
from asgiref.sync import async_to_sync
from django.utils import timezone

from jobs import RetryLater, current, job
from jobs.errors import BadStep, JobsError
from jobs.models import Job
from jobs.testing import enqueued, run_jobs

pytestmark = pytest.mark.django_db
DAY = date(2030, 1, 2)


@pytest.fixture
def note():
    @job(name="note")
    def note(day: date | None = None, **details):
        return day and day.year

    return note


def test_a_spawned_job_exists_only_once_its_attempt_has_succeeded(note):
    handles = []

    @job
    def parent():
        handles.append(note.spawn(DAY))
        if len(handles) == 1:
            raise ValueError

    made = parent.enqueue()
    run_jobs(delayed=True)
    child = Job.objects.get(handler="note")
    assert (child.id, child.result, child.workflow_id) == (handles[1].id, 2030, made.id)


def test_a_coroutine_spawns_and_reads_its_dependencies(note):
    earlier = note.enqueue(date(2020, 1, 1))

    @job
    async def total():
        return [part.result for part in current().dependencies]

    @job
    async def parent():
        total.using(after=[note.spawn(DAY), earlier]).spawn()

    parent.enqueue()
    run_jobs(raise_errors=True)
    assert Job.objects.get(handler=total.name).result == [2030, 2020]


@pytest.mark.parametrize("is_async", [False, True])
def test_an_unknown_dependency_fails_the_spawning_attempt(note, is_async):
    unknown = uuid4()

    def parent():
        note.using(after=[note.spawn(), unknown]).spawn()

    async def aparent():
        parent()

    job(aparent if is_async else parent).enqueue()
    with pytest.raises(JobsError, match=str(unknown)):
        run_jobs(raise_errors=True)
    assert Job.objects.count() == 1


def test_spawn_outside_a_job_points_to_enqueue(note):
    with pytest.raises(JobsError, match=r"Use enqueue\(\)"):
        note.spawn()


def test_a_handler_that_enqueues_its_own_key_runs_again():
    runs = []

    @job
    def poll(n):
        runs.append(n)
        if n < 2:
            poll.using(unique_key="poll").enqueue(n + 1)

    poll.using(unique_key="poll").enqueue(0)
    run_jobs(raise_errors=True)
    assert runs == [0, 1, 2]


def test_a_direct_call_has_a_current_and_stores_nothing(django_assert_num_queries):
    @job
    def export(twice=False):
        current().progress(1, 2, "half")
        current().add_documents(1)
        current().set_provider_task_id("x")
        steps = [current().step("a", abs, -1) for _ in range(1 + twice)]
        return current().attempt, current().query, current().metadata, current().dependencies, steps

    @job
    async def fetch(n):
        await asyncio.sleep(0)
        return await current().astep("a", abs, n)

    async def both():
        return await asyncio.gather(fetch(-1), fetch(-2))

    with django_assert_num_queries(0):
        assert export() == export() == (1, None, {}, [], [1])
        assert export.using(query={"q": 1})()[1] == {"q": 1}
        assert asyncio.run(both()) == [1, 2]
    with pytest.raises(BadStep, match="twice"):
        export(twice=True)
    with pytest.raises(JobsError, match="only inside a job"):
        current()


def test_a_direct_call_enqueues_what_it_spawned_if_it_returns(note):
    @job
    def parent(fails):
        note.using(after=note.spawn(DAY)).spawn()
        current().spawn(fails=True)
        if fails:
            raise ValueError

    with pytest.raises(ValueError):
        parent(True)
    assert not Job.objects.exists()
    parent(False)
    assert (enqueued(note), enqueued(parent)) == ([call(DAY), call()], [call(fails=True)])


def test_a_handler_called_by_another_reports_to_the_callers_job():
    inner = job(name="inner")(lambda: current().progress(1, 3, "x" * 300))
    made = job(name="outer")(lambda: inner()).enqueue()
    run_jobs(raise_errors=True)
    made.refresh_from_db()
    assert (made.progress.done, made.progress.total, made.progress.message) == (1, 3, "x" * 255)


def test_async_callers_enqueue(note):
    async def view():
        return [
            await note.aenqueue(DAY, a=1),
            *await note.using(queue="low-priority").aenqueue_many([(), (DAY,)]),
        ]

    assert len(async_to_sync(view)()) == 3
    assert enqueued(note) == [call(DAY, a=1), call(), call(DAY)]
    assert enqueued(note, queue="low-priority") == [call(), call(DAY)]
    assert run_jobs(["low-priority"]) == 2
    assert enqueued(note) == [call(DAY, a=1)]


def test_raise_errors_raises_the_handlers_own_exception_after_storing_it():
    outcomes = [KeyError("boom"), RetryLater(1)]

    @job
    def flaky():
        raise outcomes.pop()

    made = flaky.using(max_attempts=1).enqueue()
    with pytest.raises(KeyError, match="boom"):
        run_jobs(raise_errors=True, delayed=True)
    assert made.state == "failed"


def test_run_jobs_keeps_the_order_of_a_key_and_does_not_wait_for_a_rate():
    ran = []

    @job(rate="1/h", key_rate="1/day")
    def deliver(n):
        if n == 0 and current().attempt == 1:
            raise ValueError
        ran.append(n)

    deliver.using(concurrency_key=7).enqueue_many([(n,) for n in range(3)])
    assert (run_jobs(), ran) == (1, [])
    assert (run_jobs(delayed=True), ran) == (3, [0, 1, 2])


def test_a_call_chooses_its_own_attempts_and_waits():
    made = job(name="broken")(lambda: 1 / 0).using(max_attempts=4, backoff=[100, 5000]).enqueue()
    waits = []
    while run_jobs(delayed=True, limit=1) and made.state == "scheduled":
        waits.append(round((made.work_items.get().due - timezone.now()).total_seconds(), -2))
    assert (waits, made.state) == ([100, 5000, 5000], "failed")


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        (None, ["notReady", "succeeded", "succeeded"]),
        ("discard", ["notReady", "cancelled", "succeeded"]),
        ("cancel", ["cancelled", "cancelled", "succeeded"]),
    ],
)
def test_actions_on_a_dependency_have_the_documented_effects(note, action, expected):
    first = job(name="broken", max_attempts=1)(lambda: 1 / 0).enqueue()
    waiting = [note.using(after=first, when=when).enqueue() for when in ("succeeded", "failed", "ended")]
    if action:
        getattr(first, action)()
    run_jobs()
    assert [each.state for each in waiting] == expected


@pytest.mark.parametrize(("action", "order"), [("retry", [0, 1, 2]), ("requeue", [1, 2, 0])])
def test_actions_on_a_keys_line_have_the_documented_effects(action, order):
    ran, failures = [], [ValueError()] if action == "retry" else []

    @job(max_attempts=1)
    def deliver(n):
        if failures:
            raise failures.pop()
        ran.append(n)

    in_line = deliver.using(concurrency_key=7)
    first = in_line.enqueue(0)
    run_jobs()
    ran.clear()
    in_line.using(delay=60).enqueue(1)
    in_line.using(priority=100, delay=60).enqueue(2).promote()
    getattr(first, action)()
    run_jobs(delayed=True)
    assert ran == order


def test_a_coroutine_that_waited_for_nothing_has_no_dependencies():
    @job
    async def add_up():
        return len(current().dependencies)

    made = add_up.using(after=[]).enqueue()
    run_jobs(raise_errors=True)
    assert (made.state, made.result) == ("succeeded", 0)
