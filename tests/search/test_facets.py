"""What a search's matches have in common: exact for a few, and honestly estimated for many."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from django.db import transaction

from jobs.errors import InvalidInput
from jobs.searching import FACET_FIELDS, facets, histogram, parse_jobs, refine, refine_span
from tests.search.rows import NOW, store

pytestmark = pytest.mark.django_db


@pytest.fixture(scope="module")
def jobs(django_db_setup, django_db_blocker):
    chance = random.Random(0)
    rows = [
        {
            "id": UUID(int=chance.getrandbits(128)),
            "created": NOW - timedelta(minutes=number),
            "queue": "ab"[number % 2],
            "handler": "rare" if number % 100 == 7 else "usual",
            "label": chance.choice(["Cat", "Cat", "cat", "dog", None]),
            **({"stored_state": "failed", "error_kind": "Boom: #"} if chance.random() < 0.3 else {}),
        }
        for number in range(3000)
    ]
    with django_db_blocker.unblock(), transaction.atomic():
        store(*rows)
        yield rows
        transaction.set_rollback(True)


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr(facets, "MOST_ROWS", 600)
    monkeypatch.setattr(facets, "ENOUGH_MATCHES", 60)
    monkeypatch.setattr(facets, "EXACT_SECONDS", 10)


def test_each_value_and_bucket_counts_the_jobs_that_a_click_on_it_finds(jobs):
    text, zone = "queue:a OR state:failed", ZoneInfo("Asia/Kolkata")
    found = parse_jobs(text, zone=zone).facets()
    assert (found.exact, found.total, tuple(found.values)) == (True, parse_jobs(text).count(), FACET_FIELDS)
    assert [value for value, _ in found.values["label"]] == ["Cat", "dog"]
    for field, values in found.values.items():
        assert values
        for value, count in values:
            assert parse_jobs(refine(text, field, value)).count() == count
    assert sum(bucket.count for bucket in found.histogram) == found.total
    for start, end, count in found.histogram[::10]:
        assert start.astimezone(zone).minute == 0
        assert parse_jobs(refine_span(text, "created", start, end, zone)).count() == count


@pytest.mark.parametrize("text", ["", "state:failed", "cat", "created:[-30h TO now]"])
def test_many_matches_are_estimated_and_said_to_be(jobs, small_budget, text):
    query = parse_jobs(text, NOW)
    found, matches = query.facets(["queue"]), Counter(query.queryset().values_list("queue", flat=True))
    assert not found.exact
    assert found.total == pytest.approx(matches.total(), rel=0.3)
    assert dict(found.values["queue"]) == pytest.approx(dict(matches), rel=0.3)
    assert sum(bucket.count for bucket in found.histogram) == found.total


@pytest.mark.parametrize(("text", "total"), [("handler:rare", 30), ("[-1h TO now]", 61), ("absent", 0)])
def test_few_matches_among_many_jobs_are_exact(jobs, small_budget, text, total):
    found = parse_jobs(text, NOW).facets()
    assert (found.total, found.exact, bool(found.histogram)) == (total, True, bool(total))


def test_only_the_fields_and_the_number_of_values_asked_for_are_given(jobs):
    found = parse_jobs("").facets(["handler", "handler"], top=1, over="updated")
    assert found.values == {"handler": [("usual", 2970)]}
    assert found.histogram == [(NOW, NOW + timedelta(seconds=1), 3000)]
    for bad in ({"fields": ["args"]}, {"over": "args"}):
        with pytest.raises(InvalidInput, match="args"):
            parse_jobs("").facets(**bad)


@pytest.mark.once
def test_buckets_join_up_and_hold_every_time_in_any_zone():
    chance = random.Random(0)
    for _ in range(300):
        zone = ZoneInfo(chance.choice(["UTC", "Europe/Berlin", "Australia/Lord_Howe", "America/Santiago"]))
        start = datetime(2025, *chance.choice([(10, 25), (3, 29), (4, 5), (9, 6)]), tzinfo=UTC)
        length = 10 ** chance.uniform(-1, 11)
        times = [start + timedelta(seconds=chance.uniform(0, length)) for _ in range(20)]
        buckets = histogram.of(times, 1, zone)
        assert 0 < len(buckets) <= 60
        assert all(one.end == following.start for one, following in pairwise(buckets))
        assert all(count == sum(start <= time < end for time in times) for start, end, count in buckets)
        assert sum(bucket.count for bucket in buckets) == 20
    extremes = [datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)]
    assert sum(bucket.count for bucket in histogram.of(extremes, 1, zone)) == 2
