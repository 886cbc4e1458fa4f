from datetime import UTC, datetime, timedelta
from uuid import UUID

import pytest

from jobs import searching
from jobs.core.states import JOB_STATES
from jobs.testing import run_jobs
from jobs.transfer import import_records
from tests.support.sample_jobs import job_in, start_one

SEARCH = "pipelines/jobs/search"
JOB_KEYS = """type organization_id pipeline_id step_id job_id state job_name data_source job_type priority
    label preferred_start_time query_from query_to query query_start_offset start_time_offset max_documents
    created updated schedule_time document_count tags queue handler priority_value attempts max_attempts
    started finished error schedule timezone unique_key execution covered_until concurrency_key workflow_id
    spawned_by when rq_job_id timeout backoff progress_done progress_total progress_message"""
WORK_ITEM_KEYS = """type organization_id pipeline_id step_id work_item_id job_id data_source provider_task_id
    parent_work_item_id state preferred_start_time document_count max_documents failure_count created updated
    actioned action_id query_from query_to query label execution attempts progress_done progress_total
    finished error progress_message"""


@pytest.fixture
def history(api):
    """Twelve jobs, named by the hour at which they were made."""
    import_records(
        {
            "job_id": str(UUID(int=hour + 1)),
            "job_name": f"h{hour}",
            "state": "failed" if hour % 3 == 0 else "succeeded",
            "queue": "odd" if hour % 2 else "even",
            "label": f'Say "{hour % 4}" OR *' if hour % 4 else None,
            "tags": ["eu-west"] if hour < 2 else ["eu"] * (hour == 5),
            "priority": 10 * (hour == 7),
            "created": (datetime(2025, 1, 1, tzinfo=UTC) + timedelta(hours=hour)).isoformat(),
        }
        for hour in range(12)
    )


def hours(records):
    return [int(record["job_name"][1:]) for record in records]


def test_a_job_has_one_form_everywhere(api, sample, settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    query = {"z": [1.5, 10**30], "a": "\0é"}
    made = api.post("jobs", {"handler": "echo", "query": query, "query_from": "2025-01-01T02:00+02:00"}, 201)[
        "job"
    ]
    assert list(made) == JOB_KEYS.split()
    assert (made["job_name"], made["tags"], made["query_from"]) == (
        made["job_id"],
        [],
        "2025-01-01T00:00:00Z",
    )
    assert list(made["query"].items()) == list(query.items())
    assert api.post(SEARCH, {}) == {"start": 0, "count": 1, "records": [made]}
    assert api.get("jobs")["records"] == api.get("queues/default/jobs/list")["jobs"] == [made]
    assert api.get(f"jobs/{made['job_id']}")["job"].items() >= made.items()


def test_records_show_work_as_it_is_now(api, sample):
    sample.collect.using(label="spring", max_documents=500).enqueue()
    run_jobs(limit=1)
    batch = start_one("collection")
    [job] = api.get("jobs")["records"]
    assert (job["state"], job["attempts"], job["document_count"]) == ("running", 1, 10)
    [item] = api.post("pipelines/work-items/search", {"query": {"query": "state:running"}})["records"]
    assert list(item) == WORK_ITEM_KEYS.split()
    assert (item["label"], item["max_documents"], item["job_id"]) == ("spring", 500, job["job_id"])
    assert datetime.fromisoformat(item["actioned"]) == batch.claimed
    children = api.get("work-items", parent_work_item_id=item["parent_work_item_id"])["records"]
    assert sorted(child["state"] for child in children) == ["ready", "ready", "running"]


def test_a_search_sorts_pages_and_counts(api, history):
    search = {
        "query": "state:succeeded",
        "sort": [{"field": "created", "order": "asc"}],
        "from": 2,
        "size": 3,
    }
    reply = api.post(SEARCH, {"query": search | {"track_total_hits": True}})
    assert hours(reply.pop("records")) == [4, 5, 7] and reply == {"start": 2, "count": 3, "total": 8}
    assert "total" not in api.post(SEARCH, {"query": search})
    assert api.post(SEARCH, {"query": {"size": 0, "track_total_hits": True}})["total"] == 12
    assert hours(api.post(f"{SEARCH}/", {"query": "state:failed"})["records"]) == [9, 6, 3, 0]


@pytest.mark.parametrize(
    ("search", "named"),
    [
        ({"size": 1001}, "query.size"),
        ({"from": 100_001}, "query.from"),
        ({"size": "ten"}, "query.size: Expected `integer"),
        ({"querry": "x"}, "querry"),
        ({"sort": [{"field": "colour"}]}, "colour"),
        ({"sort": [{"order": "up"}]}, "ASC, DESC"),
        ({"sort": [{}, {}]}, "query.sort"),
        ({"query": "stat:failed"}, "state"),
    ],
)
def test_a_bad_search_is_refused_by_name(api, search, named):
    assert named in api.error(400, "POST", SEARCH, {"query": search})


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({"state": "Failed", "queue": "odd"}, [9, 3]),
        ({"state": ["failed", "waiting"], "label": ""}, [9, 6, 3, 0]),
        ({"label": 'say "1" or *'}, [9, 5, 1]),
        ({"tag": "EU"}, [5]),
        ({"priority": "high"}, [7]),
        ({"job_id": UUID(int=3).hex}, [2]),
        ({"q": "job_name:h1 job_name:h2", "queue": "odd"}, [1]),
        ({"q": "-state:succeeded", "queue": "even", "job_type": "onetime"}, [6, 0]),
        ({"created_after": "2025-01-01T09:00", "created_before": "2025-01-01T13:00+02:00"}, [10, 9]),
        ({"sort": "created", "order": "asc", "from": 1, "size": 2}, [1, 2]),
    ],
)
def test_filters_narrow_the_list(api, history, settings, parameters, expected):
    settings.TIME_ZONE = "America/New_York"
    assert hours(api.get("jobs", **parameters)["records"]) == expected


