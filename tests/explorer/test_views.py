"""What the views find and change, on either database."""

import re
from datetime import timedelta
from html import unescape
from uuid import uuid4

import pytest
from django.db.models import F

from jobs.admin import excerpts, wording
from jobs.models import Job, Worker, WorkItem
from jobs.testing import run_jobs
from jobs.transfer import import_records
from tests.explorer import shop


def listed(client, address):
    return re.findall(r'<tr id="job-(.*?)"', client.get(address).text)


def ids(*jobs):
    return [str(job.id) for job in jobs]


def confirm(client, filters, action):
    return client.get(f"/jobs/matches/confirm?{filters}&action={action}").json()


def finish(client, step):
    while step["token"]:
        step = client.post("/jobs/matches/step", {"token": step["token"]}).json()
    return step["message"]


def test_cancelled_and_deleted_jobs_show_only_by_search_or_id(operator):
    old, new = shop.delayed(), shop.delayed()
    cancelled, deleted = shop.after("cancel", shop.delayed()), shop.after("delete", shop.completed()[0])
    assert listed(operator, "/jobs") == ids(new, old)
    assert listed(operator, "/jobs?q=handler:charge") == ids(deleted, cancelled, new, old)
    assert "were erased" in operator.get(f"/jobs/{deleted.id}").text


def test_a_link_with_a_search_and_no_queue_covers_all_queues(operator):
    first, second = shop.delayed(label="x"), shop.mail.using(label="x").enqueue()
    assert listed(operator, "/jobs") == ids(first)
    assert listed(operator, "/jobs?q=label:x") == ids(second, first)


def test_the_id_of_a_work_item_opens_it_in_its_job(operator):
    job = shop.delayed()
    item = job.work_items.get()
    assert operator.get(f"/jobs/{item.id}").url == f"/jobs/{job.id}?item={item.id}"


def test_progress_shows_in_the_row_and_the_inspector(operator):
    job = shop.active()
    WorkItem.objects.update(progress_done=3, progress_total=4)
    assert '<progress max="100" value="75"' in operator.get("/jobs").text
    assert "3 of 4" in operator.get(f"/jobs/{job.id}").text


def test_a_retry_stops_a_handler_only_from_a_row_shown_as_active(operator):
    job = shop.active()
    for shown, message in (("failed", "0 retried, 1 not eligible / failed"), ("running", "1 retried")):
        answer = operator.post("/jobs/act", {"action": "retry", "jobs": f"{job.id}:{shown}"}).json()
        assert answer["message"] == message


def test_a_retry_that_would_collide_names_the_twin(operator):
    [job], twin = shop.failed(unique_key="k"), shop.delayed(unique_key="k")
    [reason] = operator.post("/jobs/act", {"action": "retry", "jobs": f"{job.id}:failed"}).json()["reasons"]
    assert str(twin.id) in reason


@pytest.mark.parametrize("filters", ["queue=", "q=state:failed+queue:billing", "q=a+AND+b+OR+c"])
def test_a_blank_or_ambiguous_search_cannot_be_acted_on(operator, filters):
    shop.failed()
    assert list(confirm(operator, filters, "cancel")) == ["refusal"]


def test_all_matches_means_those_that_were_confirmed(operator):
    kept, changed = shop.failed(2, label="x")
    shop.completed(label="x")
    later = shop.charge.using(label="x", delay=60).enqueue(error="late")
    confirmed = confirm(operator, "q=label:x", "retry")
    assert (confirmed["total"], confirmed["scope"]["Left alone"]) == (2, "2 that cannot be retried")
    shop.after("retry", changed)
    run_jobs(delayed=True)
    assert finish(operator, confirmed) == "1 retried, 3 not eligible / failed"
    assert shop.states([kept, changed, later]) == ["ready", "failed", "failed"]


