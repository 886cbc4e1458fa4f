"""Dates in the zone that a page shows, whatever the zone of the database's connection."""

import random
from datetime import UTC, datetime, timedelta
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from django.db import connection

from jobs.searching import BadQuery, parse_jobs, refine_span
from jobs_lucene import dates
from tests.search.rows import store

BERLIN = ZoneInfo("Europe/Berlin")
# Berlin's clocks went back from 03:00 to 02:00 that morning.
NOW = datetime(2025, 10, 26, 11, tzinfo=UTC)
ZONES = ["Europe/Berlin", "America/Santiago", "America/Havana", "Australia/Lord_Howe", "Asia/Kathmandu"]


@pytest.mark.once
@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ('"2025-07-01 05:00:00"', "2025-07-01T05:00:00+02:00", "2025-07-01T05:00:00+02:00"),
        ('"2025-07-01 05:00 UTC"', "2025-07-01T07:00:00+02:00", "2025-07-01T07:00:59+02:00"),
        ('"2025-10-26 02:59:59 CEST"', "2025-10-26T02:59:59+02:00", "2025-10-26T02:59:59+02:00"),
        ('"2025-10-26 02:30:00 CET"', "2025-10-26T02:30:00+01:00", "2025-10-26T02:30:00+01:00"),
        ("today", "2025-10-26T00:00:00+02:00", "2025-10-26T23:59:59+01:00"),
        ("[-24h TO now]", "2025-10-25T13:00:00+02:00", "2025-10-26T12:00:00+01:00"),
        ("[-1d TO 2025-10-26 noon]", "2025-10-25T12:00:00+02:00", "2025-10-26T12:00:00+01:00"),
        ("[fom TO eom]", "2025-10-01T00:00:00+02:00", "2025-10-31T23:59:59+01:00"),
    ],
)
def test_a_date_is_read_and_shown_in_the_zone(text, first, last):
    assert parse_jobs(f"created:{text}", NOW, BERLIN).reading == f"created:[{first} TO {last}]"


@pytest.mark.once
@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("2025-10-26 02:30", "02:30:00\\+01:00"),
        ("2025-03-30 02:30", "offset"),
        ("2025-07-01 05:00 JST", "CEST"),
    ],
)
def test_a_time_that_is_not_one_instant_in_the_zone_is_refused(text, advice):
    with pytest.raises(BadQuery, match=advice):
        parse_jobs(f'created:"{text}"', NOW, BERLIN)


@pytest.mark.once
@pytest.mark.parametrize("zone", [*map(ZoneInfo, ZONES)], ids=ZONES)
def test_each_time_as_a_page_shows_it_is_found_and_days_leave_no_gap(zone):
    chance, now, end = random.Random(0), NOW.astimezone(zone), None
    for day in range(365):
        start = datetime(2025, 1, 1) + timedelta(day)
        first, last = dates.span(f"{start:%Y-%m-%d}", now)
        assert end in (None, first - dates.TICK)
        end = last
        for moment in (first, last, first + timedelta(seconds=chance.uniform(0, 4 * 3600))):
            assert moment.astimezone(zone).date() == start.date()
            low, high = dates.span(f"{moment.astimezone(zone):%Y-%m-%d %H:%M:%S %Z}", now)
            assert low <= moment <= high < low + timedelta(seconds=1)


@pytest.mark.once
@pytest.mark.parametrize(
    ("text", "rest"),
    [
        ("", ""),
        ("[-1d TO now]", ""),
        ("a b AND Created:today", "(a OR b) AND "),
        ("updated:today", "updated:today AND "),
    ],
)
def test_a_span_replaces_an_earlier_one_on_its_field(text, rest):
    refined = refine_span(text, "created", NOW, NOW + timedelta(hours=1), BERLIN)
    assert refined == rest + "created:[2025-10-26T12:00:00+01:00 TO 2025-10-26T13:00:00+01:00}"


@pytest.mark.postgres
def test_the_order_holds_through_a_repeated_hour_in_the_connections_zone(db):
    times = [NOW - timedelta(minutes=25 * number) for number in range(30)]
    ids = store(
        *({"id": UUID(int=99 - n), "updated": at, "created": at, "label": "a"} for n, at in enumerate(times))
    )
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL TIME ZONE 'Europe/Berlin'")
    assert parse_jobs("a").page().ids == ids
    assert [id for chunk in parse_jobs("a").matching_ids(size=1) for id in chunk] == ids[::-1]
