from datetime import UTC, datetime, timedelta

import pytest

from jobs import current, job
from jobs.engine import recurring, schedules
from jobs.engine.operate import Actor, act
from jobs.engine.recurring import Declaration
from jobs.engine.reschedule import differs_from_code, editable, reschedule, revert
from jobs.errors import InvalidInput, NotFound, Refused
from jobs.models import Job
from jobs.testing import run_jobs
from tests.engine.helpers import claim, finish

pytestmark = pytest.mark.django_db

OPERATOR = Actor("ann", "python")
LATER = datetime(2091, 1, 1, tzinfo=UTC)
PAST = datetime(2001, 1, 1, tzinfo=UTC)


def stored(made):
    return Job.objects.live().get(id=made.id)


@pytest.fixture
def work():
    @job(name="work")
    def work(name="", children=0):
        work.runs.append(name)
        for number in range(children):
            current().spawn(f"{name}{number}")

    work.runs = []
    return work


@pytest.fixture
def nightly(work):
    declaration = Declaration("nightly", "0 3 * * *", "UTC", work.fields)
    recurring.declare([declaration], starting=True)
    return declaration


@pytest.mark.parametrize("key", [None, "customer"])
@pytest.mark.parametrize("options", [{}, {"delay": 60}, {"ready": False}], ids=["ready", "delayed", "held"])
def test_a_waiting_job_runs_at_its_new_time(work, options, key):
    made = work.using(concurrency_key=key, **options).enqueue("a")
    assert reschedule(made.id, {"run_at": LATER}, OPERATOR).next_runs == [LATER]
    assert (stored(made).state, stored(made).preferred_start_time, run_jobs()) == ("scheduled", LATER, 0)
    reschedule(made.id, {"run_at": PAST}, OPERATOR)
    assert (run_jobs(), stored(made).state, made.work_items.count()) == (1, "succeeded", 1)


def test_priority_and_queue_move_all_of_a_jobs_waiting_work(work):
    fanned = work.enqueue("child", 2)
    run_jobs(limit=1)
    _, second = work.using(queue="other").enqueue_many([("first",), ("second",)])
    reschedule(second.id, {"priority": "high"}, OPERATOR)
    done = reschedule(fanned.id, {"queue": "other", "priority": -5, "run_at": None}, OPERATOR)
    assert run_jobs(["default"]) == 0
    run_jobs(["other"])
    assert work.runs[1:] == ["second", "first", "child0", "child1"]
    entry = fanned.history.get()
    assert (entry.action, entry.actor, entry.note) == ("reschedule", "ann", done.note)
    assert done.note == "queue from default to other; priority from 0 to -5"


def test_a_dependant_waits_for_its_dependency_and_for_its_new_time(work):
    first = work.using(ready=False).enqueue("first")
    second = work.using(after=first).enqueue("second")
    assert reschedule(second.id, {"run_at": LATER}, OPERATOR).next_runs == []
    assert stored(second).state == "notReady"
    act("promote", first.id, OPERATOR)
    assert (run_jobs(), stored(second).state, stored(second).preferred_start_time) == (1, "scheduled", LATER)


def test_a_job_that_is_brought_forward_does_not_overfill_its_key(work):
    work.using(concurrency_key="k").enqueue("first")
    late = work.using(concurrency_key="k", delay=60).enqueue("second")
    reschedule(late.id, {"run_at": PAST}, OPERATOR)
    run_jobs()
    assert work.runs == ["first", "second"]


def test_a_preview_gives_five_runs_and_changes_nothing(work, clock):
    made = work.using(schedule="@daily").enqueue()
    before = Job.objects.values().get()
    clock("2091-03-22T12:00")
    done = reschedule(made.id, {"schedule": "30 2 * * *", "timezone": "Europe/Paris"}, OPERATOR, dry_run=True)
    assert [f"{run:%d %H:%M}" for run in done.next_runs] == [
        "23 01:30",
        "24 01:30",
        "25 01:00",
        "26 00:30",
        "27 00:30",
    ]
    assert (Job.objects.values().get(), made.history.count()) == (before, 0)


