"""The other pages in Chromium, and the accessibility of them all."""

import pytest
from playwright.sync_api import expect

from jobs.models import Job
from jobs.stats import queues
from jobs.testing import run_jobs
from tests.explorer import shop
from tests.explorer.screen import button, link, next_refresh, row, search_box, serious_faults, tick_page

pytestmark = pytest.mark.once


def test_the_inspector_looks_up_a_job_and_tells_its_story(page):
    job = shop.sign_in.enqueue("ada", "hunter2")
    run_jobs(delayed=True)
    page.goto("/jobs/inspector")
    page.get_by_label("Job or work item ID").fill(f" {job.id} ")
    page.keyboard.press("Enter")
    expect(page.locator("#attempts h3")).to_have_text(["Attempt 2", "Attempt 1"])
    own_frames, all_frames = (page.locator(".attempt details").nth(index) for index in (0, 1))
    expect(own_frames.locator("pre")).to_contain_text("shop.py")
    expect(own_frames).not_to_contain_text("decoder.py")
    all_frames.locator("summary").click()
    next_refresh(page)
    expect(all_frames.get_by_text("decoder.py")).to_be_visible()
    button(page, "Retry").click()
    expect(page.locator("#history")).to_contain_text("Retried by operator through admin")
    expect(page.locator("#heading .badge")).to_have_text("waiting")


def test_the_tree_of_work_items_is_paged_and_opens_a_branch(page):
    job = shop.collect.using(query={"pages": 30}).enqueue()
    run_jobs()
    page.goto(f"/jobs/{job.id}")
    items = page.locator("#items tbody tr")
    expect(page.locator("#progress")).to_contain_text("31 of 32 work items completed")
    expect(page.locator("#fields")).to_contain_text("Documents300")
    expect(items).to_have_count(1 + 25)
    link(page.locator("#items"), "Next").click()
    expect(items).to_have_count(1 + 5)
    link(page.locator("#items"), "Failed 1").click()
    expect(items).to_contain_text(["page 2 is gone"])
    link(page.locator("#items"), "Tree").click()
    items.filter(has=page.get_by_text("provider-1", exact=True)).get_by_role("link").click()
    expect(items).to_contain_text(["execution 1", "provider-1", "appendix"])
    expect(page.locator("#value-args pre")).to_have_text("[ 1 ]")


def test_queues_pause_and_warn_of_work_that_no_worker_can_take(page):
    shop.active(), shop.mail.enqueue()
    shop.live_worker("charge")
    page.goto("/jobs/queues")
    expect(page.locator("#unserved")).to_contain_text("1 × mail in mailers")
    expect(link(page.locator("#workers"), "charge")).to_be_visible()
    button(page.locator("#queue-mailers"), "Pause").click()
    expect(page.locator("#queue-mailers")).to_contain_text("by operator")
    assert list(queues.paused()) == ["mailers"]
    button(page.locator("#queue-mailers"), "Resume").click()
    expect(page.get_by_role("status")).to_have_text("Queue mailers resumed")
    run_jobs()
    expect(page.locator("#unserved")).to_be_hidden()
    expect(page.get_by_role("img", name="Last hour: 1 completed and 0 failed")).to_be_visible()


def test_a_schedule_runs_now_and_is_disabled(page):
    job = shop.charge.using(schedule="0 3 1 1 *", timezone="Europe/Paris").enqueue()
    page.goto("/jobs/schedules")
    for text in ("At 03:00 on January 1", "Europe/Paris", "never"):
        expect(row(page, job)).to_contain_text(text)
    button(row(page, job), "Run now").click()
    expect(row(page, job)).to_contain_text("under way")
    run_jobs()
    expect(row(page, job)).to_contain_text("completed in")
    button(row(page, job), "Disable").click()
    expect(button(row(page, job), "Enable")).to_be_visible()


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 390)])
def test_no_page_has_a_serious_accessibility_fault_or_scrolls_sideways(page, settings, scheme, width):
    fanned_out = shop.collect.using(query={"pages": 3}, label="x" * 255, job_name="y" * 255).enqueue()
    workflow = shop.extract.enqueue(20)
    shop.failed(error="z" * 5000, priority=1, label="spring", tags=list("abcde")), shop.completed(priority=-1)
    shop.active(), shop.mail.enqueue(), shop.charge.using(schedule="@daily").enqueue()
    shop.live_worker("charge")
    waiting = Job.objects.get(stored_state="notReady")
    settings.JOBS_REFRESH_SECONDS = 60
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    faults = []

    def check():
        faults.extend(serious_faults(page))
        assert page.evaluate("document.documentElement.scrollWidth") <= width, page.url

    page.goto("/jobs?queue=")
    tick_page(page)
    search_box(page).press("ArrowDown")
    expect(page.get_by_role("listbox")).to_be_visible()
    check()
    search_box(page).press("Escape")
    button(page.get_by_role("toolbar"), "Cancel").click()
    check()
    page.goto("/jobs?queue=")
    button(page, "Breakdown").click()
    expect(page.locator("#histogram")).to_be_visible()
    check()
    tabs = ("/failures", "/handlers", "/queues", "/schedules", "/inspector?id=x")
    for path in ("?q=lable:x", *tabs, f"/{fanned_out.id}", f"/{waiting.id}", f"/workflows/{workflow.id}"):
        page.goto(f"/jobs{path}")
        check()
    assert faults == []
