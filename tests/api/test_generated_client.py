"""A client that openapi-python-client makes from the schema can drive the API."""

import json
import subprocess
import sys
from importlib import import_module

import httpx
import pytest

from jobs.api.openapi import document
from jobs.testing import run_jobs

pytestmark = pytest.mark.once


@pytest.fixture
def generated(tmp_path, monkeypatch):
    (tmp_path / "schema.json").write_text(json.dumps(document()))
    (tmp_path / "config.json").write_text('{"post_hooks": []}')
    options = "--path schema.json --config config.json --meta none --output-path generated --fail-on-warning"
    command = [sys.executable, "-m", "openapi_python_client", "generate", *options.split()]
    made = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert made.returncode == 0, (made.stdout + made.stderr)[-2000:]
    monkeypatch.syspath_prepend(tmp_path)
    return import_module("generated")


def test_a_generated_client_drives_the_main_routes(generated, api, application):
    models = import_module("generated.models")
    client = generated.AuthenticatedClient(
        "http://testserver/api", api.key, httpx_args={"transport": httpx.WSGITransport(application)}
    )

    def call(route, *path, **given):
        return import_module(f"generated.api.{route}").sync(*path, client=client, **given)

    new = models.NewJob(handler="echo", args=[1, {"a": [2]}], unique_key=7, label="spring", backoff=[1, 5])
    first = call("jobs.enqueue", body=new)
    assert (first.ok, first.duplicate, first.job.state, first.job.unique_key) == (True, False, "ready", "7")
    again, failing = call("jobs.enqueue", body=[new, models.NewJob(handler="explode")]).jobs
    assert (again.job_id, again.duplicate) == (first.job.job_id, True)
    assert "ecko" in call("jobs.enqueue", body=models.NewJob(handler="ecko")).error
    run_jobs()

    done = call("jobs.get_job", first.job.job_id).job
    assert (done.result["args"], done.attempt_history[0].outcome) == ([1, {"a": [2]}], "succeeded")
    search = models.SearchRequest(models.Search("label:spring", track_total_hits=True))
    assert call("search.search_jobs", body=search).total == 1
    assert call("search.search_work_items", body=search).records[0].state == "completed"
    assert [job.job_id for job in call("jobs.list_jobs", state="failed").records] == [failing.job_id]
    facets = call("search.job_facets", body=models.FacetsRequest("label:spring")).facets
    assert facets["handler"][0].value == "echo"
    assert call("status.get_dashboard").stats.failed == 1
    assert [each.name for each in call("status.list_handlers")] == ["echo", "explode"]

    assert call("queues.pause_queue", "fragile").ok
    assert call("jobs.retry_job", failing.job_id).ok
    assert [queue.name for queue in call("queues.list_queues") if queue.paused] == ["fragile"]
    assert call("jobs.reschedule_job", failing.job_id, body=models.Timing(priority="high")).ok
    bulk = models.Bulk(models.BulkAction.DISCARD, ids=[failing.job_id, done.job_id])
    report = call("jobs.bulk", body=bulk)
    assert report.done == 1 and str(done.job_id) in report.reasons
