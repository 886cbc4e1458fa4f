"""The explorer in Chromium, beside a real `rqworker` on PostgreSQL."""

import pytest
from playwright.sync_api import expect

from tests.explorer import shop
from tests.explorer.screen import button, link, row, rows

pytestmark = pytest.mark.postgres

TASKS = """
import logging, time
from pathlib import Path
from rq import get_current_job
from jobs import current, job

@job(name="charge", queue="billing")
def charge():
    for line in range(60):
        logging.info("line %s", line)
    current().progress(1, 4, "Waiting for the bank")
    while not Path("go").exists():
        time.sleep(0.02)
    logging.info("the bank answered")
    while True:
        time.sleep(0.02)

def sync(zone):
    get_current_job().meta["records"] = 42
    get_current_job().save_meta()
    if not Path("go").exists():
        raise LookupError(f"no zone {zone}")
    while not Path("finish").exists():
        time.sleep(0.02)
"""
ENQUEUE = (
    "import django_rq; django_rq.get_queue('low-priority').enqueue('served.sync', 'eu', job_id='sync-eu')"
)


@pytest.fixture
def served(site, redis_url, settings):
    settings.RQ_QUEUES = {"low-priority": {"URL": redis_url}}
    site.env["REDIS_URL"] = redis_url
    site.write_module("served", TASKS)
    site.start("rqworker", "billing", "low-priority")
    return site


def test_a_running_jobs_log_and_progress_are_live_until_it_is_failed(served, page):
    job = shop.charge.enqueue()
    page.goto("/jobs")
    expect(row(page, job)).to_contain_text("Waiting for the bank", timeout=60_000)
    link(row(page, job), "Inspect").click()
    expect(page.locator("#progress")).to_contain_text("1 of 4")
    log = page.locator("#attempts pre")
    expect(log).to_contain_text("line 59")
    (served.folder / "go").touch()
    expect(log).to_contain_text("the bank answered")
    assert log.evaluate("(e) => e.scrollTop > 0 && e.scrollHeight - e.scrollTop - e.clientHeight < 2")
    button(page.locator("#heading"), "Fail").click()
    button(page.get_by_role("dialog"), "Fail 1 job").click()
    expect(page.locator("#heading .badge")).to_have_text("failed")
    expect(log).to_contain_text("the bank answered")


def test_an_rq_job_is_found_inspected_and_retried_like_any_other(served, page):
    served.run("shell", "-c", ENQUEUE)
    page.goto("/jobs/failures")
    expect(page.locator("#failures")).to_contain_text("served.sync", timeout=60_000)
    page.goto("/jobs/inspector?id=sync-eu")
    expect(page.locator("#fields")).to_contain_text("RQ job IDsync-eu")
    expect(page.locator("#value-metadata")).to_contain_text('"records": 42')
    expect(page.locator("#attempts")).to_contain_text("LookupError: no zone eu")
    link(page.locator("#fields"), "low-priority").click()
    (served.folder / "go").touch()
    button(rows(page), "Retry").click()
    expect(page.get_by_role("status")).to_have_text("1 retried")
    expect(rows(page).locator(".badge")).to_have_text("active", timeout=60_000)
    page.goto("/jobs/queues")
    link(page.locator("#workers"), "1 RQ job").click()
    button(rows(page), "Retry").click()
    page.get_by_text("Why?").click()
    expect(page.locator("#reasons")).to_contain_text("RQ cannot put back a job that is running")
    (served.folder / "finish").touch()
    page.locator("#status-completed").click()
    expect(rows(page)).to_contain_text(["served.sync"])
