from uuid import uuid4

import pytest
from django.db import connection

from jobs.engine import operate
from jobs.models import Job
from jobs.testing import run_jobs
from tests.support.sample_jobs import job_in


@pytest.mark.parametrize(
    ("action", "before", "after"),
    [
        ("promote", "scheduled", "ready"),
        ("retry", "failed", "ready"),
        ("move-to-wait", "running", "ready"),
        ("requeue", "succeeded", "ready"),
        ("fail", "running", "failed"),
        ("discard", "notReady", "discarded"),
        ("cancel", "ready", "cancelled"),
        ("delete", "discarded", "deleted"),
        ("enable", "disabled", "scheduled"),
    ],
)
def test_an_action_by_id_happens_once_and_is_recorded(api, sample, action, before, after):
    path = f"jobs/{job_in(before, sample).id}"
    assert api.post(f"{path}/{action}") == {"ok": True}
    assert f"it is {after}" in api.error(409, "POST", f"{path}/{action}")
    job = api.get(path)["job"]
    latest = job["history"][0]
    assert (job["state"], latest["action"]) == (after, action.replace("-", "_"))
    assert (latest["actor"], latest["interface"]) == ("root", "api")
    api.error(404, "POST", f"jobs/{uuid4()}/{action}")
    api.error(400, "POST", f"jobs/42/{action}")


def test_delete_cancels_and_disable_switches_off(api, sample):
    job = sample.echo.using(schedule="@daily").enqueue()
    api.post(f"jobs/{job.id}/disable")
    assert job.state == "disabled"
    assert api.call("DELETE", f"jobs/{job.id}") == {"ok": True} and job.state == "cancelled"


def test_a_paused_queue_runs_nothing_until_resumed(api, sample):
    sample.echo.enqueue()
    assert api.post("queues/default/pause") == {"ok": True} and run_jobs() == 0
    assert api.post("queues/default/resume") == {"ok": True} and run_jobs() == 1


@pytest.mark.parametrize(("route", "state"), [("dlq/retry", "failed"), ("retry-completed", "succeeded")])
def test_a_queues_retry_routes_keep_to_that_queue(api, sample, route, state):
    first, second, *rest = (job_in(state, sample, queue="ours") for _ in range(4))
    foreign, set_aside = job_in(state, sample, queue="theirs"), job_in("discarded", sample, queue="ours")
    path = f"queues/ours/{route}"
    for body in (b"", {}, {"all": False}, {"all": True, "id": str(first.id)}):
        api.error(400, "POST", path, body)
    api.error(404, "POST", path, {"id": str(foreign.id)})
    assert (
        api.post(path, {"id": str(first.id)})
        == api.post(path, {"jobId": str(second.id)})
        == {"ok": True, "count": 1}
    )
    api.error(409, "POST", path, {"id": str(first.id)})
    assert api.post(path, {"all": True}) == {"ok": True, "count": 2}
    assert [job.state for job in (*rest, foreign, set_aside)] == ["ready", "ready", state, "discarded"]


def test_bulk_by_ids_gives_the_reason_for_each_refusal(api, sample):
    failed, done, unknown = (
        str(job_in("failed", sample).id),
        str(job_in("succeeded", sample).id),
        str(uuid4()),
    )
    body = {"action": "retry", "ids": [failed, done, unknown, failed]}
    rehearsal = api.post("jobs/bulk", body | {"dry_run": True})
    assert rehearsal == api.post("jobs/bulk", body)
    assert (rehearsal["done"], rehearsal["not_eligible"]) == (1, 2)
    assert "succeeded" in rehearsal["reasons"][done] and "no job" in rehearsal["reasons"][unknown]
    assert api.post("jobs/bulk", body)["done"] == 0


def test_bulk_by_query_touches_only_the_matches(api, sample):
    jobs = [job_in("failed", sample, "a"), job_in("succeeded", sample, "a"), job_in("failed", sample, "b")]
    reply = api.post("jobs/bulk", {"action": "retry", "query": "queue:a"})
    assert reply == {"ok": True, "done": 1, "not_eligible": 1}
    assert [job.state for job in jobs] == ["ready", "succeeded", "failed"]


@pytest.mark.parametrize(
    "choice",
    [
        {},
        {"query": " "},
        {"query": "state:ready queue:mail"},
        {"query": "a OR state:ready AND b"},
        {"query": "state:ready", "ids": []},
        {"query": "state:ready", "dryrun": True},
        {"query": "state:ready", "action": "explode"},
        {"ids": ["42"]},
    ],
)
def test_an_unclear_bulk_request_changes_nothing(api, sample, choice):
    job = job_in("ready", sample)
    api.error(400, "POST", "jobs/bulk", {"action": "cancel"} | choice)
    assert job.state == "ready"


@pytest.mark.django_db(transaction=True)
def test_atomic_requests_do_not_make_one_transaction_of_a_bulk_action(api, sample, monkeypatch):
    sample.echo.enqueue_many([()] * 3)
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    monkeypatch.setattr(operate, "JOBS_PER_TRANSACTION", 1)
    between = []
    monkeypatch.setattr(operate.sql, "let_others_write", lambda: between.append(connection.in_atomic_block))
    api.post("jobs/bulk", {"action": "discard", "query": "state:ready"})
    assert between == [False] * 3 and Job.objects.filter(Job.state_q(["discarded"])).count() == 3