@pytest.mark.parametrize(
    ("query_string", "named"),
    [
        ("stat=failed", "Did you mean 'state'?"),
        ("state=broken", "succeeded"),
        ("size=-1", "size"),
        ("label=a&label=b", "give it once"),
        ("label=%00", "label"),
        ("created_after=01/02/2025", "ISO 8601"),
        ("cursor=abc", "cursor"),
        ("cursor=1.abc", "cursor"),
        ("cursor=1..99999999999999999999.changed", "cursor"),
        ("priority=urgent", "urgent"),
    ],
)
def test_a_bad_filter_is_refused_by_name(api, query_string, named):
    assert named in api.error(400, "GET", f"jobs?{query_string}")


@pytest.mark.parametrize("sort", ["updated", "label", "priority"])
def test_the_cursor_visits_each_job_once(api, history, sort):
    seen, cursor = [], ""
    while cursor is not None:
        page = api.get("jobs", size=5, sort=sort, cursor=cursor, track_total_hits="true")
        assert (page["start"], page["total"]) == (len(seen), 12)
        seen, cursor = seen + page["records"], page["next"]
    assert seen == api.get("jobs", sort=sort)["records"]


def read_by_cursor(api, path, after_each_page):
    seen, cursor = [], ""
    while cursor is not None:
        page = api.get(path, size=2, cursor=cursor)
        assert page["start"] == len(seen)
        seen, cursor = seen + [record["job_id"] for record in page["records"]], page["next"]
        after_each_page(page["records"])
    return seen


@pytest.mark.parametrize("path", ["jobs", "work-items"])
def test_the_default_order_misses_no_job_that_changes_meanwhile(api, sample, path):
    ids = {str(sample.echo.enqueue().id) for _ in range(5)}
    assert set(read_by_cursor(api, path, lambda records: run_jobs())) == ids


def test_a_client_that_acts_on_each_job_is_given_each_once(api, sample):
    ids = [str(sample.echo.enqueue().id) for _ in range(5)]
    run_jobs()

    def requeue(records):
        for record in records:
            api.post(f"jobs/{record['job_id']}/requeue")
        run_jobs()

    assert sorted(read_by_cursor(api, "jobs", requeue)) == sorted(ids)


def test_every_field_sorts_both_lists(api, sample):
    job_in("succeeded", sample)
    for path, sorts in (("jobs", searching.JOB_SORTS), ("work-items", searching.WORK_ITEM_SORTS)):
        assert {api.get(path, sort=sort)["count"] for sort in sorts} == {1}


def test_a_queues_list_is_newest_first(api, history):
    assert hours(api.get("queues/odd/jobs/list", limit=2, offset=1)["jobs"]) == [9, 7]
    assert hours(api.get("queues/odd/jobs/list", states="active,failed")["jobs"]) == [9, 3]
    api.call("DELETE", f"jobs/{UUID(int=10)}")
    assert hours(api.get("queues/odd/jobs/list")["jobs"]) == [11, 7, 5, 3, 1]
    assert api.get("queues/unheard_of/jobs/list") == {"ok": True, "jobs": []}
    assert "printable" in api.error(400, "GET", "queues/a%09b/jobs/list")


def test_the_dashboard_and_the_summary_count_each_state(api, sample):
    for state in ("succeeded", "failed", "deleted", "running"):
        job_in(state, sample, queue="mixed")
    for state in set(JOB_STATES) - {"succeeded", "failed", "deleted", "running"}:
        job_in(state, sample, queue="mixed")
    api.post("queues/idle/pause")
    stats = {"total": 8, "waiting": 3, "active": 1, "completed": 2, "failed": 1, "error_rate": 1 / 3}
    assert api.get("dashboard") == {"ok": True, "stats": stats}
    queues = {queue.pop("name"): queue for queue in api.get("queues/summary")}
    assert list(queues) == ["collection", "default", "fragile", "idle", "mixed"]
    counts = {"waiting": 3, "delayed": 1, "active": 1, "completed": 1, "failed": 1}
    assert queues["mixed"] == {"paused": False, "counts": counts}
    assert queues["idle"] == {"paused": True, "counts": dict.fromkeys(counts, 0)}
