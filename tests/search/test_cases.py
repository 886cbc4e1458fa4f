"""Queries with known answers over a small history, and date expressions with known instants."""

import json
from datetime import datetime
from pathlib import Path

import pytest
from django.db import transaction

from jobs import searching
from jobs.transfer.importing import import_file
from jobs_lucene import dates
from tests.search.rows import NOW, names

CASES = Path(__file__).parent / "cases"


def cases(name):
    return [json.loads(line) for line in (CASES / name).read_text(encoding="utf-8").splitlines()]


def queries(having):
    return [pytest.param(case, id=case["query"]) for case in cases("queries.jsonl") if having in case]


@pytest.fixture(scope="module")
def history(django_db_setup, django_db_blocker):
    with django_db_blocker.unblock(), transaction.atomic():
        import_file(CASES / "history.jsonl", resume=True)
        yield
        transaction.set_rollback(True)


@pytest.mark.parametrize("case", queries("job_names"))
def test_a_job_query_finds_exactly_its_jobs(db, history, case):
    query = searching.parse_jobs(case["query"], NOW)
    assert sorted(names(query.page().ids)) == case["job_names"]
    assert sorted(job.job_name for job in query.queryset()) == case["job_names"]
    assert query.count() == len(case["job_names"])


@pytest.mark.parametrize("case", queries("job_names"))
def test_the_reading_of_a_query_means_the_same(db, history, case):
    reading = searching.parse_jobs(case["query"], NOW).reading
    assert sorted(names(searching.parse_jobs(reading, NOW).page().ids)) == case["job_names"]


@pytest.mark.parametrize("case", queries("work_item_ids"))
def test_a_work_item_query_finds_exactly_its_items(db, history, case):
    page = searching.parse_work_items(case["query"], NOW).page()
    assert sorted(map(str, page.ids)) == case["work_item_ids"]


@pytest.mark.parametrize("case", queries("error_mentions"))
def test_a_bad_query_is_refused_with_its_place_and_advice(db, case):
    with pytest.raises(searching.BadQuery) as refusal:
        searching.parse_jobs(case["query"], NOW)
    error = refusal.value
    assert case["error_mentions"] in str(error)
    assert error.token and case["query"][error.position :].startswith(error.token)
    assert error.advice


@pytest.mark.parametrize("case", cases("dates.jsonl"), ids=lambda case: case["expression"])
def test_a_date_expression_is_an_instant(case):
    instant = datetime.fromisoformat(case["instant"])
    assert dates.span(case["expression"], datetime.fromisoformat(case["now"])) == (instant, instant)
