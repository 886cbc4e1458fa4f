from datetime import UTC, datetime, timedelta

import pytest

from jobs import current, job
from jobs.core import cron
from jobs.engine import schedules
from jobs.engine.clock import correct_clock_step
from jobs.engine.operate import act
from jobs.engine.recurring import Declaration, declare
from jobs.errors import InvalidInput, Refused
from jobs.models import Job
from jobs.testing import run_jobs
from tests.engine.helpers import OPERATOR, claim, finish, fresh

pytestmark = pytest.mark.django_db


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.fixture
def collect():
    @job(name="collect", max_attempts=1)
    def collect():
        collect.windows.append(f"{current().query_from:%d %H:%M} to {current().query_to:%d %H:%M}")
        current().add_documents(1)
        if collect.broken:
            raise OSError("down")

    collect.windows, collect.broken = [], False
    return collect


@pytest.fixture
def hourly(collect):
    start = at("2091-01-01T00:00")
    return collect.using(schedule="0 * * * *", run_at=start, query_from=start).enqueue()


def test_windows_leave_no_gap_after_a_failure_or_downtime(collect, hourly, clock):
    for time, collect.broken in [
        ("00:59", False),
        ("01:00", False),
        ("02:01", True),
        ("03:00", False),
        ("09:30", False),
    ]:
        clock(f"2091-01-01T{time}")
        run_jobs()
        assert (hourly.state, fresh(hourly).error) == (
            "scheduled",
            "OSError: down" if collect.broken else None,
        )
    assert collect.windows == [
        "01 00:00 to 01 01:00",
        "01 01:00 to 01 02:00",
        "01 01:00 to 01 03:00",
        "01 03:00 to 01 09:00",
    ]
    assert (fresh(hourly).document_count, fresh(hourly).next_tick) == (3, at("2091-01-01T10:00"))


def test_executions_never_overlap(hourly, clock):
    clock("2091-01-01T01:00")
    assert schedules.fire_ticks([]) == 1
    clock("2091-01-01T05:00")
    assert schedules.fire_ticks([]) == 0
    assert hourly.work_items.count() == 1


def test_promote_ticks_now_and_fail_ends_only_the_execution(collect):
    made = collect.using(schedule="@yearly").enqueue()
    act("promote", made.id, OPERATOR)
    assert claim().work[0].query_from == made.created
    act("fail", made.id, OPERATOR)
    assert (made.state, fresh(made).error, fresh(made).covered_until) == ("scheduled", "Failed by hand", None)


def test_disable_lets_the_execution_finish_and_stops_the_ticks(hourly, clock):
    clock("2091-01-01T01:00")
    schedules.fire_ticks([])
    batch = claim()
    act("disable", hourly.id, OPERATOR)
    finish(batch)
    clock("2091-01-01T04:30")
    assert (hourly.state, run_jobs(), fresh(hourly).covered_until) == ("disabled", 0, at("2091-01-01T01:00"))
    act("enable", hourly.id, OPERATOR)
    assert (hourly.state, fresh(hourly).next_tick) == ("scheduled", at("2091-01-01T05:00"))


def test_only_cancel_ends_a_periodic_job(hourly, clock):
    for action in ("retry", "requeue", "discard"):
        with pytest.raises(Refused, match="periodic"):
            act(action, hourly.id, OPERATOR)
    act("cancel", hourly.id, OPERATOR)
    clock("2091-01-02T00:00")
    assert (hourly.state, run_jobs()) == ("cancelled", 0)


@pytest.mark.parametrize(
    ("night", "expected"),
    [("2091-10-28", "2091-10-28T00:30"), ("2091-03-25", "2091-03-25T01:00")],
    ids=["back", "forward"],
)
def test_a_daily_job_fires_once_on_the_night_that_clocks_change(collect, clock, night, expected):
    start = at(night) - timedelta(hours=3)
    made = collect.using(schedule="30 2 * * *", timezone="Europe/Paris", run_at=start).enqueue()
    for minutes in range(0, 7 * 60, 20):
        clock((start + timedelta(minutes=minutes)).isoformat())
        run_jobs()
    assert [item.query_to for item in made.work_items.all()] == [at(expected)]


@pytest.mark.once
@pytest.mark.parametrize("night", ["2026-10-24T22:00", "2026-03-28T22:00"])
def test_a_frequent_schedule_keeps_its_pace_through_a_clock_change(night):
    tick = at(night)
    for _ in range(24):
        following = cron.next_tick("*/15 * * * *", "Europe/Paris", tick)
        assert following - tick == timedelta(minutes=15)
        assert cron.latest_tick("*/15 * * * *", "Europe/Paris", following + timedelta(minutes=7)) == following
        tick = following


