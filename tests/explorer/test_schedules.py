"""The Schedules page, failing schedules on Failures, and Reschedule."""

import re
from datetime import timedelta

from django.utils import timezone

from jobs.engine import pauses
from jobs.engine.recurring import Declaration, declaration_id, declare
from jobs.models import Job, Worker
from jobs.testing import run_jobs
from tests.explorer import shop
from tests.explorer.screen import listed, section


def declared(handler=shop.charge):
    declare([Declaration("nightly", "0 3 * * *", "UTC", handler.fields)])
    return Job.objects.get(id=declaration_id("nightly"))


def schedules(client):
    return section(client, "/jobs/schedules", "schedules")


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
