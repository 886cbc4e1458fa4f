"""A tick fires once."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from jobs.db import sql
from jobs.engine import schedules
from jobs.engine.recurring import Declaration, declare
from jobs.models import Job, WorkItem
from tests.faults import handlers

EVERY_SECOND = "* * * * * *"
DECLARATION = f"""
from jobs import recurring
from tests.faults.handlers import quick_tick

recurring("every_second", "{EVERY_SECOND}", quick_tick)
"""


def test_each_tick_fires_once_and_leaves_no_gap_however_many_workers_run(fleet, ledger):
    fleet.site.write_module("declared", DECLARATION)
    periodic = handlers.collect.using(schedule=EVERY_SECOND).enqueue()
    workers = fleet.start(size=3)
    ledger.wait_for("window", count=3)
    ledger.wait_for("tick", count=3)
    assert workers.stop() == 0

    windows = [[float(end) for end in key.split("/")] for key in ledger.keys("window")]
    assert windows[0][0] == periodic.created.timestamp()
    assert all(earlier[1] == later[0] < later[1] for earlier, later in pairwise(windows))
    assert WorkItem.objects.filter(job_id=periodic.id, stored_state="completed").count() == len(windows)
    declared = Job.objects.get(recurring="every_second")
    ticks = Job.objects.filter(handler=declared.handler, schedule=None).values_list("created", flat=True)
    # A tick that fires late in its second can store its job in the next one.
    assert len(ticks) <= (max(ticks) - declared.created).total_seconds() + 1


@pytest.mark.django_db
@pytest.mark.parametrize(
    "evening",
    [datetime(2030, 10, 26, 22, tzinfo=UTC), datetime(2030, 3, 30, 22, tzinfo=UTC)],
    ids=["back", "forward"],
)
def test_a_daily_job_fires_once_on_the_night_that_clocks_change(monkeypatch, evening):
    now, atomic = evening, sql.atomic

    @contextmanager
    def at_that_time(*args, **kwargs):
        with atomic(*args, **kwargs):
            yield now

    monkeypatch.setattr(sql, "atomic", at_that_time)
    declare([Declaration("nightly", "30 2 * * *", "Europe/Paris", handlers.quick_tick.fields)])
    fired = 0
    while (now := now + timedelta(minutes=10)) < evening + timedelta(hours=8):
        fired += schedules.fire_ticks(["nightly"])

    assert fired == Job.objects.filter(schedule=None).count() == 1
