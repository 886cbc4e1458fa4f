"""Acting on jobs in Chromium: one row, a selection, and all that match."""

import re
from uuid import uuid4

import pytest
from django.db.models import Count
from playwright.sync_api import expect

from jobs.admin import matches
from jobs.models import Job
from jobs.transfer import import_records
from tests.explorer import shop
from tests.explorer.screen import button, link, next_refresh, row, rows, search, search_box, tick, tick_page

pytestmark = pytest.mark.once


def status(page):
    return page.get_by_role("status")


def toolbar(page):
    return page.get_by_role("toolbar")


def held_requests(page, pattern):
    held = []
    page.route(pattern, lambda route: held.append(route))
    return held


def test_each_state_offers_its_own_actions_and_they_work(page):
    periodic = shop.charge.using(schedule="@yearly")
    cases = [
        (shop.failed()[0], "Retry Cancel Delete", "Retry", "retried", "ready"),
        (shop.completed()[0], "Requeue Delete", "Requeue", "requeued", "ready"),
        (shop.active(), "Retry Fail Cancel", "Retry", "retried", "ready"),
        (shop.delayed(), "Promote Discard Cancel", "Promote", "promoted", "ready"),
        (
            shop.charge.using(ready=False).enqueue(),
            "Promote Discard Cancel",
            "Discard",
            "discarded",
            "discarded",
        ),
        (periodic.enqueue(), "Promote Disable Cancel", "Disable", "disabled", "disabled"),
        (shop.after("disable", periodic.enqueue()), "Enable Cancel", "Enable", "enabled", "scheduled"),
    ]
    page.goto("/jobs?queue=billing&q=handler:charge")
    for job, offered, chosen, past, state in cases:
        expect(row(page, job).get_by_role("button")).to_have_text(offered.split())
        button(row(page, job), chosen).click()
        expect(row(page, job)).to_have_attribute("data-state", state)
        expect(status(page)).to_have_text(f"1 {past}")
    expect(search_box(page)).to_have_value("handler:charge")


def test_fail_cancel_and_delete_ask_first(page):
    [ended], running, waiting = shop.completed(), shop.active(), shop.delayed()
    page.goto("/jobs")
    for job, name, past in (
        (running, "Fail", "failed"),
        (waiting, "Cancel", "cancelled"),
        (ended, "Delete", "deleted"),
    ):
        button(row(page, job), name).click()
        expect(page.get_by_role("dialog")).to_contain_text(str(job.id))
        page.keyboard.press("Escape")
        assert not job.history.exists()
        button(row(page, job), name).click()
        button(page.get_by_role("dialog"), f"{name} 1 job").click()
        expect(status(page)).to_have_text(f"1 {past}")
    expect(rows(page)).to_have_count(1)


def test_a_busy_row_is_disabled_until_its_action_finishes(page):
    busy, other = shop.failed(2)
    page.goto("/jobs")
    held = held_requests(page, "**/act")
    button(row(page, busy), "Retry").click()
    expect(row(page, shop.delayed())).to_be_visible()
    expect(button(row(page, busy), "Cancel")).to_be_disabled()
    expect(button(row(page, other), "Cancel")).to_be_enabled()
    held[0].continue_()
    expect(button(row(page, busy), "Discard")).to_be_enabled()


def test_the_toolbar_offers_what_fits_any_job_and_reports_the_rest(page):
    failed, done = shop.failed(3), shop.completed(2)
    page.goto("/jobs")
    tick_page(page)
    expect(toolbar(page)).to_contain_text("5 selected")
    expect(toolbar(page).locator("[data-action]:visible")).to_have_text(
        ["Retry", "Requeue", "Cancel", "Delete"]
    )
    button(toolbar(page), "Retry").click()
    expect(status(page)).to_have_text("3 retried, 2 not eligible / failed")
    page.get_by_text("Why?").click()
    expect(page.get_by_text(re.compile(f"…{done[0].id.hex[-8:]}.*: it is completed$"))).to_be_visible()
    expect(toolbar(page)).to_be_hidden()
    tick(page, *failed)
    button(toolbar(page), "Cancel").click()
    expect(page.get_by_role("dialog")).to_contain_text("cannot be undone")
    button(page.get_by_role("dialog"), "Cancel 3 jobs").click()
    expect(status(page)).to_have_text("3 cancelled")
    shop.after("delete", done[0])
    search(page, "state:deleted")
    expect(rows(page)).to_have_count(1)
    tick_page(page)
    expect(toolbar(page).get_by_text("No actions apply to the selected job states.")).to_be_visible()


