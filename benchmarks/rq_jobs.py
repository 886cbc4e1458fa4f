"""A django-rq project's own jobs, with and without our classes: python -m benchmarks.rq_jobs."""

import argparse
import signal
import statistics
import sys
import tempfile
import time
from contextlib import suppress

import psutil
import redis

from benchmarks.stage import benchmark_postgres
from tests.rq.processes import Project
from tests.support.servers import Redis
from tests.support.waiting import wait_until

ENQUEUE_SHARE, DRAIN_SHARE, RESTORE_SECONDS, RESTORE_GROWTH_MB = 0.5, 0.9, 60, 100
ROUNDS = 3


def enqueue(way, count):
    """Runs in the project. Prints the rate."""
    import django_rq

    from tests.rq import tasks

    queue, delayed = django_rq.get_queue("low-priority"), django_rq.job(tasks.nothing).delay
    send = {
        "django_rq.enqueue": lambda number: django_rq.enqueue(tasks.nothing, number, name="a"),
        "delay": lambda number: delayed(number, name="a"),
        "enqueue_many": lambda number: queue.enqueue_many([queue.prepare_data(tasks.nothing)] * 1000),
    }[way]
    send(0)
    began = time.perf_counter()
    for number in range(1, count):
        send(number)
    print((count - 1) / (time.perf_counter() - began))


def in_project(site, way, count, **env):
    code = f"from benchmarks.rq_jobs import enqueue; enqueue({way!r}, {count})"
    return float(site.run("shell", "-v", "0", "-c", code, timeout=600, **env).stdout)


def drain(site, client, **env):
    """The rate from the first job's end to the last's, which leaves out the worker's start."""
    count = client.llen("rq:queue:default")
    worker = site.start("rqworker", "default", "--verbosity", "0", **env)
    first = wait_until(lambda: client.zcard("rq:finished:default"), 60, lambda: worker.log, interval=0.002)
    began = time.perf_counter()
    wait_until(lambda: client.zcard("rq:finished:default") == count, 300, lambda: worker.log)
    rate = (count - first) / (time.perf_counter() - began)
    # RQ's own worker can take a minute to stop.
    worker.stop(signal.SIGKILL if env["RQ_CLASSES"] == "stock" else signal.SIGTERM)
    return rate


def compare(site, server, client, jobs):
    rates = {}
    for _ in range(ROUNDS):
        for classes in "stock", "ours":
            server.flush()
            for way in "django_rq.enqueue", "delay":
                rates.setdefault(way, {}).setdefault(classes, [])
                rates[way][classes].append(in_project(site, way, jobs // 2, RQ_CLASSES=classes))
            rates.setdefault("drain", {}).setdefault(classes, []).append(
                drain(site, client, RQ_CLASSES=classes)
            )
    passed = True
    for name, by_classes in rates.items():
        stock, ours = (statistics.median(by_classes[classes]) for classes in ("stock", "ours"))
        target = DRAIN_SHARE if name == "drain" else ENQUEUE_SHARE
        passed &= ours >= target * stock
        share = f"{ours / stock:4.0%}  (target {target:.0%})"
        print(f"{name:18} stock {stock:6,.0f}/s  ours {ours:6,.0f}/s  {share}")
    return passed


def restore(site, server, client, thousands):
    """The worker listens to another queue, so that the jobs stay to be counted."""
    count = thousands * 1000
    in_project(site, "enqueue_many", thousands)
    server.flush()
    began = time.perf_counter()
    worker = site.start("rqworker", "default")
    first, largest = {}, {}

    def is_done():
        restored = client.llen("rq:queue:low-priority")
        for process in worker.children() if restored else ():
            with suppress(psutil.Error):
                size = process.memory_info().rss / 2**20
                first.setdefault(process.pid, size)
                largest[process.pid] = max(largest.get(process.pid, 0), size)
        return restored >= count

    wait_until(is_done, 600, lambda: worker.log, interval=0.2)
    seconds = time.perf_counter() - began
    growth = max(largest[pid] - first[pid] for pid in first)
    worker.stop()
    print(
        f"restore {count:,} jobs in {seconds:.1f} s (target {RESTORE_SECONDS} s); "
        f"largest process {max(largest.values()):.0f} MB, grew by {growth:.0f} MB"
    )
    return (
        client.llen("rq:queue:low-priority") == count
        and seconds < RESTORE_SECONDS
        and growth < RESTORE_GROWTH_MB
    )


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=600, help="how many to enqueue and drain in each round")
    parser.add_argument("--restore", type=int, default=100, help="how many thousands to restore")
    options = parser.parse_args(argv)
    with (
        benchmark_postgres() as postgres,
        Redis() as server,
        redis.Redis.from_url(server.url) as client,
        tempfile.TemporaryDirectory() as folder,
        Project(folder, postgres.create_database(), server.url) as site,
    ):
        site.run("migrate")
        passed = compare(site, server, client, options.jobs)
        passed &= restore(site, server, client, options.restore)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
