"""Declarations through a rolling deploy, a clock that is stepped, and what shows when a schedule stops."""

from datetime import UTC, datetime, timedelta

import pytest

from jobs import job, recurring
from jobs.declaring.options import CHECKS, TIMING
from jobs.declaring.registry import registry
from jobs.engine.operate import Actor, act
from jobs.engine.recurring import TARGET_FIELDS, Declaration, declare, versions
from jobs.models import Job, Worker
from jobs.stats import schedules
from tests.support.waiting import wait_until

pytestmark = pytest.mark.django_db

OPERATOR = Actor("operator", "python")
FIELDS = {"handler": "report", "queue": "default", "priority": 0, "max_attempts": 3}
OLD = Declaration("nightly", "0 3 * * *", "UTC", FIELDS)


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    registry.load()
    monkeypatch.setattr(registry, "handlers", {})
    monkeypatch.setattr(registry, "recurring", {})


def start_worker(name, *declarations):
    declare(declarations, starting=True)
    now = datetime.now(UTC)
    times = {"started": now, "seen": now, "expires": now + timedelta(hours=1)}
    return Worker.objects.create(
        name=name, host="h", pid=1, handlers=[], recurring=versions(declarations), **times
    )


def stored():
    return Job.objects.values_list("schedule", "timezone", "queue").get()


@pytest.mark.parametrize("others_remain", [True, False])
@pytest.mark.parametrize(
    "change",
    [{"schedule": "0 4 * * *"}, {"timezone": "Asia/Tokyo"}, {"fields": FIELDS | {"queue": "reports"}}],
)
def test_the_new_line_holds_once_an_old_worker_that_restarted_last_has_gone(change, others_remain):
    new = OLD._replace(**change)
    wanted = new.schedule, new.timezone, new.fields["queue"]
    first = start_worker("old", OLD)
    start_worker("new", new)
    declare([OLD])
    assert stored() == wanted
    if not others_remain:
        first.delete()
    start_worker("old, restarted", OLD)
    settled = stored()
    assert (settled == wanted) == others_remain
    for declaration in (new, OLD, new):
        declare([declaration])
        assert stored() == settled
    Worker.objects.filter(name__startswith="old").update(expires=datetime.now(UTC) - timedelta(minutes=1))
    declare([new])
    assert stored() == wanted


@pytest.mark.once
@pytest.mark.django_db(transaction=True)
def test_real_workers_restore_the_new_line_after_a_rolling_deploy(site):
    line = "recurring('nightly', os.environ['SCHEDULE'], job(name='report')(lambda: None))"
    site.write_module("reports", f"import os\nfrom jobs import job, recurring\n{line}")

    def wait_for(schedule):
        wait_until(lambda: Job.objects.filter(schedule=schedule).exists())

    site.worker(SCHEDULE="0 4 1 1 *", JOBS_LEASE_SECONDS=3)
    wait_for("0 4 1 1 *")
    old = site.worker(SCHEDULE="0 3 1 1 *", JOBS_LEASE_SECONDS=3)
    wait_until(lambda: Worker.objects.count() == 2)
    assert old.stop() == 0
    wait_for("0 4 1 1 *")
    assert Job.objects.get().next_tick.hour == 4


def test_declaring_again_only_reads(django_assert_num_queries):
    moment = datetime.fromisoformat("2031-01-01T00:00:00.000001+02:00")
    options = {"timeout": 5, "backoff": [1, 2.5], "tags": ("b", "a"), "query": {"z": 1.0, "a": (1,)}}
    options |= {"concurrency_key": 7, "query_from": moment, "priority": "high", "job_name": "other"}
    declaration = OLD._replace(fields=job(name="report")(lambda: None).using(**options).fields)
    declare([declaration])
    with django_assert_num_queries(1):
        declare([declaration])


@pytest.mark.once
def test_a_declaration_passes_on_every_option_that_its_target_may_have():
    assert set(TARGET_FIELDS) >= set(CHECKS) - set(TIMING)


def test_an_overdue_schedule_is_reported_with_its_cause():
    declare([OLD])
    assert schedules.health() == (0, timedelta(), [], [])
    Job.objects.update(next_tick=datetime.now(UTC) - timedelta(hours=2))
    health = schedules.health()
    assert (health.overdue, health.longest_overdue // timedelta(minutes=1)) == (1, 120)
    assert health.problems[0].text.endswith("no worker is running.")
    start_worker("without the line")
    assert "no running worker declares it" in schedules.health().problems[0].text
    assert schedules.health("another_queue").problems == []


@pytest.mark.parametrize("declared_by", ["a worker", "this process", "nobody"])
def test_a_cancelled_declaration_is_reported_while_the_code_has_it(declared_by):
    declare([OLD])
    act("cancel", Job.objects.get().id, OPERATOR)
    if declared_by == "a worker":
        start_worker("one", OLD)
    elif declared_by == "this process":
        recurring("nightly", "0 3 * * *", job(name="report")(lambda: None))
    assert schedules.health().cancelled == ([] if declared_by == "nobody" else ["nightly"])
