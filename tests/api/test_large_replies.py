"""A reply of any size is sent a batch at a time."""

import json
import resource
import tracemalloc

import psutil
import pytest
import requests
from asgiref.sync import async_to_sync
from django.contrib.auth.models import User
from django.test import AsyncClient
from django.utils import timezone

from jobs.models import ApiKey, Step
from jobs.records import lists
from jobs.transfer import import_records

MEGABYTE = 1024 * 1024


@pytest.fixture
def large(api, sample):
    """Jobs whose queries are of mixed sizes."""
    queries = [{"n": n, "text": "é" * (n % 3 * 900)} for n in range(7)]
    return [sample.echo.using(query=query, unique_key=f"k{query['n']}").enqueue() for query in queries]


def test_a_streamed_reply_says_what_a_whole_one_does(api, large, monkeypatch):
    now, job = timezone.now(), large[0]
    for n in range(5):
        Step.objects.create(
            job_id=job.id, work_item_id=job.id, name=f"s{n}", result="x" * 1500, started=now, finished=now
        )
    requests = [
        ("GET", "jobs?size=5&track_total_hits=true", b""),
        ("GET", "work-items", b""),
        ("GET", "queues/default/jobs/list", b""),
        ("GET", f"jobs/{job.id}", b""),
        ("POST", "pipelines/jobs/search", {}),
        ("POST", "jobs", [{"handler": "echo", "unique_key": f"k{n % 7}"} for n in range(20)]),
    ]
    whole = [api.send(*request) for request in requests]
    monkeypatch.setattr(lists, "BATCH_BYTES", 4000)
    for request, expected in zip(requests, whole, strict=True):
        streamed = api.send(*request)
        assert streamed.streaming and streamed.status_code == expected.status_code < 300
        assert json.loads(streamed.getvalue()) == expected.json()


def test_the_count_leaves_out_a_job_that_goes_while_the_reply_is_sent(api, large, monkeypatch):
    monkeypatch.setattr(lists, "BATCH_BYTES", 1000)
    response = api.send("GET", "jobs?sort=created")
    large[0].delete()
    page = json.loads(response.getvalue())
    assert page["count"] == len(page["records"]) == 6


def test_asgi_gets_a_stream_that_it_need_not_collect(api, large, monkeypatch):
    monkeypatch.setattr(lists, "BATCH_BYTES", 1000)

    @async_to_sync
    async def chunks():
        response = await AsyncClient().get("/api/jobs", headers={"apikey": api.key})
        return [chunk async for chunk in response]

    assert json.loads(b"".join(chunks()))["count"] == 7


@pytest.mark.once
def test_replies_far_larger_than_the_servers_memory_arrive_whole(site):
    key = ApiKey(user=User.objects.create_superuser("root")).issue()
    job_id, query = "574930f5-b7af-4601-bfe4-47d77997fe8d", "q" * (MEGABYTE - 2)
    job = {"job_id": job_id, "state": "notReady", "handler": "big", "unique_key": "k", "query": query}
    import_records([job], resume=True)
    site.write_module("big", "from jobs import job\njob(name='big', api=True)(lambda: None)")
    server = site.serve("--no-worker", WEB_CONCURRENCY=1)
    session = requests.Session()
    session.trust_env, session.headers["apikey"] = False, key

    def post(copies):
        body = [{"handler": "big", "unique_key": "k"}] * copies
        with session.post(f"{server.url}/api/jobs", json=body, stream=True) as reply:
            assert reply.status_code == 201
            return sum(map(len, reply.iter_content(MEGABYTE)))

    post(1)
    for process in server.children():
        cap = process.memory_info().data + 100 * MEGABYTE
        psutil.Process(process.pid).rlimit(resource.RLIMIT_DATA, (cap, cap))
    assert post(300) > 300 * MEGABYTE


def test_no_small_request_loads_many_large_jobs_at_once(api, sample, monkeypatch):
    monkeypatch.setattr(lists, "BATCH_BYTES", 200_000)
    text, keys = "x" * 200_000, range(50)
    ids = [str(sample.echo.using(query=text, unique_key=key, delay=60).enqueue(text).id) for key in keys]
    api.get("dashboard")  # The first request imports the views.
    for request in (
        ("GET", "jobs", b""),
        ("GET", "work-items", b""),
        ("GET", "queues/default/jobs/list?limit=50", b""),
        ("POST", "jobs", [{"handler": "echo", "unique_key": key} for key in keys]),
        ("POST", "jobs", {"handler": "echo", "after": ids}),
        ("POST", "jobs/bulk", {"action": "promote", "ids": ids}),
        ("POST", "jobs", [{"handler": "echo", "unique_key": key, "debounce": 9} for key in keys]),
        ("POST", "jobs/bulk", {"action": "cancel", "ids": ids}),
        ("POST", "jobs/bulk", {"action": "delete", "ids": ids}),
    ):
        tracemalloc.start()
        try:
            response = api.send(*request)
            assert response.status_code < 300 and sum(map(len, response))
            assert tracemalloc.get_traced_memory()[1] < 6 * MEGABYTE, request
        finally:
            tracemalloc.stop()