def test_the_confirmation_counts_only_jobs_that_the_action_fits(operator):
    shop.delayed(), shop.delayed(), shop.mail.enqueue(), shop.charge.using(schedule="@daily").enqueue()
    confirmed = confirm(operator, "queue=billing&status=waiting", "discard")
    assert confirmed["total"] == 2
    assert finish(operator, confirmed) == "2 discarded, 1 not eligible / failed"


def test_failing_all_active_jobs_spares_one_claimed_after_the_confirmation(operator):
    running, waiting = shop.active(), shop.charge.enqueue()
    confirmed = confirm(operator, "status=active", "fail")
    shop.active()
    assert finish(operator, confirmed) == "1 failed"
    assert shop.states([running, waiting]) == ["failed", "running"]


def test_repeating_a_step_does_not_repeat_its_work(operator):
    [job] = shop.completed()
    confirmed = confirm(operator, "status=completed", "requeue")
    finish(operator, confirmed)
    run_jobs()
    finish(operator, confirmed)
    assert job.history.count() == 1


def test_each_group_of_failures_retries_its_own_jobs_and_no_others(operator):
    for error in ("order 1 is late", "order 22 is late", "Order 3 is late", 'a "*" \\ b', "a * b", "é İ"):
        shop.failed(error=error)
    shop.failed(error="order 4 is late", handler=shop.mail)
    import_records([{"job_id": str(uuid4()), "state": "failed", "handler": "charge"}])
    Job.objects.filter(error__contains="order 1").update(updated=F("updated") - timedelta(hours=2))
    page = operator.get("/jobs/failures")
    groups = page.context["groups"]
    assert [group["jobs"] for group in groups] == [2, 1, 1, 1, 1, 1, 1]
    assert groups[0]["latest"]["updated"] - groups[0]["first_seen"] > timedelta(hours=2)
    for group in groups:
        assert finish(operator, confirm(operator, group["filters"], "retry")) == f"{group['jobs']} retried"


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (0, "<1 ms"),
        (0.25, "250 ms"),
        (59.99, "59.9 s"),
        (60, "1 min"),
        (3725, "1 h 2 min"),
        (90_000, "1 d 1 h"),
    ],
)
def test_spans_read_as_people_say_them(seconds, text):
    assert wording.span(timedelta(seconds=seconds)) == text


def test_a_handlers_name_in_the_search_bar_leads_to_its_jobs(operator):
    job = shop.delayed()
    suggestion = re.search(r'Try <a href="(.*?)"', operator.get("/jobs?q=charge").text)[1]
    assert listed(operator, "/jobs" + unescape(suggestion)) == ids(job)


def test_a_traceback_without_library_frames_keeps_the_errors_of_a_group():
    own = '    |   File "/srv/shop/tasks.py", line 9, in charge\n    |     client.post()\n'
    library = '    |   File "/srv/site-packages/client.py", line 3, in post\n    |     send()\n'
    error = "    | TimeoutError: no reply\n"
    assert excerpts.application_frames(own + library + error) == own + error


def test_the_end_of_an_id_finds_its_job(operator):
    job, _ = shop.completed(2)
    address = operator.get("/jobs/inspector", {"id": f"…{job.id.hex[-8:]}"})["Location"]
    assert listed(operator, address) == [str(job.id)]


def test_a_failure_among_many_children_shows_its_traceback(operator):
    job = shop.collect.using(query={"pages": 30}).enqueue()
    run_jobs()
    opened = re.search("<details[^>]* open>(.*?)</details>", operator.get(f"/jobs/{job.id}").text, re.DOTALL)
    assert "Traceback" in opened[1] and "page 2 is gone" in opened[1]


def test_a_cancelled_schedule_that_is_still_declared_says_how_to_bring_it_back(operator):
    job = shop.after("cancel", shop.charge.using(schedule="@daily").enqueue())
    Job.objects.update(recurring="nightly")
    shop.live_worker("charge")
    assert listed(operator, "/jobs/schedules") == []
    Worker.objects.update(recurring=["nightly"])
    assert listed(operator, "/jobs/schedules") == [str(job.id)]
    assert "To bring it back" in operator.get("/jobs/schedules").text
