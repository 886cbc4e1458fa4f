import math
import random
from datetime import UTC, datetime, timedelta

import pytest

from jobs.core.work import Ending
from jobs.db import sql
from jobs.errors import InvalidInput
from jobs.models.counts import EndedBatch, HandlerStats
from jobs.stats import counts, executions, handlers, histogram

pytestmark = pytest.mark.django_db

NOW = datetime(2031, 5, 5, 12, 31, 7, tzinfo=UTC)


def fold(now=NOW):
    with sql.atomic():
        executions.fold(now)


def everything():
    summaries = [handlers.summary(window, NOW) for window in handlers.WINDOWS]
    buckets = [(lane[:2], lane.run.buckets, lane.wait.buckets) for lane in handlers.histograms()]
    return summaries, buckets, counts.lifetime_by_queue(), counts.throughput(NOW - timedelta(days=1))


def test_percentiles_are_close_to_the_true_ones_however_the_endings_were_folded():
    chance = random.Random(17)
    endings = [
        Ending(
            chance.choice("ab"),
            "send",
            chance.random() < 0.9,
            chance.lognormvariate(-2, 2),
            chance.uniform(1, 90),
        )
        for _ in range(3_000)
    ]
    for start in range(0, 3_000, 100):
        counts.record_endings(endings[start : start + 100], NOW - timedelta(seconds=chance.uniform(0, 3_500)))
        if chance.random() < 0.3:
            fold()
    [found] = handlers.summary("1h", NOW)
    failed = sum(not ending.succeeded for ending in endings)
    assert (found.name, found.succeeded, found.failed, found.failure_rate) == (
        "send",
        3_000 - failed,
        failed,
        failed / 3_000,
    )
    assert found.per_minute == pytest.approx(50, rel=0.04)
    for measured, field in ((found.run_ms, "run_seconds"), (found.wait_ms, "wait_seconds")):
        ordered = sorted(getattr(ending, field) * 1000 for ending in endings)
        assert measured == pytest.approx([ordered[30 * percent - 1] for percent in (50, 95, 99)], rel=0.07)
    assert sum(point.succeeded + point.failed for point in found.series) == 3_000
    lanes = handlers.histograms()
    assert [(lane.queue, lane.handler) for lane in lanes] == [("a", "send"), ("b", "send")]
    runs = [ending.run_seconds for ending in endings if ending.queue == "a"]
    assert lanes[0].run.buckets == [(le, sum(run <= le for run in runs)) for le in handlers.PROMETHEUS_BOUNDS]
    assert (lanes[0].run.count, lanes[0].run.sum) == (len(runs), pytest.approx(sum(runs)))


@pytest.mark.once
def test_the_bounds_for_prometheus_are_bounds_of_the_stored_buckets():
    assert set(handlers.PROMETHEUS_BOUNDS) - set(histogram.BOUNDS) == {math.inf}


def test_each_window_holds_its_own_endings_and_folding_changes_nothing():
    for hours, seconds in ((0, 1), (0.5, 3), (5, 1), (30, 1), (24 * 6, 1), (24 * 9, 1)):
        counts.record_endings([Ending("q", "h", hours != 5, seconds, 0)], NOW - timedelta(hours=hours))
    before = everything()
    fold()
    assert (everything(), EndedBatch.objects.count()) == (before, 0)
    hour, day, week = (found for [found] in before[0])
    assert [(found.succeeded, found.failed) for found in (hour, day, week)] == [(2, 0), (2, 1), (4, 1)]
    assert [len(found.series) for found in (hour, day, week)] == [31, 25, 29]
    assert [(f"{point.start:%H:%M}", point.mean_run_ms) for point in hour.series if point.succeeded] == [
        ("12:00", 3000),
        ("12:30", 1000),
    ]
    assert counts.lifetime() == (5, 1)


def test_the_rows_do_not_grow_with_history(django_assert_num_queries):
    for hours in range(0, 24 * 30, 3):
        counts.record_endings([Ending("q", "h", True, 1, 1)], NOW - timedelta(hours=hours))
    fold()
    assert HandlerStats.objects.count() == 1 + 1 + 9 + 29
    with django_assert_num_queries(1):
        handlers.summary("1w", NOW)


def test_a_batch_appends_one_row_for_each_handler():
    counts.record_endings([Ending("q", name, True, 0.1, 0.1) for name in "ab" * 250], NOW)
    assert EndedBatch.objects.count() == 2


def test_odd_times_are_counted():
    counts.record_endings([Ending("q", "untimed", False), Ending("q", "odd", True, -1, 1e9)], NOW)
    counts.record_endings([Ending("q", "from a wrong clock", True)], NOW + timedelta(days=400))
    odd, untimed = handlers.summary("24h", NOW)
    assert (untimed.failed, untimed.run_ms) == (1, (None, None, None))
    assert odd.run_ms.p99 < 0.1 < 86_400_000 * 100 < odd.wait_ms.p50


@pytest.mark.parametrize("window", ["2h", "", None, ["1h"]])
def test_an_unknown_window_is_refused(window):
    with pytest.raises(InvalidInput, match="1h, 1d, 1w"):
        handlers.summary(window)
