"""Awkward workloads, pruning, commands and an idle worker's cost: `python -m benchmarks.workloads`."""

import argparse
import random
import statistics
import threading
import time
from functools import partial

from django.utils import timezone

from benchmarks.handlers import fan_out, nap
from benchmarks.installation import (
    drain_rate,
    family,
    fill,
    installation,
    jobs_since,
    megabytes,
    paused,
    share_of_a_core,
    succeeded,
    wait_for,
)
from benchmarks.stage import benchmark_postgres, database_with_history
from tests.support.servers import Redis


def workers(site, count, *queues):
    return site.workers(count, ("rqworker", *queues))


def seconds_to_finish(count, enqueue):
    jobs, goal = jobs_since(timezone.now()), succeeded() + count
    with paused("default"):
        enqueue()
    began = timezone.now()
    wait_for(jobs, goal)
    return (jobs.latest("updated").updated - began).total_seconds()


def drains(site, backlog):
    size = backlog // 20
    with workers(site, 1, "default"):
        print(f"one queue: {drain_rate(size):,.0f} jobs/s")
        for children in (backlog // 100, backlog // 10):
            took = seconds_to_finish(1, partial(fan_out.enqueue, children))
            print(f"{children:,} children: {children / took:,.0f} items/s")
    naps = [1.0] * 10 + [0.001] * 4_000
    random.Random(0).shuffle(naps)
    with workers(site, 2, "default"):
        took = seconds_to_finish(len(naps), lambda: nap.enqueue_many((seconds,) for seconds in naps))
    print(f"1 ms and 1 s jobs on 2 workers: {took:.1f} s for {sum(naps) / 2:.1f} s of work each")
    with paused("paused"), workers(site, 1, "default", "paused"):
        fill(backlog // 2, queue="paused")
        fill(backlog // 2, queue="unserved")
        print(
            f"beside a paused and an unserved backlog of {backlog:,} in all: {drain_rate(size):,.0f} jobs/s"
        )
    with workers(site, 1, "paused", "unserved"):
        began, before = time.perf_counter(), succeeded()
        while (done := succeeded() - before) < size:
            time.sleep(0.1)
        print(f"the start of a backlog of {backlog:,}: {done / (time.perf_counter() - began):,.0f} jobs/s")


def idle(site):
    with workers(site, 1, "default") as [worker]:
        time.sleep(3)
        processes = family(worker)
        print(f"idle rqworker, {len(processes)} processes: {share_of_a_core(processes, 20):.2%} of a core")
        print(f"  {megabytes(worker):.0f} MB (PSS); {megabytes(worker, 'rss'):.0f} MB (RSS)")


def pruning(site, most):
    from django.db import connection

    from jobs.engine.prune import prune

    done = threading.Event()

    def keep_workers_busy():
        while not done.wait(0.1):
            fill(100)
        connection.close()

    with workers(site, 2, "default"):
        feeder = threading.Thread(target=keep_workers_busy)
        feeder.start()
        began, before, pruned = time.perf_counter(), succeeded(), 0
        while pruned < most and (batch := prune(10_000)):
            pruned += batch
        took = time.perf_counter() - began
        done.set()
        feeder.join()
    print(
        f"prune: {pruned / took:,.0f} jobs/s while 2 workers ran {(succeeded() - before) / took:,.0f} jobs/s"
    )


def commands(site, size):
    from jobs.models import Job

    job_id = Job.objects.values_list("id", flat=True).first()
    for command in (
        "list",
        "status",
        "status --details",
        "failed",
        "completed --limit 1000",
        f"show {job_id}",
        "search volcano",
        "enqueue noop",
        "prune",
    ):
        runs = []
        for _ in range(3):
            began = time.perf_counter()
            site.run("jobs", *command.split())
            runs.append(time.perf_counter() - began)
        print(
            f"jobs {command.replace(str(job_id), 'ID')} at {size:,} jobs: {statistics.median(runs):.2f} s",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--history", type=int, default=1_000_000)
    history = parser.parse_args().history
    with benchmark_postgres() as postgres, Redis() as redis:
        with installation(database_with_history(postgres, history // 100), REDIS_URL=redis.url) as site:
            commands(site, history // 100)
        with installation(database_with_history(postgres, history), REDIS_URL=redis.url) as site:
            commands(site, history)
            idle(site)
            pruning(site, history // 4)
            drains(site, history)


if __name__ == "__main__":
    main()