def test_an_action_reaches_ticked_jobs_that_left_the_page_but_not_changed_ones(page):
    pushed_off, changed = shop.failed(2)
    page.goto("/jobs")
    tick(page, pushed_off, changed)
    shop.after("retry", changed)
    shop.charge.using(delay=60).enqueue_many([()] * 25)
    expect(row(page, pushed_off)).to_have_count(0)
    button(toolbar(page), "Cancel").click()
    button(page.get_by_role("dialog"), "Cancel 2 jobs").click()
    expect(status(page)).to_have_text("1 cancelled, 1 not eligible / failed")
    assert shop.states([pushed_off, changed]) == ["cancelled", "ready"]


def test_select_all_matching_keeps_to_the_queue_the_status_and_the_search(page):
    wanted = shop.failed(30, label="spring")
    spared = [*shop.failed(), *shop.failed(handler=shop.mail, label="spring"), shop.delayed(label="spring")]
    page.goto("/jobs?queue=billing&status=failed&q=label:spring")
    tick_page(page)
    button(toolbar(page), "Select all 30 matching").click()
    expect(toolbar(page)).to_contain_text("All 30 matching selected")
    button(toolbar(page), "Cancel").click()
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("billing.*failed.*label:spring"))
    spared += shop.failed(label="spring")
    button(page.get_by_role("dialog"), "Cancel 30 jobs").click()
    expect(status(page)).to_have_text("30 cancelled")
    assert set(shop.states(wanted)) == {"cancelled"}
    assert "cancelled" not in shop.states(spared)


def test_an_action_on_all_matches_shows_progress_and_can_be_stopped_and_repeated(page, monkeypatch):
    monkeypatch.setattr(matches, "JOBS_PER_ROUND", 2)
    monkeypatch.setattr(matches, "STEP_SECONDS", 0)
    jobs = shop.failed(7)
    page.goto("/jobs/failures")
    button(page, "Retry all 7").click()
    steps = []

    def let_only_the_first_through(route):
        steps.append(route)
        if len(steps) == 1:
            route.continue_()

    page.route("**/step", let_only_the_first_through)
    button(page.get_by_role("dialog"), "Retry 7 jobs").click()
    expect(page.get_by_role("dialog")).to_contain_text("2 of 7 jobs done")
    expect(page.get_by_role("dialog").get_by_role("progressbar")).to_have_attribute("value", "2")
    button(page, "Stop").click()
    steps[1].continue_()
    expect(status(page)).to_contain_text("4 retried, then stopped")
    page.unroute_all()
    button(page, "Retry all 3").click()
    button(page.get_by_role("dialog"), "Retry 3 jobs").click()
    expect(status(page)).to_have_text("3 retried")
    assert [job.history.count() for job in jobs] == [1] * 7


def test_after_a_bad_deploy_a_newcomer_finds_the_cause_and_retries_exactly_those_jobs(page, settings):
    def failures(count, handler, error):
        record = {"state": "failed", "queue": "mailers", "handler": handler}
        return (record | {"job_id": str(uuid4()), "error": error.format(n)} for n in range(count))

    shop.failed(2)
    import_records(failures(40_000, "mail", "KeyError: no template for order {}"))
    import_records(failures(30, "mail", "TimeoutError: after {} ms"))
    import_records(failures(5, "charge", "KeyError: no template for order {}"))
    settings.JOBS_REFRESH_SECONDS = 3
    page.goto("/jobs")
    link(page, "Failures 40,037").click()
    cause = page.locator("#failures tbody tr").first
    expect(cause).to_contain_text(re.compile(r"40,000\s+mail\s+KeyError: no template for order #"))
    button(cause, "Retry all 40,000").click()
    button(page.get_by_role("dialog"), "Retry 40,000 jobs").click()
    expect(status(page)).to_have_text("40,000 retried", timeout=120_000)
    expect(page.get_by_text("37 failed jobs, 3 causes")).to_be_visible()
    retried = Job.objects.filter(stored_state="ready").values_list("handler").annotate(Count("id"))
    assert list(retried) == [("mail", 40_000)]


