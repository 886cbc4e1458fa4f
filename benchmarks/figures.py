"""What the handlers' figures cost: to record, to fold and to read, and with an old snapshot open."""

import argparse
import os
import random
import tempfile
import time
from datetime import UTC, datetime, timedelta
from statistics import median

import django
import psycopg

from benchmarks.stage import benchmark_postgres

BATCH = 500


def milliseconds(action, times=15):
    def once():
        began = time.perf_counter()
        action()
        return (time.perf_counter() - began) * 1000

    return median(once() for _ in range(times))


def measure(url, handler_count):
    from django.core.management import call_command

    from jobs.core.work import Ending
    from jobs.db import sql
    from jobs.models import Tally
    from jobs.stats import counts, handlers

    call_command("migrate", verbosity=0)
    chance, now = random.Random(0), datetime.now(UTC)

    def endings(handler, count):
        times = ((chance.lognormvariate(-2, 1), chance.lognormvariate(0, 2)) for _ in range(count))
        return [Ending("bench", f"handler_{handler}", True, *each) for each in times]

    batch = endings(0, BATCH)
    cost = milliseconds(lambda: counts.record_endings(batch, now), 101) * 1000 / BATCH
    yield f"record a batch of {BATCH}, with its insert: {cost:.2f} µs a job"

    everyone = [ending for handler in range(handler_count) for ending in endings(handler, 200)]
    recorded = 0
    for days in (7, 70):
        for minutes in (*range(0, 60, 2), *range(recorded * 1440, days * 1440, 60 if days == 7 else 720)):
            counts.record_endings(everyone, now - timedelta(minutes=minutes))
        counts.fold()
        recorded = days
        for window in handlers.WINDOWS:
            took = milliseconds(lambda window=window: handlers.summary(window))
            yield f"{handler_count} busy handlers, {days} days, {window}: {took:.1f} ms (target: 50)"
    yield f"lifetime histograms: {milliseconds(handlers.histograms):.1f} ms"

    def append_and_fold():
        sql.insert(sql.Rows(Tally, [{"count": 1}] * 5_000, {"queue": "q", "handler": "h", "state": "ready"}))
        counts.record_endings(batch, now)
        counts.fold()

    with psycopg.connect(url) as snapshot:
        snapshot.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        snapshot.execute("SELECT 1")
        for rows in (100_000, 1_000_000):
            fold = milliseconds(append_and_fold, rows // 5_000)
            read = milliseconds(counts.by_queue)
            yield f"old snapshot, {rows:,} more tallies: write and fold {fold:.1f} ms, read {read:.1f} ms"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--handlers", type=int, default=30)
    options = parser.parse_args()
    with benchmark_postgres() as postgres, tempfile.TemporaryDirectory() as folder:
        url = postgres.create_database()
        os.environ.update(DJANGO_SETTINGS_MODULE="jobs.site.settings", DATABASE_URL=url, JOBS_DATA_DIR=folder)
        django.setup()
        for line in measure(url, options.handlers):
            print(line, flush=True)


if __name__ == "__main__":
    main()
