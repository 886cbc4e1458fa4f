"""The short cuts to a page give what sorting every match would, and PostgreSQL's indexes fit the queries."""

import random
from datetime import timedelta
from uuid import UUID

import pytest
from django.db import connection

from jobs.searching import finder, parse_jobs, parse_work_items, text_finder
from tests.search.rows import NOW, store

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("sample", [5, 2_000])
@pytest.mark.parametrize("budget", [8, 10_000])
def test_old_jobs_that_changed_lately_come_first_among_matches_of_a_word(monkeypatch, budget, sample):
    monkeypatch.setattr(finder, "MODEST", budget)
    monkeypatch.setattr(text_finder, "SAMPLE", sample)
    monkeypatch.setattr(text_finder, "WALK", budget)
    monkeypatch.setattr(text_finder, "RARE", 4)
    chance = random.Random(0)
    jobs = [
        {
            "id": UUID(int=number),
            "updated": NOW
            + timedelta(seconds=number // 2 + (chance.random() < 0.1) * chance.randint(-300, 300)),
            "label": chance.choice(["cat", "cat", "dog"]),
            "stored_state": chance.choice(["failed", "succeeded"]),
        }
        for number in range(1, 300)
    ]
    store(*jobs)
    cats = sorted((job for job in jobs if job["label"] == "cat"), key=lambda job: (job["updated"], job["id"]))
    for text, matches in (
        ("cat", cats),
        ("cat AND state:failed", [j for j in cats if j["stored_state"] == "failed"]),
    ):
        ids = [job["id"] for job in matches]
        for offset, size in ((0, 1), (0, 6), (2, 4), (0, 25), (30, 25)):
            query = parse_jobs(text)
            assert query.page(descending=False, size=size, offset=offset).ids == ids[offset:][:size]
            assert query.page(size=size, offset=offset).ids == ids[::-1][offset:][:size]


@pytest.mark.parametrize(("sort", "column"), [("finished", "finished"), ("started", "stored_started")])
def test_the_jobs_that_ran_last_come_first_whenever_they_changed(sort, column):
    chance = random.Random(0)
    jobs = [
        {
            "id": UUID(int=number),
            "updated": NOW + timedelta(seconds=number + (chance.random() < 0.2) * chance.randint(-300, 300)),
            column: NOW + timedelta(seconds=number // 2 * 2),
            "label": chance.choice(["cat"] * 19 + ["dog"]),
        }
        for number in range(1, 300)
    ]
    store(*jobs)
    for text in ("", "cat", "dog"):
        ids = [job["id"] for job in reversed(jobs) if text in job["label"]]
        query, paged, cursor = parse_jobs(text), [], None
        assert query.page(sort, size=3, offset=2).ids == ids[2:5]
        while not paged or cursor:
            page = query.page(sort, size=9, cursor=cursor)
            paged, cursor = paged + page.ids, page.next
        assert paged == ids


@pytest.mark.postgres
@pytest.mark.parametrize(
    ("parse", "text", "index"),
    [
        (parse_jobs, "tiger OR tags:cub", "jobs_text_trigrams"),
        (parse_jobs, "query.lang:french", "jobs_text_trigrams"),
        (parse_jobs, "label:tiger", "jobs_text_label"),
        (parse_jobs, "error:time*out", "jobs_job_error_trigrams"),
        (parse_jobs, "document_count:[100 TO 1000]", "jobs_job_documents"),
        (parse_jobs, "priority:high", "jobs_job_priority"),
        (parse_jobs, "finished:yesterday", "jobs_job_run_times"),
        (parse_jobs, "duration:>1s", "jobs_job_slow"),
        (parse_jobs, "concurrency_key:7", "jobs_job_concurrency_key"),
        (parse_jobs, "unique_key:7", "jobs_job_any_unique_key"),
        (parse_jobs, "error_kind:x", "jobs_job_error_kind"),
        (parse_jobs, "rq_job_id:x", "jobs_job_in_rq"),
        (parse_work_items, "provider_task_id:task-7", "jobs_item_provider_trigrams"),
        (parse_work_items, "error:timeout", "jobs_item_error_trigrams"),
        (parse_work_items, "state:failed", "jobs_item_unusual"),
    ],
)
def test_an_index_serves_the_query(parse, text, index):
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL enable_seqscan = off; SET LOCAL enable_indexscan = off")
        cursor.execute("SET LOCAL enable_nestloop = off")
        # In an empty table, reading all of another partial index would look as cheap.
        for other in ("jobs_item_by_updated", "jobs_item_of_job", "jobs_job_error"):
            cursor.execute(f"DROP INDEX {other}")
    assert index in parse(text).queryset().explain()


@pytest.mark.postgres
def test_an_index_finds_the_jobs_that_were_retried():
    with connection.cursor() as cursor:  # Its subqueries need the plans that the test above turns off.
        cursor.execute("SET LOCAL enable_seqscan = off")
    assert "jobs_job_retried" in parse_jobs("attempts:3").queryset().explain()
