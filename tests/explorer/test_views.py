"""What the views find and change, on either database."""

import re
from datetime import timedelta
from html import unescape
from uuid import uuid4

import pytest
from django.db.models import F

from jobs.admin import excerpts, wording
from jobs.admin.refusals import Refusals
from jobs.models import Job
from jobs.testing import run_jobs
from jobs.transfer import import_records
from tests.explorer import shop
from tests.explorer.screen import listed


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
    job = shop.gather.enqueue()
    run_jobs()
    item = job.work_items.exclude(parent=None).first()
    assert operator.get(f"/jobs/{item.id}").url == f"/jobs/{job.id}?item={item.id}"


def test_progress_shows_in_the_row_and_the_inspector(operator):
    job = shop.charge.enqueue()
    shop.show_progress(shop.claim("billing"), 3, 4, "Nearly there")
    assert '<progress max="100" value="75"' in operator.get("/jobs").text
    assert all("Nearly there" in operator.get(path).text for path in ("/jobs", f"/jobs/{job.id}"))
    assert "3 of 4" in operator.get(f"/jobs/{job.id}").text


def test_a_retry_stops_a_handler_only_from_a_row_shown_as_active(operator):
    job = shop.active()
    for shown, message in (("failed", "0 retried, 1 not eligible / failed"), ("running", "1 retried")):
        answer = operator.post("/jobs/act", {"action": "retry", "jobs": f"{job.id}:{shown}"}).json()
        assert answer["message"] == message


def test_a_retry_that_would_collide_names_the_other_job(operator):
    [job], other = shop.failed(unique_key="k"), shop.delayed(unique_key="k")
    [reason] = operator.post("/jobs/act", {"action": "retry", "jobs": f"{job.id}:failed"}).json()["reasons"]
    assert str(other.id) in reason


@pytest.mark.parametrize("filters", ["queue=", "q=state:failed+queue:billing", "q=a+AND+b+OR+c"])
def test_a_blank_or_ambiguous_search_cannot_be_acted_on(operator, filters):
    shop.failed()
    assert list(confirm(operator, filters, "cancel")) == ["refusal"]


def test_all_matches_means_those_that_were_confirmed(operator):
    same, changed = shop.failed(2, label="x")
    shop.completed(label="x")
    later = shop.charge.using(label="x", delay=60).enqueue(error="late")
    confirmed = confirm(operator, "q=label:x", "retry")
    assert (confirmed["total"], confirmed["scope"]["Left alone"]) == (2, "2 that cannot be retried")
    shop.after("retry", changed)
    run_jobs(delayed=True)
    assert finish(operator, confirmed) == "1 retried, 3 not eligible / failed"
    assert shop.states([same, changed, later]) == ["ready", "failed", "failed"]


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
    causes = page.context["causes"]
    assert [cause.group.jobs for cause in causes] == [2, 1, 1, 1, 1, 1, 1]
    assert causes[0].last_seen - causes[0].first_seen > timedelta(hours=2)
    for cause in causes:
        assert finish(operator, confirm(operator, cause.filters, "retry")) == f"{cause.group.jobs} retried"


def test_failures_are_split_by_status_code_but_not_by_id_or_file(operator):
    for error in (
        *("HTTP 429 from gateway", "HTTP 503 from gateway"),
        *("No such customer: cus_PqzTkLwXyAbCde", "No such customer: cus_MnbVcxZaSdFghJ"),
        *("cannot open /srv/in/alpha.csv", "cannot open /srv/in/beta.csv"),
    ):
        shop.failed(error=error)
    assert [cause.group.jobs for cause in operator.get("/jobs/failures").context["causes"]] == [2, 2, 1, 1]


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


@pytest.mark.parametrize(("jobs", "last_page"), [(25, 1), (26, 2), (50, 2)])
def test_next_never_leads_to_an_empty_page(operator, jobs, last_page):
    shop.charge.using(delay=60).enqueue_many([()] * jobs)
    has_next = ['rel="next"' in operator.get(f"/jobs?page={page + 1}").text for page in range(last_page)]
    assert has_next == [True] * (last_page - 1) + [False]


def test_the_failed_card_says_that_it_counts_a_lifetime(operator):
    [job] = shop.failed()
    assert "<strong>1</strong> <small>lifetime · <b>1 now" in operator.get("/jobs").text
    shop.after("retry", job)
    assert "<strong>1</strong> <small>lifetime · none now" in operator.get("/jobs").text


def test_an_action_on_all_matches_says_why_each_job_was_refused(operator):
    [collides], [changed] = shop.failed(unique_key="k", label="x"), shop.failed(label="x")
    shop.failed(label="x"), shop.completed(2, label="x")
    holder = shop.delayed(unique_key="k")
    confirmed = confirm(operator, "q=label:x", "retry")
    shop.after("cancel", changed)
    answer = operator.post("/jobs/matches/step", {"token": confirmed["token"]}).json()
    assert answer["message"] == "1 retried, 4 not eligible / failed"
    unfit, collision, missed = answer["reasons"]
    assert (unfit, missed) == ("2 jobs: it is completed", "1 job: changed or removed after the confirmation")
    assert collision.startswith(f"…{collides.id.hex[-8:]}: ") and str(holder.id) in collision


def test_the_reasons_for_refusals_take_bounded_room():
    refusals = Refusals()
    refusals.add({uuid4(): f"job {number // 100} has the same key" for number in range(5_000)})
    assert (refusals.total, len(refusals.lines())) == (5_000, 21)
    assert refusals.lines()[0].endswith(" and 75 more: job 0 has the same key")


def test_a_job_that_moves_on_harmlessly_is_still_acted_on(operator):
    schedule = shop.after("promote", shop.charge.using(schedule="@daily").enqueue())
    shop.claim("billing")
    came_due = shop.mail.enqueue()
    for action, job in (("disable", schedule), ("cancel", came_due)):
        assert operator.post("/jobs/act", {"action": action, "jobs": f"{job.id}:scheduled"}).json()["ok"]
    started = shop.active()
    answer = operator.post("/jobs/act", {"action": "cancel", "jobs": f"{started.id}:ready"}).json()
    assert answer["reasons"] == [f"…{started.id.hex[-8:]}: it was waiting and is now active"]


def test_any_queue_name_works_in_every_link_and_filter(operator):
    name = "netbox_dns.sync & low-priority #1"
    [job], _ = shop.failed(), shop.completed()
    Job.objects.filter(id=job.id).update(queue=name)
    pages = operator.get("/jobs/queues").text + operator.get(f"/jobs/{job.id}").text
    links = re.findall(r'href="(/jobs\?queue=netbox[^"]*)"', pages)
    assert {operator.get(unescape(address)).context["filters"].queue for address in links} == {name}
    assert listed(operator, links[0]) == ids(job)
    assert operator.post("/jobs/queues/switch", {"action": "pause", "queue": name}).json()["ok"]


def test_a_failure_among_many_children_shows_its_traceback(operator):
    job = shop.collect.using(query={"pages": 30}).enqueue()
    run_jobs()
    opened = re.search("<details[^>]* open>(.*?)</details>", operator.get(f"/jobs/{job.id}").text, re.DOTALL)
    assert "Traceback" in opened[1] and "page 2 is gone" in opened[1]
