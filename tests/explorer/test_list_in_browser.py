"""The list of jobs in Chromium: what it shows, how it filters, and how it keeps itself fresh."""

import re

import pytest
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from tests.explorer import shop
from tests.explorer.screen import (
    button,
    colour,
    link,
    next_refresh,
    row,
    rows,
    search,
    search_box,
    tick,
)

pytestmark = pytest.mark.once


def card(page, name):
    return page.locator(".card", has=page.get_by_text(name, exact=True)).locator("strong")


def test_the_sidebar_leads_to_an_empty_installation_that_says_how_to_start(page):
    page.goto("/admin/")
    page.locator(".model-job").get_by_role("link", name="Jobs").click()
    expect(page.get_by_text("jobs enqueue greet")).to_be_visible()
    expect(page.locator("#pulse")).to_contain_text("Live")
    expect(page.locator("#nav-sidebar [aria-current]")).to_have_text("Jobs")
    expect(row(page, shop.delayed())).to_be_visible()


def test_cards_describe_the_whole_server_and_change_colour(page):
    shop.completed(19)
    shop.active()
    shop.mail.using(delay=60).enqueue()
    page.goto("/jobs?queue=mailers")
    expect(page.locator(".card strong")).to_have_text(["21", "1", "1", "19", "0", "0.0%"])
    assert [colour(card(page, name)) for name in ("Failed", "Error Rate")] == [None, "green"]
    shop.failed()
    expect(card(page, "Error Rate")).to_have_text("5.0%")
    assert [colour(card(page, name)) for name in ("Failed", "Error Rate")] == ["red", "green"]
    shop.failed()
    expect(card(page, "Failed")).to_have_text("2")
    assert colour(card(page, "Error Rate")) == "red"


def test_a_row_shows_its_job_and_opens_the_inspector(page):
    [job] = shop.failed(job_name="March invoice", label="spring", priority=5)
    low = shop.delayed(priority=-1)
    page.goto("/jobs")
    for text in ("March invoice", "spring", "failed", "HIGH", "1/1", "card 17 was declined", " ms"):
        expect(row(page, job)).to_contain_text(text)
    expect(row(page, low)).to_contain_text(re.compile(r"delayed.*LOW.*—", re.DOTALL))
    expect(link(row(page, job), str(job.id))).to_have_attribute("title", str(job.id))
    link(row(page, job), "Inspect").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("March invoice")


def test_queue_and_status_live_in_the_address(page):
    [failed], waiting, mail = shop.failed(), shop.delayed(), shop.mail.enqueue()
    page.goto("/jobs")
    expect(page.get_by_label("Queue", exact=True)).to_have_value("billing")
    expect(page).to_have_url(re.compile(r"\?queue=billing$"))
    page.locator("#status-failed").click()
    expect(rows(page)).to_contain_text([str(failed.id)])
    expect(rows(page)).to_have_count(1)
    page.locator("#status-waiting").click()
    expect(row(page, waiting)).to_be_visible()
    page.get_by_label("Queue", exact=True).select_option("All queues")
    expect(rows(page)).to_contain_text([str(mail.id), str(waiting.id)])
    expect(page).to_have_url(re.compile(r"\?queue=&status=waiting$"))
    page.go_back()
    expect(rows(page)).to_have_count(1)
    expect(page.get_by_label("Queue", exact=True)).to_have_value("billing")
    page.goto("/jobs?queue=mailers")
    expect(page.get_by_label("Queue", exact=True)).to_have_value("mailers")


def test_pages_hold_25_and_the_id_filter_searches_only_one(page):
    oldest, *_, newest = (shop.delayed() for _ in range(26))
    page.goto("/jobs")
    expect(rows(page)).to_have_count(25)
    by_id = page.get_by_label("Filter this page by ID")
    by_id.fill(str(newest.id)[-12:].upper())
    next_refresh(page)
    expect(rows(page)).to_have_count(1)
    by_id.fill(str(oldest.id)[-12:])
    expect(page.get_by_text("No ID on this page")).to_be_visible()
    link(page, "Next").click()
    expect(rows(page)).to_contain_text([str(oldest.id)])
    expect(button(page, "Next")).to_be_disabled()
    expect(page).to_have_url(re.compile("page=2"))
    by_id.fill(str(newest.id))
    expect(page).to_have_url(re.compile(f"/jobs/{newest.id}$"))


