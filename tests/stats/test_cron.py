"""Ticks against an oracle that watches a zone's clock minute by minute."""

import random
from bisect import bisect_right
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo, available_timezones

import pytest

from jobs.core import cron
from jobs.errors import InvalidInput

pytestmark = pytest.mark.once

MINUTE = timedelta(minutes=1)
# Each with its minutes and its hours, written out.
SCHEDULES = {
    "*/20 8-12 * * *": ({0, 20, 40}, range(8, 13)),
    "*/20 0-3,23 * * *": ({0, 20, 40}, {0, 1, 2, 3, 23}),
    "*/15 * * * *": ({0, 15, 30, 45}, range(24)),
    "45 */2 * * *": ({45}, range(0, 24, 2)),
    "@hourly": ({0}, range(24)),
    "@daily": ({0}, {0}),
    "30 2 * * *": ({30}, {2}),
    "0 30 1 * * *": ({30}, {1}),
    "10,50 0-3,23 * * *": ({10, 50}, {0, 1, 2, 3, 23}),
}


def clock_changes():
    """One zone and day for each different way in which any zone changes its clock."""
    days = [datetime(year, 1, 1, tzinfo=UTC) + timedelta(days=n) for year in (2011, 2037) for n in range(366)]
    found = {}
    for name in sorted(available_timezones() - {"localtime"}):
        zone = ZoneInfo(name)
        offsets = [day.astimezone(zone).utcoffset() for day in days]
        for day, following, before, after in zip(days, days[1:], offsets, offsets[1:], strict=False):
            if before != after and following - day == timedelta(days=1):
                halves = ((day + MINUTE * 30 * n).astimezone(zone).utcoffset() for n in range(49))
                moment = day + MINUTE * 30 * list(halves).index(after)
                found.setdefault(
                    ((moment + before).time(), after - before, before % (60 * MINUTE)), (name, day)
                )
    return found.values()


def oracle(expression, clock):
    minutes, hours = SCHEDULES[expression]
    keeps_pace = "*" in expression[:5] or expression == "@hourly"
    ticks, latest = [], clock[0][1]
    for moment, wall in clock[1:]:
        shown = (
            [wall] if keeps_pace else [latest + MINUTE * (n + 1) for n in range((wall - latest) // MINUTE)]
        )
        if any(time.minute in minutes and time.hour in hours for time in shown):
            ticks.append(moment)
        latest = max(latest, wall)
    return ticks


def test_ticks_agree_with_the_clock_through_every_kind_of_change():
    chance = random.Random(13)
    changes = clock_changes()
    assert {"Australia/Lord_Howe", "Antarctica/Troll", "Pacific/Apia"} <= {
        name.replace("LHI", "Lord_Howe") for name, _ in changes
    }
    for name, day in changes:
        moments = [day + MINUTE * n for n in range(-26 * 60, 50 * 60)]
        clock = [(moment, moment.astimezone(ZoneInfo(name)).replace(tzinfo=None)) for moment in moments]
        change = next(b[0] for a, b in pairwise(clock) if b[1] - a[1] != MINUTE)
        for expression in SCHEDULES:
            ticks = oracle(expression, clock)
            starts = [change + MINUTE * n for n in (-600, -61, -30, -1, 0, 1, 30, 61)]
            starts += [change + timedelta(seconds=chance.uniform(-9_000, 9_000)) for _ in range(4)]
            for start in starts:
                position = bisect_right(ticks, start)
                case = name, expression, start
                if position < len(ticks):
                    assert cron.next_tick(expression, name, start) == ticks[position], case
                if position and chance.random() < 0.2:
                    assert cron.latest_tick(expression, name, start) == ticks[position - 1], case


def test_a_half_hour_change_does_not_shift_the_first_tick():
    start = datetime.fromisoformat("2037-04-05T00:01+11:00")
    tick = cron.next_tick("*/20 8-12 * * *", "Australia/Lord_Howe", start)
    assert tick.isoformat() == "2037-04-04T21:30:00+00:00"


def test_the_latest_tick_is_found_after_years_of_downtime():
    now = datetime(2037, 6, 1, 12, 0, 0, 5, tzinfo=UTC)
    assert cron.latest_tick("* * * 29 2 *", "UTC", now) == datetime(2036, 2, 29, 23, 59, 59, tzinfo=UTC)


@pytest.mark.parametrize(
    "expression",
    [
        "*/90 * * * *",
        "0 */36 * * *",
        "0 0 */45 * *",
        "0 0 1 */18 *",
        "0 0 * * */14",
        "*/61 * * * * *",
        "5,0-59/120 * * * *",
        "10/75 * * * *",
        "0 0 L/2 * *",
    ],
)
def test_a_step_that_cannot_be_kept_is_refused_and_still_ticks_once_stored(expression):
    with pytest.raises(InvalidInput, match="matches only one"):
        cron.schedule("schedule", expression)
    assert len(cron.upcoming(cron.stored_schedule("schedule", expression), None, datetime.now(UTC))) == 5


@pytest.mark.parametrize("expression", ["*/60 * * * *", "0 */24 * * *", "0 0 1 */12 *", "*/45 * * * *"])
def test_a_step_that_fits_its_field_is_accepted(expression):
    assert cron.schedule("schedule", expression) == expression


def test_a_stored_step_is_explained_as_it_acts():
    assert cron.in_words("*/90 * * * *") == cron.in_words("@hourly") == "At the start of every hour"
