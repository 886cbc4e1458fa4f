import pytest

from jobs.api.new_jobs import NewJob
from jobs.declaring.options import CHECKS
from jobs.models import Job
from jobs.testing import run_jobs

MEGABYTE = 1024 * 1024


def enqueue(api, **record):
    return api.post("jobs", {"handler": "echo"} | record, 201)["job"]


def test_every_option_of_using_can_be_posted(api, sample):
    assert set(CHECKS) <= set(NewJob.__struct_fields__)
    described = {
        **{
            name: f"the {name}"
            for name in ("job_name", "label", "data_source", "organization_id", "unique_key")
        },
        "pipeline_id": "p1",
        "step_id": "s1",
        "queue": "elsewhere",
        "tags": ["eu"],
        "priority": "low",
        "query": {"keywords": ["cat"]},
        "query_from": "2025-01-01T00:00:00Z",
        "query_to": "2025-01-02T00:00:00Z",
        "query_start_offset": -5,
        "start_time_offset": 7,
        "max_documents": 100,
        "max_attempts": 9,
        "timeout": 1.5,
        "backoff": [1, 60],
        "concurrency_key": "acme",
    }
    job = enqueue(api, args=[1], kwargs={"self": 2}, **described)
    assert job.items() >= described.items() and (job["state"], job["priority_value"]) == ("ready", -10)
    assert run_jobs() == 1 and sample.runs == [[1, ("self", 2)]]


def test_the_data_source_names_the_handler_by_default(api):
    assert api.post("jobs", {"data_source": "collect"}, 201)["job"]["queue"] == "collection"


@pytest.mark.parametrize(
    ("timing", "state"),
    [
        ({"delay": 60}, "scheduled"),
        ({"run_at": "2999-01-01"}, "scheduled"),
        ({"preferred_start_time": "2999-01-01T00:00:00Z"}, "scheduled"),
        ({"ready": False}, "notReady"),
        ({"job_type": "Periodic", "schedule": "0 3 1 1 *", "timezone": "Europe/Paris"}, "scheduled"),
    ],
)
def test_a_job_that_must_wait_runs_once_promoted(api, timing, state):
    job = enqueue(api, **timing)
    assert job["state"] == state and run_jobs() == 0
    api.post(f"jobs/{job['job_id']}/promote")
    assert run_jobs() == 1


def test_a_duplicate_key_gives_the_existing_job(api):
    first = enqueue(api, unique_key="k")
    again = api.post("jobs", [{"handler": "echo", "unique_key": "k"}] * 2, 201)["jobs"]
    assert again == [first | {"duplicate": True}] * 2 and Job.objects.count() == 1


def test_a_duplicate_key_does_not_describe_the_existing_job_to_one_who_may_not_view_it(api, api_with):
    first = enqueue(api, unique_key="k", label="private", tags=["private"], query={"q": "private"})
    again = enqueue(api_with("enqueue_job"), unique_key="k")
    assert again["job_id"] == first["job_id"]
    assert "private" not in str(again)


def test_posting_a_stored_record_makes_a_copy(api, sample):
    first = enqueue(api, args=[1], priority=42, label="spring")
    run_jobs()
    copy = api.post("jobs", api.get(f"jobs/{first['job_id']}")["job"], 201)["job"]
    assert copy["job_name"] == copy["job_id"] != first["job_id"]
    assert (copy["state"], copy["priority_value"], copy["label"]) == ("ready", 42, "spring")
    assert copy["preferred_start_time"] == copy["created"]
    assert run_jobs() == 1 and sample.runs == [[1], [1]]


@pytest.mark.parametrize(
    ("record", "status", "named"),
    [
        ({"handler": "internal"}, 403, "api=True"),
        ({"handler": "ecko"}, 400, "Did you mean 'echo'?"),
        ({"handler": None}, 400, "handler"),
        ({"handler": "collect", "args": [1, 2]}, 400, "too many positional"),
        ({"args": {"a": 1}}, 400, "args"),
        ({"args": ["x" * MEGABYTE]}, 400, "1 MB"),
        ({"lable": "x"}, 400, "lable"),
        ({"state": "notReady"}, 400, "state"),
        ({"label": "x" * 256}, 400, "label"),
        ({"tags": list(map(str, range(51)))}, 400, "tags"),
        ({"queue": "two\nlines"}, 400, "printable"),
        ({"priority": "high", "priority_value": -1}, 400, "priority_value"),
        ({"delay": 1, "run_at": "2999-01-01"}, 400, "delay or run_at"),
        ({"run_at": "tomorrow"}, 400, "run_at"),
        ({"job_type": "periodic"}, 400, "schedule"),
        ({"schedule": "61 * * * *"}, 400, "schedule"),
        ({"schedule": "@daily", "timezone": "Mars/Olympus"}, 400, "timezone"),
    ],
)
def test_one_bad_record_stores_nothing(api, record, status, named):
    record = {"handler": "echo"} | record
    assert named in api.error(status, "POST", "jobs", record)
    in_list = api.error(status, "POST", "jobs", [{"handler": "echo"}, record])
    assert named in in_list and "index 1" in in_list and not Job.objects.exists()


def test_the_limits_can_be_reached_whatever_the_hosts_upload_limit(api, settings):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 1000
    large = "é" * (MEGABYTE // 2 - 2)  # Sent as escapes, which makes the body 6 MB.
    job = enqueue(api, args=[large], query=large, label="x" * 255, tags=[f"{n:255}" for n in range(50)])
    assert api.get(f"jobs/{job['job_id']}")["job"]["args"] == [large]
    assert "32 MB" in api.error(413, "POST", "jobs", b" " * (32 * MEGABYTE + 1))


def test_a_list_takes_ten_thousand_jobs_in_order(api):
    records = [{"handler": "echo", "query_start_offset": n, "ready": False} for n in range(10_001)]
    assert "10,000" in api.error(400, "POST", "jobs", records)
    jobs = api.post("jobs", records[:-1], 201)["jobs"]
    assert [job["query_start_offset"] for job in jobs] == list(range(10_000))