@pytest.mark.parametrize("when", ["waiting", "running", "disabled"])
def test_a_periodic_job_goes_on_by_its_new_schedule(work, when):
    made = work.using(schedule="@yearly").enqueue()
    if when != "waiting":
        act("promote" if when == "running" else "disable", made.id, OPERATOR)
    batch = claim()
    reschedule(made.id, {"schedule": "*/5 * * * *"}, OPERATOR)
    assert stored(made).state == {"waiting": "scheduled"}.get(when, when)
    if when == "running":
        finish(batch)
    elif when == "disabled":
        act("enable", made.id, OPERATOR)
    assert timedelta(seconds=-5) < stored(made).next_tick - datetime.now(UTC) <= timedelta(minutes=5)


def test_a_new_schedule_keeps_a_later_start(work):
    made = work.using(schedule="@daily", run_at=LATER - timedelta(hours=1)).enqueue()
    reschedule(made.id, {"schedule": "15 * * * *"}, OPERATOR)
    assert stored(made).next_tick == LATER + timedelta(minutes=15)


@pytest.mark.parametrize("upgraded", [False, True])
def test_an_edited_declaration_outlives_restarts_until_it_is_reverted(nightly, clock, upgraded):
    made = Job.objects.get()
    if upgraded:
        Job.objects.update(declared_schedule=None, declared_timezone=None)
    assert not differs_from_code(stored(made))
    clock("2091-01-01T00:00")
    reschedule(made.id, {"schedule": "0 5 * * *"}, OPERATOR)
    for declaration in (nightly, nightly._replace(schedule="0 4 * * *")):
        recurring.declare([declaration], starting=True)
        now = stored(made)
        assert (now.schedule, now.declared_schedule, now.next_tick.hour) == (
            "0 5 * * *",
            declaration.schedule,
            5,
        )
        assert differs_from_code(now)
    assert revert(made.id, OPERATOR).next_runs[0].hour == 4
    assert not differs_from_code(stored(made))
    clock("2091-01-01T04:00")
    assert schedules.fire_ticks(["nightly"]) == 1
    assert made.history.filter(action="reschedule").count() == 2


def test_a_refusal_gives_its_reason_and_changes_nothing(work, nightly):
    declared = Job.objects.get()
    ended = work.enqueue()
    run_jobs()
    running = work.enqueue()
    claim()
    waiting, in_rq = work.enqueue(), work.using(ready=False).enqueue()
    Job.objects.filter(id=in_rq.id).update(rq_job_id="abc")
    before = list(Job.objects.order_by("id").values())
    for made, changes, reason in [
        (ended, {"priority": 1}, "it is succeeded"),
        (running, {"run_at": LATER}, "it is running"),
        (waiting, {"priority": 1, "schedule": "@daily"}, "not periodic"),
        (declared, {"queue": "other"}, "declared in code"),
        (in_rq, {"priority": 1}, "an RQ job"),
    ]:
        assert not set(changes) <= set(editable(stored(made), stored(made).state))
        with pytest.raises(Refused, match=reason):
            reschedule(made.id, changes, OPERATOR)
    with pytest.raises(Refused, match="not declared in code"):
        revert(waiting.id, OPERATOR)
    with pytest.raises(NotFound):
        reschedule("0" * 32, {"priority": 1}, OPERATOR)
    assert list(Job.objects.order_by("id").values()) == before


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({}, "at least one"),
        ({"label": "x"}, "'label' cannot be"),
        ({"schedule": "*/90 * * * *"}, "only one"),
        ({"timezone": "Mars/Base"}, "not a time zone"),
        ({"schedule": "* 2 * 3 0L", "timezone": "Europe/Paris"}, "never fires"),
        ({"run_at": datetime(2091, 1, 1)}, "run_at"),
    ],
)
def test_bad_changes_are_named(work, changes, named):
    made = work.using(schedule="@daily").enqueue()
    with pytest.raises(InvalidInput, match=named):
        reschedule(made.id, changes, OPERATOR)