def test_a_recurring_declaration_enqueues_its_target_only_where_it_is_declared(clock):
    target = job(name="report", queue="reports")(lambda: None).using(label="nightly")
    clock("2091-01-01T00:00")
    for _ in range(2):
        declare([Declaration("nightly_report", "0 3 * * *", "UTC", target.fields)])
    clock("2091-01-05T03:00")
    assert schedules.fire_ticks([]) == 0
    assert [schedules.fire_ticks(["nightly_report"]) for _ in range(2)] == [1, 0]
    ordinary = Job.objects.get(schedule=None)
    assert (ordinary.handler, ordinary.queue, ordinary.label, ordinary.job_name) == (
        "report",
        "reports",
        "nightly",
        "nightly_report",
    )


def test_a_cancelled_declaration_comes_back_only_once_it_is_deleted():
    declared = Declaration("nightly", "@daily", "UTC", job(name="report")(lambda: None).fields)
    declare([declared])
    stored = Job.objects.get()
    for action, state in (("cancel", "cancelled"), ("delete", "scheduled")):
        act(action, stored.id, OPERATOR)
        declare([declared])
        assert fresh(stored).state == state


def test_a_changed_declaration_is_retimed_and_stays_disabled(clock):
    target = job(name="report")(lambda: None)
    clock("2091-01-01T00:00")
    declare([Declaration("nightly", "0 3 * * *", "UTC", target.fields)])
    declare([Declaration("nightly", "0 4 * * *", "UTC", target.fields)])
    stored = Job.objects.get()
    assert stored.next_tick == at("2091-01-01T04:00")
    act("disable", stored.id, OPERATOR)
    declare([Declaration("nightly", "0 5 * * *", "UTC", target.fields)])
    assert (fresh(stored).state, fresh(stored).schedule, fresh(stored).next_tick) == (
        "disabled",
        "0 5 * * *",
        None,
    )


def test_enabling_a_job_does_not_bring_its_start_forward(hourly):
    act("disable", hourly.id, OPERATOR)
    act("enable", hourly.id, OPERATOR)
    assert fresh(hourly).next_tick == at("2091-01-01T01:00")


@pytest.mark.parametrize(
    "timing",
    [
        {"schedule": "@yearly", "run_at": at("9999-06-01")},
        {"schedule": "* 2 * 3 0L", "timezone": "Europe/Paris"},
        {"schedule": "* 2 * 3 0L", "timezone": "Europe/Paris", "ready": False},
    ],
    ids=["past the calendar", "in the hour that clocks skip", "held"],
)
def test_a_schedule_with_no_tick_to_come_is_refused(collect, timing):
    with pytest.raises(InvalidInput, match="never fires"):
        collect.using(**timing).enqueue()


@pytest.mark.parametrize("true_time", ["02:10", "01:00:30"])
def test_a_clock_that_is_set_back_leaves_neither_silence_nor_a_gap(collect, hourly, clock, true_time):
    for time in ("2091-01-01T01:00", "2093-06-06T06:00", "2093-06-06T07:00"):
        clock(time)
        run_jobs()
    now = clock(f"2091-01-01T{true_time}")
    assert [correct_clock_step() for _ in range(2)] == [1, 0]
    tick = fresh(hourly).next_tick
    assert tick == now.replace(minute=0, second=0) + timedelta(hours=1)
    clock(tick.isoformat())
    run_jobs()
    assert collect.windows[-1] == f"01 01:00 to {tick:%d %H:%M}"


def test_a_clock_step_brings_back_a_declaration_and_spares_a_later_start(collect, clock):
    clock("2093-01-01T00:00")
    declare([Declaration("nightly", "0 3 * * *", "UTC", collect.fields)])
    later = collect.using(schedule="@daily", run_at=at("2094-12-31T12:00")).enqueue()
    Job.objects.update(updated=at("2093-01-01"))
    clock("2092-12-31T23:59:30")
    assert correct_clock_step() == 0
    clock("2091-01-01T00:00")
    correct_clock_step()
    assert Job.objects.get(recurring="nightly").next_tick == at("2091-01-01T03:00")
    assert fresh(later).next_tick == at("2095-01-01")


def test_a_step_that_was_stored_before_it_was_refused_keeps_ticking(collect, hourly, clock):
    Job.objects.update(schedule="*/90 * * * *")
    clock("2091-01-01T01:00")
    assert (run_jobs(), fresh(hourly).next_tick) == (1, at("2091-01-01T02:00"))
