"""What a viewer can read or search holds none of a job's secrets."""

import base64
import subprocess

import pytest

from jobs import current, job
from jobs.masking import MASK
from jobs.testing import run_jobs

SECRET = "Zq7-swordfish"


@pytest.fixture
def failed(sample):
    @job(name="backup", max_attempts=1, api=True)
    def backup(host, password=None):
        if password is None:
            return current().spawn(host, SECRET)
        current().progress(1, 2, f"trying {password}")
        subprocess.run(["false", "-p", password, host], check=True)

    jobs = [
        backup.using(query={"topic": "cats", "api_key": SECRET}).enqueue("db1", SECRET),
        backup.enqueue("db2", password=SECRET),
        backup.enqueue("db3"),
    ]
    run_jobs()
    return jobs


def test_no_route_gives_a_viewer_a_secret(failed, api_with):
    viewer = api_with("view_job")
    paths = ["jobs", "work-items", "queues/default/jobs/list", "metrics", *(f"jobs/{it.id}" for it in failed)]
    replies = [viewer.send("GET", path) for path in paths]
    replies += [
        viewer.send("POST", f"pipelines/{it}", {})
        for it in ("jobs/search", "jobs/facets", "work-items/search")
    ]
    for reply in replies:
        assert reply.status_code == 200 and "swordfish" not in reply.text
    assert f"'-p', '{MASK}', 'db1'" in viewer.get(f"jobs/{failed[0].id}")["job"]["error"]


def test_no_search_or_cursor_tells_a_secret(failed, api_with):
    viewer = api_with("view_job")
    for path in ("jobs", "work-items"):
        for query in ("swordfish", "error:swordfish", "query.api_key:Zq7*"):
            assert viewer.get(path, q=query)["count"] == 0, query
        assert viewer.get(path, q="error:db1 AND cats")["count"] == 1
        for sort in ("query", "error"):
            cursor = viewer.get(path, sort=sort, size=1)["next"].partition(".")[2]
            assert b"swordfish" not in base64.urlsafe_b64decode(cursor + "==")


def test_a_step_that_is_named_after_a_secret_does_not_show_it(api, api_with):
    @job(name="push")
    def push(device_tokens):
        for token in device_tokens:
            current().step(f"push to {token}", lambda: None)
        if SECRET in device_tokens:
            current().spawn(["of-a-child"])

    pushing = push.enqueue([SECRET])
    run_jobs(raise_errors=True)

    def names(caller):
        return [step["name"] for step in caller.get(f"jobs/{pushing.id}")["job"]["steps"]]

    assert names(api_with("view_job")) == [f"push to {MASK}"] * 2
    assert names(api) == [f"push to {SECRET}", "push to of-a-child"]


def test_an_operator_reads_them_whole(failed, api):
    record = api.get(f"jobs/{failed[0].id}")["job"]
    assert SECRET in record["error"] and SECRET in record["attempt_history"][0]["error"]
    assert api.get("jobs", q="cats")["records"][0]["query"]["api_key"] == SECRET


def test_a_record_that_was_read_without_its_payload_is_not_copied(failed, api_with):
    caller = api_with("view_job", "enqueue_job")
    for job_id, named in ((failed[0].id, "query"), (failed[2].id, "arguments")):
        assert named in caller.error(400, "POST", "jobs", caller.get(f"jobs/{job_id}")["job"])
