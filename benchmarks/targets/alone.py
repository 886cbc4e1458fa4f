"""Rows with no peer: a figure of its own, or the same worker on easier work."""

import signal
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg
from django.db import connection
from django.test import override_settings
from django.utils import timezone

from benchmarks import handlers
from benchmarks import installation as site_tools
from benchmarks.handlers import noop
from benchmarks.installation import drain_rate, fill, installation, jobs_since, paused, succeeded, wait_for
from benchmarks.targets import ratio, row
from tests.support import first_release
from tests.support.proxy import Proxy
from tests.support.site import Site
from tests.support.waiting import wait_until

WARM_UP_JOBS = 1_000


def new_site(run):
    return installation(run.postgres.create_database())


def usual_rate(size):
    drain_rate(min(size, WARM_UP_JOBS))
    return drain_rate(size)


@row(handlers.SLOTS)
def memory(run, size):
    """A worker's memory with that many coroutines waiting."""
    with new_site(run) as site, site.workers() as [worker]:
        drain_rate(10)
        idle = site_tools.megabytes(worker)
        running = jobs_since(timezone.now()).filter(state="running")
        fill(size := min(size, handlers.SLOTS), handlers.wait_long)
        wait_until(lambda: running.count() == size, timeout=120, interval=0.2)
        time.sleep(2)
        busy = site_tools.megabytes(worker)
        yield f"{busy - idle:.0f} MB more than the {idle:.0f} MB when idle, by PSS (target: under 150 MB)"
        worker.send_signal(signal.SIGINT)  # With the signal that follows, it does not wait for them.
        time.sleep(0.5)


