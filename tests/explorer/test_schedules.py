"""The Schedules page, failing schedules on Failures, and Reschedule."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from jobs.engine import pauses
from jobs.engine.recurring import Declaration, declaration_id, declare
from jobs.models import Job, Worker
from jobs.testing import run_jobs
from tests.explorer import shop
from tests.explorer.screen import button, listed, row, section, serious_faults


def declared(handler=shop.charge):
    declare([Declaration("nightly", "0 3 * * *", "UTC", handler.fields)])
    return Job.objects.get(id=declaration_id("nightly"))


def schedules(client):
    return section(client, "/jobs/schedules", "schedules")


def reschedule(client, job, **fields):
    return client.post(f"/jobs/{job.id}/reschedule/apply", fields).json()


def test_a_periodic_job_that_fails_is_listed_among_the_failures(operator):
    job = shop.after("promote", shop.charge.using(schedule="@daily").enqueue(error="card 17 was declined"))
    shop.failed()
    page = operator.get("/jobs/failures")
    assert "1 failed job, 1 failing schedule, 2 causes" in page.text and '"tally">2<' in page.text
    [cause] = [cause for cause in page.context["causes"] if cause.group.periodic]
    assert (cause.latest, listed(operator, f"/jobs?{cause.filters}")) == (job.id, [str(job.id)])


def test_a_declaration_whose_job_failed_says_so(operator):
    shop.after("promote", declared(shop.broken))
    assert ">waiting</a>" in schedules(operator)
    run_jobs()
    assert re.search("the printer is on fire.*>failed in ", schedules(operator), re.DOTALL)


def test_it_says_why_a_schedule_will_not_run(operator):
    def warnings():
        return re.findall('class="warn">(.*?)<', schedules(operator))

    job = declared()
    assert warnings() == ["No worker is running, so it does not fire."]
    shop.live_worker("mail")
    assert warnings() == ["No live worker declares this, so it does not fire."]
    Worker.objects.update(recurring={"nightly": ""})
    assert warnings() == ["No live worker can run charge in billing, so its runs wait."]
    Worker.objects.update(handlers=["charge"])
    assert warnings() == []
    pauses.pause("billing", shop.COLLEAGUE)
    Job.objects.update(next_tick=timezone.now() - timedelta(hours=1))
    assert warnings() == ["The queue billing is paused, so its runs wait.", "Its tick is overdue."]
    shop.after("cancel", job)
    assert "To bring it back" in warnings()[0]
    Worker.objects.update(recurring={})
    assert listed(operator, "/jobs/schedules") == []


def test_a_waiting_job_is_moved_to_a_time_in_the_zone_shown(operator, settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    job = shop.delayed()
    previewed = reschedule(operator, job, run_at="2040-01-02T09:00", preview="")
    assert previewed["runs"][0][0] == "Mon 2040-01-02 09:00:00 JST" and not job.history.exists()
    assert reschedule(operator, job, run_at="2040-01-02T09:00", priority="7", queue="low-priority")["ok"]
    stored = Job.objects.values_list("preferred_start_time", "priority", "queue").get()
    assert stored == (datetime(2040, 1, 2, tzinfo=UTC), 7, "low-priority")
    assert "<b>Rescheduled</b> by operator" in operator.get(f"/jobs/{job.id}").text


def test_a_bad_change_is_refused_with_its_reason(operator, viewer_too):
    [ended], job = shop.completed(), shop.delayed()
    for fields in ({"run_at": "soon"}, {"priority": "1.5"}, {"priority": "900"}, {"schedule": "@daily"}, {}):
        assert list(reschedule(operator, job, **fields)) == ["refusal"], fields
    assert list(reschedule(operator, ended, priority="1")) == ["refusal"]
    assert operator.get(f"/jobs/{ended.id}/reschedule").status_code == 400
    assert viewer_too.post(f"/jobs/{job.id}/reschedule/apply", {"priority": "1"}).status_code == 403
    assert "data-reschedule" not in viewer_too.get(f"/jobs/{job.id}").text
    assert not job.history.exists()


@pytest.mark.once
def test_a_declaration_is_previewed_across_a_clock_change_rescheduled_and_reverted(page, settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    job = declared()
    page.goto("/jobs/schedules")
    expect(row(page, job).locator(".next small")).to_contain_text(["12:00:00 JST", "03:00:00 UTC"])
    button(row(page, job), "Reschedule").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Schedule", exact=True).fill("*/90 * * * *")
    expect(dialog.locator(".bad")).to_contain_text("90")
    dialog.get_by_label("Schedule", exact=True).fill("0 9 1 1,7 *")
    dialog.get_by_label("Time zone").fill("Europe/Paris")
    runs = dialog.get_by_role("listitem")
    expect(runs).to_contain_text([re.compile("09:00:00 CES?T")] * 5)
    assert len({re.search("CES?T", text)[0] for text in runs.all_inner_texts()}) == 2
    assert serious_faults(page) == []
    button(dialog, "Reschedule").click()
    expect(row(page, job)).to_contain_text("Differs from the code, which says 0 3 * * *")
    expect(row(page, job).locator(".next")).to_contain_text(
        re.compile("17:00:00 JST.*09:00:00 CET|16:00:00 JST.*09:00:00 CEST")
    )
    button(row(page, job), "Reschedule").click()
    button(dialog, "Revert to the code").click()
    expect(row(page, job)).not_to_contain_text("Differs")
    assert (Job.objects.get().schedule, job.history.count()) == ("0 3 * * *", 2)
