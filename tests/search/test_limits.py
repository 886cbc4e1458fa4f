"""Up to a limit a query is answered, on either database; past it, it is refused."""

from importlib import import_module
from uuid import uuid4

import pytest
from django.core.management import CommandError
from django.db import connection, transaction
from django.db.models import BooleanField, Q
from django.db.models.expressions import RawSQL

from jobs.db import sql
from jobs.errors import InvalidInput
from jobs.searching import BadQuery, SearchTimeout, limit, parse_jobs, parse_work_items
from tests.search.rows import store, store_item

pytestmark = pytest.mark.django_db
ENDLESS = "(WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n) > 0"


def nested(levels, term):
    text = "label:x"
    for level in range(levels):
        text = f"{term(level)} OR ({text}) AND NOT {term(level + 100)}"
    return text


@pytest.mark.parametrize(
    "text",
    [
        " OR ".join([*(f"w{number}" for number in range(1023)), "x"]),
        " AND ".join(
            f"NOT document_count:{number + 1}" if number % 2 else f"-w{number}" for number in range(1024)
        ),
        " ".join([*(f"label:w{number} OR error:w{number}" for number in range(100)), "x"]),
        nested(32, lambda level: f"w*{level}"),
        nested(32, lambda level: f"error:w{level}" if level % 2 else f"w{level}"),
        nested(32, lambda level: f"priority:{level + 1}" if level % 8 else "state:failed"),
        "x OR " + "y" * 65_000,
        "x OR error:" + "é" * 32_000,
        "x OR label:" + "a*" * 511 + "b",
    ],
    ids=len,
)
def test_the_largest_queries_are_answered(text):
    [job] = store({"label": "x"})
    item = store_item(job)
    for parse, id in ((parse_jobs, job), (parse_work_items, item)):
        assert parse(text).page().ids == [id]


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("x" * 65_537, "64 KB"),
        ("é" * 33_000, "64 KB"),
        ("x " * 1025, "1,024 terms"),
        ("(" * 33 + "x" + ")" * 33, "32 levels"),
        ("(" * 60_000, "32 levels"),
        ("NOT " * 5_000 + "x", "32 levels"),
        ("-!" * 5_000 + "x", "32 levels"),
        ("a*" * 600, "1,024 characters"),
    ],
    ids=len,
)
def test_a_query_past_a_limit_is_refused(text, limit):
    with pytest.raises(BadQuery, match=limit):
        parse_jobs(text)


def test_many_wildcards_do_not_take_for_ever():
    store({"label": "a" * 255, "tags": ["b"], "handler": "a" * 255})
    assert parse_jobs("label:{0} OR {0} OR handler:{0}".format("a*" * 40 + "b")).page().ids == []


@pytest.mark.parametrize("run", ["page", "count", "facets", "matching_ids"])
def test_a_slow_search_is_stopped_and_leaves_the_connection_as_it_was(monkeypatch, run):
    ids = store({})
    with monkeypatch.context() as patch, pytest.raises(SearchTimeout, match="stopped after"):
        patch.setattr(limit, "SECONDS", 0.05)
        list(getattr(parse_jobs("").filter(Q(RawSQL(ENDLESS, [], BooleanField()))), run)())
    assert parse_jobs("").page().ids == ids
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            assert cursor.execute("SHOW statement_timeout").fetchone() == ("0",)


def test_a_search_is_stopped_after_its_first_rows_too():
    with pytest.raises(SearchTimeout), limit.time_limit(0.05):
        sql.run(f"SELECT 1 UNION ALL SELECT 2 UNION ALL SELECT 3 WHERE {ENDLESS}")


def test_a_bad_sort_or_cursor_is_refused():
    store({}, {})
    query = parse_jobs("")
    with pytest.raises(InvalidInput, match=r"Cannot sort by query\.x\. Use one of .*created"):
        query.page("query.x")
    for cursor in ("x", "é", "W10=", query.page("CREATED", size=1).next):
        with pytest.raises(InvalidInput, match="cursor"):
            query.page("updated", cursor=cursor)


@pytest.mark.postgres
def test_a_role_that_may_not_install_the_extension_is_told_what_to_ask_for():
    role = f"role_{uuid4().hex}"
    with connection.cursor() as cursor:
        cursor.execute(f"DROP EXTENSION pg_trgm CASCADE; CREATE ROLE {role}; SET LOCAL ROLE {role}")
    with pytest.raises(CommandError, match=r"Ask .* `CREATE EXTENSION pg_trgm;`"), transaction.atomic():
        import_module("jobs.migrations.0003_search_indexes").install_trigrams(connection)