def test_a_change_of_view_clears_the_selection(page):
    newest = [shop.delayed() for _ in range(26)][-1]
    page.goto("/jobs")
    for change in (
        page.locator("#status-waiting").click,
        lambda: page.get_by_label("Queue", exact=True).select_option(""),
        lambda: search(page, "handler:charge"),
        link(page, "Next").click,
    ):
        tick(page, newest)
        expect(page.get_by_role("toolbar")).to_contain_text("1 selected")
        change()
        expect(page.get_by_role("toolbar")).to_be_hidden()


def test_a_refresh_disturbs_no_selection_focus_scroll_or_dialog(page):
    jobs = [shop.delayed() for _ in range(20)]
    page.goto("/jobs")
    search_box(page).fill("half typ")
    tick(page, jobs[2])
    top = row(page, jobs[2]).bounding_box()["y"]
    expect(row(page, shop.delayed())).to_be_attached()
    expect(row(page, jobs[2]).get_by_role("checkbox")).to_be_checked()
    expect(row(page, jobs[2]).get_by_role("checkbox")).to_be_focused()
    expect(search_box(page)).to_have_value("half typ")
    assert page.evaluate("scrollY") > 0
    assert row(page, jobs[2]).bounding_box()["y"] == pytest.approx(top, abs=2)
    button(page.get_by_role("toolbar"), "Cancel").click()
    expect(row(page, shop.delayed())).to_be_attached()
    expect(button(page.get_by_role("dialog"), "Go back")).to_be_focused()


def test_an_unreachable_server_brings_a_banner_and_keeps_the_rows(page):
    job = shop.delayed()
    page.goto("/jobs")
    page.get_by_label("Refresh interval").select_option("off")
    page.route("**/jobs?*", lambda route: route.abort())
    page.locator("#status-failed").click()
    expect(page.get_by_role("alert")).to_contain_text("unreachable")
    expect(row(page, job)).to_be_visible()
    page.unroute_all()
    button(page.get_by_role("alert"), "Retry").click()
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(page.get_by_text("No jobs match")).to_be_visible()
    assert all("ERR_FAILED" in complaint for complaint in page.complaints)
    page.complaints.clear()


