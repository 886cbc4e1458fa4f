"""Keys, dependencies, steps and progress, from enqueueing them to reading them back."""

from datetime import date
from uuid import uuid4

import pytest

from jobs import current, job
from jobs.core.work import Outcome, Report
from jobs.engine import leases
from jobs.models import Job
from jobs.testing import run_jobs
from tests.support.sample_jobs import start_one


def enqueue(api, **record):
    return api.post("jobs", {"handler": "echo"} | record, 201)["job"]


def detail(api, job):
    return api.get(f"jobs/{job['job_id']}")["job"]


def test_a_job_waits_for_those_in_after_and_says_so(api, sample):
    first, second = enqueue(api, args=[1], ready=False), enqueue(api, args=[2])
    last = enqueue(api, args=[3], after=[first["job_id"], second["job_id"]])
    assert (last["state"], last["when"], last["workflow_id"]) == ("notReady", "succeeded", first["job_id"])
    run_jobs()
    waiting = detail(api, last)
    assert waiting["dependencies"] == [
        {"job_id": first["job_id"], "outcome": "pending"},
        {"job_id": second["job_id"], "outcome": "succeeded"},
    ]
    [reason] = [reason for reason in waiting["waiting"] if reason["kind"] == "dependency"]
    assert reason["job_ids"] == [first["job_id"]] and reason["text"]

    api.post(f"jobs/{first['job_id']}/promote")
    run_jobs()
    assert sample.runs == [[2], [1], [3]] and detail(api, last)["waiting"] == []
    in_workflow = api.get("jobs", workflow_id=first["job_id"])["records"]
    assert {first["job_id"], last["job_id"]} <= {job["job_id"] for job in in_workflow}


def test_an_unknown_dependency_is_named(api):
    unknown = str(uuid4())
    assert unknown in api.error(400, "POST", "jobs", {"handler": "echo", "after": [unknown]})
    assert not Job.objects.exists()


def test_a_copy_waits_for_what_its_original_does(api):
    first = enqueue(api, ready=False)
    original = enqueue(api, after=first["job_id"], when="ended")
    assert "after" in api.error(400, "POST", "jobs", original)
    copy = api.post("jobs", detail(api, original), 201)["job"]
    assert (copy["state"], copy["when"]) == ("notReady", "ended")
    assert detail(api, copy)["dependencies"] == [{"job_id": first["job_id"], "outcome": "pending"}]


def test_debounce_replaces_the_arguments_of_the_waiting_job(api):
    replies = [
        api.post("jobs", {"handler": "echo", "args": [n], "unique_key": 7, "debounce": 60}, 201)
        for n in (1, 2)
    ]
    assert [reply["duplicate"] for reply in replies] == [False, True]
    assert detail(api, replies[0]["job"])["args"] == [2] and Job.objects.count() == 1


def test_a_key_repeated_in_one_list_is_a_duplicate_the_second_time(api):
    jobs = api.post("jobs", [{"handler": "echo", "unique_key": key} for key in (1, 2, "1")], 201)["jobs"]
    assert [job.get("duplicate") for job in jobs] == [None, None, True]


def test_a_job_behind_its_key_says_so(api):
    first, second = (enqueue(api, concurrency_key=7) for _ in range(2))
    assert second["concurrency_key"] == "7"
    assert "key" in [reason["kind"] for reason in detail(api, second)["waiting"]]
    assert "key" not in [reason["kind"] for reason in detail(api, first)["waiting"]]


def test_steps_and_progress_are_shown_and_results_are_payload(api, api_with):
    @job(name="checkout", api=True)
    def checkout():
        current().step("charge", lambda: {"charge": "ch_private"})
        current().step("ship", lambda: None)
        current().progress(2, 3, "shipped")

    made = enqueue(api, handler="checkout")
    run_jobs()
    done, viewed = detail(api, made), detail(api_with("view_job"), made)
    assert [(step["name"], step["result"]) for step in done["steps"]] == [
        ("charge", {"charge": "ch_private"}),
        ("ship", None),
    ]
    assert done["metadata"] == {} and "metadata" not in viewed and "ch_private" not in str(viewed)
    assert [step["started"] <= step["finished"] for step in viewed["steps"]] == [True, True]
    for record in (done, *api.get("jobs")["records"], *api.get("work-items")["records"]):
        assert [record[f"progress_{key}"] for key in ("done", "total", "message")] == [2, 3, "shipped"]


def test_a_running_attempt_shows_its_log_so_far(api, api_with):
    made, batch = enqueue(api), start_one("default")
    leases.show_progress([Report(batch, batch.work[0], Outcome("running", 0, 0, logs="half way"))])
    [attempt], [viewed] = (detail(it, made)["attempt_history"] for it in (api, api_with("view_job")))
    assert (attempt["outcome"], attempt["finished"], attempt["logs"]) == ("running", None, "half way")
    assert "logs" not in viewed


@pytest.mark.parametrize(("day", "status"), [("2025-03-01", 201), ("March", 400), (7, 400)])
def test_annotations_check_the_input(api, day, status):
    days = []

    @job(name="report", api=True)
    def report(day: date):
        days.append(day)

    reply = api.post("jobs", {"handler": "report", "args": [day]}, status)
    run_jobs()
    assert days == [date(2025, 3, 1)] if status == 201 else "day" in reply["error"]


@pytest.mark.parametrize("handler", ["os.getcwd", "echo"])
def test_nothing_posted_becomes_an_rq_job_or_names_a_function(api, handler):
    stored = enqueue(api) | {"handler": handler, "rq_job_id": "abc"}
    assert "RQ job" in api.error(400, "POST", "jobs", stored)
    for key in ("rq_job_id", "metadata", "secret_args", "workflow_id"):
        assert key in api.error(400, "POST", "jobs", {"handler": handler, key: "abc"})
    assert "No job is registered" in api.error(400, "POST", "jobs", {"handler": "os.getcwd"})
    assert Job.objects.count() == 1


@pytest.mark.parametrize("queue", ["low-priority", "netbox_dns.sync", "Bulk Mail", "eu/mail"])
def test_any_rq_queue_name_works_in_a_route(api, queue):
    made = enqueue(api, queue=queue)
    api.post(f"queues/{queue}/pause")
    assert [it["name"] for it in api.get("queues/summary") if it["paused"]] == [queue]
    assert api.get(f"queues/{queue}/jobs/list")["jobs"] == [made]
    assert api.post(f"queues/{queue}/dlq/retry", {"all": True})["count"] == 0