@row(50_000)
def many_queues(run, size):
    """Empty jobs on 200 queues."""
    queues = [f"queue{number}" for number in range(200)]
    each = max(1, size // 2_000)

    def enqueue():
        for queue in queues * 10:
            fill(each, queue=queue)

    with new_site(run) as site, site.workers():
        usual = usual_rate(size)
        yield ratio("drain", drain_rate(each * 2_000, enqueue, queues), usual, "one queue", "0.8×")


@row(200_000)
def old_snapshot(run, size):
    """The drain and an idle worker, once that many jobs have run while a snapshot is open."""
    with new_site(run) as site, site.workers() as [worker], psycopg.connect(site.env["DATABASE_URL"]) as dump:
        usual = usual_rate(size // 4)
        dump.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        dump.execute("SELECT count(*) FROM jobs_job")
        for _ in range(4):
            drain_rate(size // 4)
        yield ratio("drain", drain_rate(size // 4), usual, "no snapshot", "0.8×")
        time.sleep(2)
        with connection.cursor() as cursor:
            cursor.execute("SELECT pid FROM pg_stat_activity WHERE datname = current_database()")
            sessions = [psutil.Process(pid) for (pid,) in cursor]
        share = site_tools.share_of_a_core([*site_tools.family(worker), *sessions], seconds=5)
        yield f"idle: {share:.1%} of a core, with its database sessions (target: under 2%)"


@row(50_000)
def distant(run, size):
    """Empty jobs, with the database 2 ms away from the worker."""
    with new_site(run) as site:
        rates = []
        for delay in (0.002, 0):
            with Proxy(site.env["DATABASE_URL"], delay) as proxy, site.workers(DATABASE_URL=proxy.url):
                rates.append(usual_rate(size))
        yield ratio("drain", *rates, "the same proxy with no delay", None)


@row(20_000)
def recovery(run, size):
    """Jobs that were claimed in full batches by a worker that died."""
    with new_site(run) as site:
        from jobs.core.work import Limits, Room
        from jobs.engine.claim import Claimer

        jobs, claimer = jobs_since(timezone.now()), Claimer("dead", None, {"noop": Limits()})
        fill(size)
        with override_settings(JOBS_LEASE_SECONDS=3):
            claimed = 0
            while claimed < size:
                claimed += len(claimer.claim(lambda handler: Room(1_000), 1_000).work)
        time.sleep(3)
        with site.workers():
            wait_for(jobs, size)
            yield ratio("drain", site_tools.rate_of(jobs), usual_rate(size), "new jobs", "about 1×")


def fill_keys(keys, each):
    for key in range(keys):
        fill(each, concurrency_key=key)


@row(100_000)
def keys(run, size):
    """Ten jobs for each concurrency key."""
    with new_site(run) as site, site.workers():
        usual = usual_rate(size)
        yield ratio(
            "drain", drain_rate(size // 10 * 10, lambda: fill_keys(size // 10, 10)), usual, "no keys", "0.4×"
        )


@row(200_000)
def key_backlog(run, size):
    """Other keys, beside one key with that many jobs waiting."""
    others = max(1, min(2_000, size // 100))

    def rate_of_others():
        return drain_rate(others * 10, lambda: fill_keys(others, 10))

    with new_site(run) as site, site.workers():
        drain_rate(min(size, WARM_UP_JOBS))
        alone = rate_of_others()
        with paused("default"):
            fill(size, concurrency_key="busy")
        yield ratio("drain", rate_of_others(), alone, "those keys alone", "0.8×")


@row(5_000)
def rate(run, size):
    """A rate of 500/s on two workers."""
    size = max(size, 2 * handlers.RATE)
    with new_site(run) as site, site.workers(2):
        jobs = jobs_since(timezone.now())
        drain_rate(size, lambda: fill(size, handlers.rated))
        starts = sorted(jobs.values_list("result", flat=True))
    # Each gap is the time that 500 starts took, so one under a second passes the rate.
    gaps = [later - earlier for earlier, later in zip(starts, starts[handlers.RATE :], strict=False)]
    passed = sum(gap < 1 for gap in gaps)
    yield f"{1 / statistics.mean(gaps):.1%} of it used, and passed {passed} times (target: 90%, and never)"


@row(100_000)
def fan_in(run, size):
    """One job after that many others: its enqueue and the whole drain, for each dependency."""

    def microseconds_each(count):
        jobs, goal = jobs_since(timezone.now()), succeeded() + count + 1
        with paused("default"):
            fill(count)
            ids = list(jobs.values_list("id", flat=True))
            began = time.perf_counter()
            noop.using(after=ids).enqueue()
            enqueueing = time.perf_counter() - began
        wait_for(jobs, goal)
        return (enqueueing / count + 1 / site_tools.rate_of(jobs)) * 1e6

    with new_site(run) as site, site.workers():
        drain_rate(min(size, WARM_UP_JOBS))
        fewer = microseconds_each(size // 10)
        yield ratio("cost", microseconds_each(size), fewer, "a tenth as many", "at most 1×", " µs")


@row(100)
def chain(run, size):
    """Each job after the one before, on an idle worker."""
    with new_site(run) as site, site.workers():
        drain_rate(10)

        def enqueue():
            last = noop.enqueue()
            for _ in range(size - 1):
                last = noop.using(after=[last]).enqueue()

        yield f"{1000 / drain_rate(size, enqueue):.1f} ms a link (target: under 20 ms)"


@row(100_000)
def migrate(run, size):
    """`migrate` on a varied history that 0.1.0 stored."""
    url = run.postgres.create_database()
    with tempfile.TemporaryDirectory() as folder, Site(folder, DATABASE_URL=url, PYTHONPATH=None) as site:
        (release := Path(folder, "release")).mkdir()
        first_release.unpack(release)
        fill_history = [sys.executable, "-m", "benchmarks.history", str(size)]
        subprocess.run(fill_history, cwd=release, env=site.environment(), check=True)
        began, most = time.perf_counter(), 0
        process = site.start("migrate")
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                most = max(most, psutil.Process(process.pid).memory_info().rss)
            time.sleep(0.05)
        assert process.returncode == 0, process.log
    yield f"{size:,} jobs in {time.perf_counter() - began:.1f} s, with at most {most / 2**20:.0f} MB resident"
