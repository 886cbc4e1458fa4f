"""The Handlers page, and the charts across a clock change."""

import re
from datetime import UTC, datetime, timedelta
from html import unescape

import pytest
from django.db import transaction
from django.db.models import F
from django.utils import timezone
from playwright.sync_api import expect

from jobs.admin import wording
from jobs.core.work import Ending
from jobs.models import Job
from jobs.stats import counts
from tests.explorer import shop
from tests.explorer.screen import listed


def ended(handler, count, at, succeeded=True, run=0.1):
    with transaction.atomic():
        counts.record_endings([Ending("default", handler, succeeded, run, 2.0)] * count, at)


def names(client, query):
    return re.findall(r'<tr id="handler-(.*?)"', client.get(f"/jobs/handlers?{query}").text)


def test_each_period_has_its_own_figures_and_each_column_orders_them(viewer):
    now = timezone.now()
    ended("busy", 90, now), ended("busy", 10, now, succeeded=False), ended("slow", 5, now, run=30)
    ended("yesterday", 7, now - timedelta(hours=5)), ended("last_week", 200, now - timedelta(days=3))
    assert names(viewer, "") == names(viewer, "window=nope&sort=nope") == ["busy", "slow"]
    assert names(viewer, "window=1d") == ["busy", "yesterday", "slow"]
    assert names(viewer, "window=1w&sort=name") == ["busy", "last_week", "slow", "yesterday"]
    assert names(viewer, "sort=run")[0] == "slow" and names(viewer, "window=1w&sort=failures")[0] == "busy"
    busy, slow = viewer.get("/jobs/handlers").context["handlers"]
    assert (busy.runs, busy.failure_rate, busy.is_unhealthy, slow.is_unhealthy) == (100, "10.0%", True, False)
    assert all(27 <= float(span.removesuffix(" s")) <= 33 for span in slow.run)


def test_a_handler_leads_to_its_slowest_jobs_and_to_those_that_failed(viewer):
    jobs, [failed], _ = shop.completed(3), shop.failed(), shop.completed(handler=shop.mail)
    for job, seconds in zip(jobs, (5, 9, 7), strict=True):
        Job.objects.filter(id=job.id).update(stored_started=F("finished") - timedelta(seconds=seconds))
    text = viewer.get("/jobs/handlers").text
    slowest = unescape(re.search(r'href="([^"]*)">Slowest jobs', text)[1])
    assert listed(viewer, slowest) == [str(job.id) for job in (jobs[1], jobs[2], jobs[0], failed)]
    assert listed(viewer, unescape(re.search(r'href="([^"]*)"><b>25.0%', text)[1])) == [str(failed.id)]


@pytest.mark.parametrize(("per_minute", "text"), [(90_000, "1,500/s"), (59, "59/min"), (0.05, "3/h")])
def test_a_rate_is_in_a_unit_that_has_at_least_one(per_minute, text):
    assert wording.rate(per_minute) == text


@pytest.mark.parametrize(("milliseconds", "text"), [(0.21, "0.2 ms"), (675, "675 ms"), (212_000, "3.5 min")])
def test_a_percentile_is_in_one_unit(milliseconds, text):
    assert wording.estimate(milliseconds) == text


@pytest.mark.once
def test_the_charts_tell_apart_the_two_halves_of_a_repeated_hour(page, settings, monkeypatch):
    settings.TIME_ZONE = "Europe/Paris"
    clocks_go_back = datetime(2036, 10, 26, 1, 0, tzinfo=UTC)
    (
        ended("charge", 3, clocks_go_back - timedelta(minutes=20)),
        ended("charge", 5, clocks_go_back + timedelta(minutes=40)),
    )
    page.goto("/jobs/queues")
    # Only the charts' own clock moves, or the login would expire.
    moved = type("timezone", (), vars(timezone) | {"now": lambda: clocks_go_back + timedelta(minutes=45)})
    monkeypatch.setattr("jobs.admin.chart.timezone", moved)
    day = page.get_by_role("img", name="Last day: 8 completed and 0 failed")
    expect(day.locator("title")).to_have_text(
        ["02:30 CEST: 3 completed, 0 failed", "02:30 CET: 5 completed, 0 failed"]
    )
    expect(page.get_by_role("img", name="Last hour: 5 completed and 0 failed")).to_be_visible()
