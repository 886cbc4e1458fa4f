"""What the Inspector says of one job, and how a job is found."""

import json
import re
from html import unescape

from django.utils import timezone

from jobs.models import Attempt, Job, Step
from jobs.testing import run_jobs
from tests.explorer import shop
from tests.explorer.screen import section


def fanned_out(pages, **options):
    job = shop.collect.using(query={"pages": pages}, **options).enqueue()
    run_jobs()
    return job


def test_the_end_of_an_id_finds_a_job_or_a_work_item(operator):
    job = fanned_out(2)
    item = job.work_items.order_by("id").last()
    for id, address in ((job.id, f"/jobs/{job.id}"), (item.id, f"/jobs/{job.id}?item={item.id}")):
        found = operator.get("/jobs/inspector", {"id": f"…{id.hex[-8:]}"}, follow=True)
        assert found.redirect_chain[-1][0] == address
    assert "has an id that ends in abcdef012345" in operator.get("/jobs/inspector?id=abcdef012345").text


def test_an_rq_id_finds_each_job_that_had_it(operator):
    first, second = shop.completed(2)
    Job.objects.filter(id=first.id).update(rq_job_id="nightly sync")
    assert operator.get("/jobs/inspector?id=nightly sync").url == f"/jobs/{first.id}"
    Job.objects.update(rq_job_id="nightly sync")
    offered = re.findall(r'<li><a href="/jobs/(.*?)"', operator.get("/jobs/inspector?id=nightly sync").text)
    assert offered == [str(second.id), str(first.id)]


def test_choosing_a_child_keeps_the_filter_and_the_page(operator):
    job = fanned_out(30)
    for query in ("items=completed&page=2", "page=2"):
        listed = section(operator, f"/jobs/{job.id}?{query}", "items")
        address = unescape(re.findall(r'class="uuid" href="(.*?)"', listed)[-1])
        chosen = operator.get(f"/jobs/{job.id}{address}").text
        assert re.findall('<tr id="item-(.*?)"', chosen) == re.findall('<tr id="item-(.*?)"', listed)
        assert f'href="?{query}">Show the whole job' in unescape(chosen)


def test_a_long_log_shows_its_start_and_its_end(operator):
    [job] = shop.completed()
    Attempt.objects.update(logs="the start\n" + "a line\n" * 5_000 + "the end\n")
    shown = section(operator, f"/jobs/{job.id}", "attempts")
    assert re.search("the start.*25,018 characters left out.*the end", shown, re.DOTALL)


def test_a_fan_out_that_stopped_at_its_limit_has_a_full_bar_that_says_why(operator):
    job = shop.gather.using(max_documents=20).enqueue()
    run_jobs()
    shown = section(operator, f"/jobs/{job.id}", "progress")
    assert shop.states([job]) == ["succeeded"]
    assert 'value="100"' in shown and "the limit of 20 documents was reached" in shown


def test_a_job_that_completed_before_its_last_report_has_a_full_bar(operator):
    job = shop.report.enqueue()
    run_jobs()
    assert 'value="100"' in section(operator, f"/jobs/{job.id}", "progress")


def test_a_running_child_shows_its_progress_and_message(operator):
    job = fanned_out(2)
    shop.after("retry", job)
    shop.show_progress(batch := shop.claim("default"), 1, 4, "Reading page 1")
    listed = section(operator, f"/jobs/{job.id}", "items")
    assert "Reading page 1" in listed and 'value="25"' in listed
    chosen = section(operator, f"/jobs/{job.id}?item={batch.work[0].id}", "progress")
    assert "1 of 4" in chosen and "Reading page 1" in chosen


def test_steps_show_their_times_and_masked_results_to_those_who_may_see_payloads(operator, viewer_too):
    [job] = shop.completed()
    result = {"charge": "ch_1", "api_key": "hunter2", "receipt": "x" * 1000}
    step = Step.objects.create(
        job=job, work_item_id=job.id, name="pay", result=result, started=job.created, finished=timezone.now()
    )
    shown = section(operator, f"/jobs/{job.id}", "steps")
    assert "ch_1" in shown and "hunter2" not in shown and " ms" in shown
    assert json.loads(operator.get(f"/jobs/{job.id}/step?step={step.id}").text) == result
    shown = section(viewer_too, f"/jobs/{job.id}", "steps")
    assert "pay" in shown and "ch_1" not in shown
    assert viewer_too.get(f"/jobs/{job.id}/step?step={step.id}").status_code == 403


def test_a_secret_in_a_steps_name_or_from_the_query_in_a_log_is_hidden(operator, viewer_too):
    [job] = shop.completed()
    Job.objects.update(kwargs={"token": "swordfish"}, query={"api_key": "opensesame"})
    times = {"started": job.created, "finished": timezone.now()}
    Step.objects.create(job=job, work_item_id=job.id, name="push swordfish", **times)
    Attempt.objects.update(logs="sent opensesame")
    shown = section(viewer_too, f"/jobs/{job.id}", "steps")
    assert "push" in shown and "swordfish" not in shown
    page = operator.get(f"/jobs/{job.id}").text
    assert "sent " in page and "opensesame" not in page


def test_metadata_is_payload(operator, viewer_too):
    [job] = shop.completed()
    Job.objects.update(metadata={"tenant": "acme"})
    assert "acme" in operator.get(f"/jobs/{job.id}").text
    assert "acme" not in viewer_too.get(f"/jobs/{job.id}?secrets=shown").text