def test_a_confirmation_counts_what_fits_and_warns_that_schedules_end(page):
    shop.completed(2)
    shop.charge.using(delay=3600).enqueue_many([()] * 30)
    schedule = shop.charge.using(schedule="@yearly").enqueue()
    [done] = shop.completed()
    page.goto("/jobs?queue=billing")
    tick(page, schedule, done)
    button(toolbar(page), "Cancel").click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text(re.compile("Cancel 1 job.*ends a schedule for good.*1 that", re.DOTALL))
    page.keyboard.press("Escape")
    button(toolbar(page), "Select all 34 matching").click()
    expect(toolbar(page)).to_contain_text("All 34 matching selected")
    button(toolbar(page), "Cancel").click()
    expect(dialog).to_contain_text(re.compile("Cancel 31 jobs.*ends a schedule for good", re.DOTALL))


def test_a_slow_double_click_acts_on_one_job(page):
    older, newer = shop.failed(2)
    page.goto("/jobs?status=failed")
    button(row(page, newer), "Retry").click()
    expect(row(page, newer)).to_be_hidden()
    button(row(page, older), "Retry").dispatch_event("click", {"detail": 2})
    next_refresh(page)
    assert shop.states([older, newer]) == ["failed", "ready"]


def test_the_toolbar_says_which_selected_jobs_are_out_of_sight(page):
    removed, hidden, shown = shop.failed(3)
    page.goto("/jobs")
    tick_page(page)
    shop.after("delete", removed)
    page.get_by_label("Filter this page by ID").fill(shown.id.hex[-8:])
    expect(toolbar(page)).to_contain_text("including 1 hidden by the ID filter and 1 no longer on this page")
    button(toolbar(page), "Deselect those").click()
    expect(toolbar(page)).to_contain_text("1 selected")
    button(toolbar(page), "Retry").click()
    expect(status(page)).to_have_text("1 retried")
    assert shop.states([hidden, shown]) == ["failed", "ready"]


def test_unticking_a_row_leaves_all_other_matches_selected(page):
    *others, spared = shop.failed(30)
    page.goto("/jobs?status=failed")
    tick_page(page)
    button(toolbar(page), "Select all 30 matching").click()
    expect(toolbar(page)).to_contain_text("All 30 matching selected")
    row(page, spared).get_by_role("checkbox").uncheck()
    expect(toolbar(page)).to_contain_text("All 30 matching selected, except 1")
    button(toolbar(page), "Retry").click()
    button(page.get_by_role("dialog"), "Retry 29 jobs").click()
    expect(status(page)).to_have_text("29 retried")
    assert shop.states([*others, spared]) == ["ready"] * 29 + ["failed"]


def test_an_action_works_after_a_new_login_in_another_tab(page):
    [job] = shop.failed()
    page.goto("/jobs")
    page.get_by_label("Refresh interval").select_option("off")
    other = page.context.new_page()
    other.goto("/admin/")
    button(other, "Log out").click()
    other.goto("/admin/")
    other.get_by_label("Username").fill("operator")
    other.get_by_label("Password").fill("pass")
    button(other, "Log in").click()
    expect(button(other, "Log out")).to_be_visible()
    button(row(page, job), "Retry").click()
    expect(status(page)).to_have_text("1 retried")
    assert len(page.complaints) == 1 and "403" in page.complaints.pop()