def test_a_hidden_tab_stops_polling_and_the_interval_is_remembered(page):
    page.clock.install()
    page.goto("/jobs")
    page.get_by_label("Refresh interval").select_option("60")
    page.reload()
    expect(page.get_by_label("Refresh interval")).to_have_value("60")
    set_hidden = """(hidden) => {
        Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    page.evaluate(set_hidden, True)
    page.clock.fast_forward("10:00")
    assert page.evaluate("live.latest") == 0
    job = shop.delayed()
    page.evaluate(set_hidden, False)
    expect(row(page, job)).to_be_visible()


def test_an_expired_login_leads_to_the_login_page_and_back(page):
    page.goto("/jobs?queue=&status=failed")
    Session.objects.all().delete()
    page.get_by_label("Username").fill("operator")
    page.get_by_label("Password").fill("pass")
    button(page, "Log in").click()
    expect(page.locator("#status-failed")).to_have_attribute("aria-current", "true")


def test_the_keyboard_completes_fields_and_values_with_and_between(page):
    [job], _ = shop.failed(), shop.mail.enqueue()
    page.goto("/jobs?queue=")
    page.keyboard.press("/")
    for typed, offered, keys in (
        ("stat", "state", ["Tab"]),
        ("fa", "failed", ["ArrowDown", "Enter"]),
        (" hand", "handler", ["Tab"]),
        ("ch", "charge", ["Tab"]),
    ):
        with page.expect_response(lambda response, typed=typed: f"{typed.strip()}&after" in response.url):
            page.keyboard.type(typed)
        expect(page.locator("#completions code").first).to_contain_text(offered)
        for key in keys:
            page.keyboard.press(key)
    expect(search_box(page)).to_have_value(re.compile(r"^state:failed +AND handler:charge ?$"))
    page.keyboard.press("Enter")
    expect(rows(page)).to_have_count(1)
    expect(row(page, job)).to_be_visible()
    expect(page.get_by_text("1 matching", exact=True)).to_be_visible()


def test_the_search_bar_points_at_errors_and_says_how_it_read_a_space(page):
    shop.failed(label="spring"), shop.failed(), shop.delayed(label="spring")
    page.goto("/jobs")
    search(page, "state:failed AND lable:x")
    expect(page.get_by_role("alert").locator("mark")).to_have_text("lable")
    search(page, "state:failed label:spring")
    expect(page.locator("#reading")).to_contain_text("state:failed OR label:spring")
    expect(rows(page)).to_have_count(3)
    link(page, "Match all of these instead").click()
    expect(search_box(page)).to_have_value("state:failed AND label:spring")
    expect(rows(page)).to_have_count(1)


def test_clicking_a_handler_label_tag_or_error_refines_the_search(page):
    described = {"label": 'a "b" & c', "tags": ["eu"]}
    [job] = shop.failed(**described)
    shop.failed(error="other", **described), shop.failed(label=described["label"]), shop.failed()
    shop.failed(handler=shop.mail)
    page.goto("/jobs?queue=")
    for left, name in ((4, "charge"), (3, 'a "b" & c'), (2, "eu"), (1, "ValueError: card 17 was declined")):
        link(row(page, job), name).click()
        expect(rows(page)).to_have_count(left)
    page.reload()
    expect(rows(page)).to_have_count(1)
    expect(search_box(page)).to_have_value(re.compile("^handler:.* AND label:.* AND tags:.* AND error_kind:"))


def test_a_search_leaves_a_queue_that_nobody_chose_and_its_count_stays_true(page):
    shop.completed()
    shop.failed(2, handler=shop.mail)
    page.goto("/jobs")
    search(page, "state:failed")
    expect(page.get_by_text("2 matching", exact=True)).to_be_visible()
    shop.failed(30, handler=shop.mail)
    expect(page.get_by_text("32 matching", exact=True)).to_be_visible()
    page.goto("/jobs?queue=billing")
    search(page, "state:failed")
    expect(page.get_by_text("0 matching", exact=True)).to_be_visible()


def test_keys_that_come_before_the_completions_are_not_swallowed(page):
    [job], _ = shop.failed(), shop.mail.enqueue()
    page.goto("/jobs?queue=")
    search_box(page).fill("s")
    expect(page.get_by_role("listbox")).to_be_visible()
    held = []
    page.route("**/complete?*", lambda route: held.append(route))
    page.keyboard.type("tat")
    page.keyboard.press("Tab")
    page.keyboard.type("failed")
    page.keyboard.press("Enter")
    expect(search_box(page)).to_have_value("statfailed")
    for route in list(held):
        route.continue_()
    expect(rows(page)).to_contain_text([str(job.id)])
    expect(search_box(page)).to_have_value("state:failed")

    page.unroute_all()
    search_box(page).fill("handler:")
    expect(page.get_by_role("option", name="mail")).to_be_attached()
    search_box(page).press("ArrowDown")
    page.route("**/complete?*", lambda route: held.append(route))
    page.keyboard.type("mail")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("q=handler%3Amail$"))


def test_the_function_of_a_dotted_handler_is_whole_on_a_laptop(page):
    shop.report.using(label="a label of some length", tags=["eu", "us"]).enqueue()
    shop.report.using(job_name="The report for the board of directors").enqueue()
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto("/jobs")
    is_whole = """(text) => {
        const [inner, outer] = [text, text.closest(".handler")].map((each) => each.getBoundingClientRect());
        return inner.left >= outer.left - 1 && inner.right <= outer.right + 1;
    }"""
    functions = page.get_by_text("build_quarterly_report", exact=True).all()
    assert [function.evaluate(is_whole) for function in functions] == [True, True]
