"""What matches, where the two databases or the stored form could differ from what is promised."""

from datetime import timedelta
from uuid import uuid4

import pytest
from django.utils import timezone

from jobs.models.text import search_text
from jobs.searching import parse_jobs, parse_work_items
from tests.search.rows import NOW, names, store, store_item

pytestmark = pytest.mark.django_db


def found(text):
    query = parse_jobs(text)
    ids = query.page().ids
    assert query.count() == len(ids)
    return sorted(names(ids))


@pytest.mark.parametrize(
    ("stored", "typed"),
    [
        ("Москва", "МОСКВА"),
        ("ΟΔΥΣΣΕΥΣ", "οδυσσευς"),
        ("Straße", "STRASSE"),
        ("İstanbul", "istanbul"),
        ("ışık", "IŞIK"),
        ("Cafe\u0301", "CAFÉ"),
        ("Café", "caf?"),
    ],
)
def test_letter_case_never_matters(stored, typed):
    store({"job_name": "x", "label": stored, "tags": [stored], "error": stored, "query": {stored: stored}})
    for field in ("", "label:", "tags:", "error:", "query:", f"query.{stored.upper()}:"):
        assert found(field + typed) == ["x"]


def test_a_path_reaches_through_objects_and_lists():
    document = {
        "posts": [{"lang": "fr"}, {"lang": "de"}],
        "offset": -5,
        "live": True,
        "none": None,
        "empty": [],
    }
    store({"job_name": "x", "query": document}, {"job_name": "y", "query": {"lang": "fr"}})
    for term in ("posts.lang:de", "posts.lang:fr", "offset:-5", "live:true", "posts:*"):
        assert found(f"query.{term}") == ["x"]
    assert found("query.none:null AND query.empty:null") == ["x", "y"]
    assert found("query.posts:fr OR query.posts:?* OR query:posts.lang") == []


def test_a_term_with_no_field_searches_neither_names_nor_payloads():
    hidden = {"data_source": "secret", "error": "secret", "args": ["secret"], "result": "secret"}
    store({"job_name": "secret", "label": "other", **hidden})
    assert found("secret OR s*t OR query:secret OR tags:secret") == []


def test_a_job_with_no_name_goes_by_its_id():
    unnamed, named = store({}, {"job_name": "x"})
    assert parse_jobs(f"job_name:{unnamed} OR job_name:{named}").page().ids == [unnamed]
    assert parse_jobs(f"job_id:{named.hex} AND job_id:*{str(named)[10:]}").page().ids == [named]


def test_states_are_those_of_this_moment():
    now, minute = timezone.now(), timedelta(minutes=1)
    running, lapsed, *_ = store(
        {"job_name": "running", "stored_state": "ready"},
        {"job_name": "lapsed", "stored_state": "ready"},
        {"job_name": "due", "stored_state": "scheduled", "preferred_start_time": now - minute},
        {"job_name": "later", "stored_state": "scheduled", "preferred_start_time": now + minute},
    )
    lease = {"stored_state": "running", "lease": uuid4(), "claimed": now}
    item = store_item(running, lease_until=now + minute, **lease)
    store_item(lapsed, lease_until=now - minute, **lease)
    for text in (
        "state:active",
        "attempts:1",
        "started:*",
        "started:>-1h",
        "state:running AND handler:collect",
    ):
        assert found(text) == ["running"]
        assert parse_work_items(text).page().ids == [item]
    assert found("state:ready") == ["due", "lapsed"]
    assert found("state:delayed") == ["later"]
    assert found("NOT state:running") == found("state:pending") == ["due", "lapsed", "later"]


def test_a_work_item_has_its_own_window_or_else_its_jobs():
    [job] = store({"query_from": NOW})
    inherits, own = store_item(job), store_item(job, query_from=NOW + timedelta(days=1))
    assert parse_work_items("query_from:2025-03-19").page().ids == [inherits]
    assert parse_work_items("NOT query_from:2025-03-19").page().ids == [own]
    assert parse_jobs(f"work_item_id:{str(own)[:13]}*").page().ids == [job]


def test_a_negated_queue_takes_in_queues_that_appear_later():
    store({"job_name": "old", "queue": "mail"})
    query = parse_jobs("NOT queue:mail")
    store({"job_name": "new", "queue": "reports"})
    assert names(query.page().ids) == ["new"]


def test_a_plain_job_has_no_text_and_a_long_key_is_not_repeated():
    assert search_text({"label": None, "tags": [], "query": {}}) is None
    assert len(search_text({"query": {"k" * 100_000: dict.fromkeys(map(str, range(10_000)), 1)}})) < 300_000


def test_a_work_item_that_only_its_job_records_is_found():
    [job] = store({"single_item": True, "execution": 1, "schedule_time": NOW, "label": "tiger"})
    for text in ("", "tiger", "tiger OR error:x", f"work_item_id:*{job.hex[-8:]}"):
        for sort in ("updated", "created"):
            assert parse_work_items(text).page(sort, total=True)[:2] == ([job], 1)
    assert parse_jobs(f"work_item_id:{job}").page().ids == [job]
