"""A search's histogram and top values, its zone, and what is offered when it finds nothing."""

import re
from datetime import UTC, datetime, timedelta
from html import unescape

import pytest
from playwright.sync_api import expect

from jobs.models import Job
from jobs.searching import facets
from tests.explorer import shop
from tests.explorer.screen import button, listed, rows, search_box

# Paris goes from 03:00 CEST back to 02:00 CET.
CLOCKS_GO_BACK = datetime(2025, 10, 26, 1, 0, tzinfo=UTC)


def created_at(moments):
    jobs = shop.charge.using(delay=60).enqueue_many([()] * len(moments))
    for job, moment in zip(jobs, moments, strict=True):
        Job.objects.filter(id=job.id).update(created=moment)
    return jobs


def bars(client, filters):
    text = client.get(f"/jobs/breakdown?{filters}").text
    return {
        label: unescape(link) for link, label in re.findall(r'<a href="([^"]*)" aria-label="(.*?)"', text)
    }


def test_each_value_leads_to_as_many_jobs_as_it_counts(operator):
    shop.failed(3, label='a "b" & c'), shop.failed(2, handler=shop.mail, error="no route"), shop.completed(4)
    shop.charge.using(ready=False).enqueue()
    text = operator.get("/jobs/breakdown?queue=&q=handler:charge OR handler:mail").text
    values = re.findall(r'<li><a href="([^"]*)".*?<b>(\d+)</b>', text)
    assert len(values) == 2 + 2 + 3 + 1 + 2
    assert [len(listed(operator, f"/jobs{unescape(link)}")) for link, _ in values] == [
        int(n) for _, n in values
    ]


def test_the_bars_of_an_hour_that_comes_twice_are_told_apart_and_lead_to_their_own_jobs(operator, settings):
    settings.TIME_ZONE = "Europe/Paris"
    first, second = created_at([CLOCKS_GO_BACK + timedelta(minutes=minutes) for minutes in (-30, 30)])
    found = {label: listed(operator, f"/jobs{link}") for label, link in bars(operator, "queue=").items()}
    assert found == {"2025-10-26 02:30 CEST: 1": [str(first.id)], "2025-10-26 02:30 CET: 1": [str(second.id)]}


def test_an_estimate_says_that_it_is_one(operator, monkeypatch):
    shop.charge.using(delay=60).enqueue_many([()] * 200)
    assert "estimates" not in operator.get("/jobs/breakdown?queue=").text
    monkeypatch.setattr(facets, "of", lambda *given, real=facets.of: real(*given)._replace(exact=False))
    text = operator.get("/jobs/breakdown?queue=").text
    assert all(words in text for words in ("About 200 jobs", "counts are estimates", "≈200"))


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "Europe/Paris", "Asia/Kathmandu"])
def test_a_time_copied_from_a_row_finds_its_job(operator, settings, zone):
    settings.TIME_ZONE = zone
    jobs = created_at([CLOCKS_GO_BACK + timedelta(minutes=minutes) for minutes in (30, -30, -300)])
    page = operator.get("/jobs").text
    assert f"Times in {zone}" in page
    shown = re.findall(r'<td class="created"><time [^>]*title="(.*?)"', page)
    found = [listed(operator, "/jobs", q=f'created:"{time}"') for time in shown]
    assert found == [[str(job.id)] for job in jobs]
    assert listed(operator, "/jobs", q=f'created:"{shown[2][:19]}"') == [str(jobs[2].id)]


@pytest.mark.parametrize("mistyped", ["q=handler:chrage", "q=queue:biling AND state:waiting", "queue=biling"])
def test_a_mistyped_name_is_corrected(operator, mistyped):
    job = shop.delayed()
    link = re.search(r'Did you mean[^<]*<a href="(.*?)"', operator.get(f"/jobs?{mistyped}").text)[1]
    assert listed(operator, f"/jobs{unescape(link)}") == [str(job.id)]


@pytest.mark.once
def test_the_rows_do_not_wait_and_a_click_or_a_drag_narrows_the_search(page):
    start = datetime(2025, 3, 1, tzinfo=UTC)
    created_at([start + timedelta(minutes=10 * number) for number in range(6)]), shop.mail.enqueue()
    page.goto("/jobs?queue=")
    expect(page.locator("#breakdown")).to_be_hidden()
    held = []
    page.route("**/breakdown?*", lambda route: held.append(route), times=1)
    with page.expect_request("**/breakdown?*"):
        button(page, "Breakdown").click()
    shop.mail.enqueue()
    expect(rows(page)).to_have_count(8)
    held[0].continue_()
    page.locator("#facet-handler").get_by_role("link", name="charge").click()
    expect(rows(page)).to_have_count(6)
    drawn = page.locator("#histogram a[href]")
    expect(drawn).to_have_count(6)
    drawn.nth(3).drag_to(drawn.nth(1))
    expect(rows(page)).to_have_count(3)
    expect(drawn).to_have_count(3)
    drawn.first.click()
    expect(rows(page)).to_have_count(1)
    expect(search_box(page)).to_have_value(re.compile(r"^handler:\S+ AND created:\[[^\[]+}$"))
