"""Awkward workloads, pruning, commands and an idle worker's cost: `python -m benchmarks.workloads`."""

import argparse
import os
import random
import statistics
import tempfile
import threading
import time
from contextlib import contextmanager

import django
import psutil

from benchmarks.handlers import fan_out, nap, noop
from benchmarks.stage import ROOT, benchmark_postgres, database_with_history
from tests.support.servers import Redis
from tests.support.site import Site
from tests.support.waiting import wait_until


def succeeded():
    from jobs.stats import counts

    return counts.lifetime().completed


@contextmanager
def workers(site, count, *queues):
    started = [site.start("rqworker", *queues) for _ in range(count)]
    for worker in started:
        worker.wait_for_log("started, serving")
    yield started
    for worker in started:
        worker.stop()


def seconds_to_finish(site, jobs, queues, count=1):
    """From when the queues are resumed under live workers until that many more jobs have succeeded."""
    from jobs.engine.operate import Actor
    from jobs.engine.queues import pause
    from jobs.models import PausedQueue

    for queue in queues:
        pause(queue, Actor("benchmark", "python"))
    goal = succeeded() + jobs
    with workers(site, count, *queues, "paused"):
        PausedQueue.objects.filter(name__in=queues).delete()
        began = time.perf_counter()
        wait_until(lambda: time.sleep(0.02) or succeeded() >= goal, timeout=600)
        return time.perf_counter() - began


def fill(queue, jobs):
    for start in range(0, jobs, 10_000):
        noop.using(queue=queue).enqueue_many([()] * min(10_000, jobs - start))


def drains(site, backlog):
    from jobs.engine.operate import Actor
    from jobs.engine.queues import pause

    def report(name, jobs, queues):
        print(f"{name}: {jobs / seconds_to_finish(site, jobs, queues):,.0f} jobs/s", flush=True)

    fill("plain", 50_000)
    report("one queue", 50_000, ["plain"])
    many = [f"queue{number}" for number in range(200)]
    for _ in range(10):
        for queue in many:
            fill(queue, 25)
    report("200 queues", 50_000, many)
    for children in (10_000, 100_000):
        fan_out.using(queue="fan").enqueue(children)
        print(
            f"{children:,} children: {children / seconds_to_finish(site, 1, ['fan']):,.0f} items/s",
            flush=True,
        )
    naps = [1.0] * 10 + [0.001] * 4_000
    random.Random(0).shuffle(naps)
    nap.using(queue="mixed").enqueue_many((seconds,) for seconds in naps)
    took = seconds_to_finish(site, len(naps), ["mixed"], count=2)
    print(f"1 ms and 1 s jobs on 2 workers: {took:.1f} s for {sum(naps) / 2:.1f} s of work each", flush=True)
    pause("paused", Actor("benchmark", "python"))
    fill("paused", backlog // 2)
    fill("unserved", backlog // 2)
    fill("plain", 50_000)
    report(f"beside a paused and an unserved backlog of {backlog:,} in all", 50_000, ["plain"])
    fill("unserved", backlog // 2)
    report(f"the first 50,000 of a backlog of {backlog:,}", 50_000, ["unserved"])


def idle(site):
    with workers(site, 1, "plain") as [worker]:
        time.sleep(3)
        family = [psutil.Process(worker.pid), *worker.children()]
        before = sum(sum(process.cpu_times()[:2]) for process in family)
        time.sleep(20)
        used = sum(sum(process.cpu_times()[:2]) for process in family) - before
        memory = [process.memory_full_info() for process in family]
    resident, proportional = (sum(getattr(each, kind) for each in memory) / 2**20 for kind in ("rss", "pss"))
    print(f"idle rqworker, {len(family)} processes: {used / 20:.2%} of a core")
    print(
        f"  {proportional:.0f} MB (PSS); {resident:.0f} MB (RSS, which counts shared pages again)", flush=True
    )


def pruning(site, most):
    from django.db import connection

    from jobs.engine.prune import prune

    done = threading.Event()

    def keep_workers_busy():
        while not done.wait(0.1):
            fill("plain", 100)
        connection.close()

    with workers(site, 2, "plain"):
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
    with benchmark_postgres() as postgres, Redis() as redis, tempfile.TemporaryDirectory() as folder:
        small, large = (database_with_history(postgres, size) for size in (10_000, history))
        env = {"REDIS_URL": redis.url, "JOBS_MODULES": "benchmarks.handlers", "DATABASE_URL": small}
        os.environ.update(env, DJANGO_SETTINGS_MODULE="jobs.site.settings", JOBS_DATA_DIR=folder)
        django.setup()
        from django.db import connection

        with Site(folder, PYTHONPATH=ROOT, **env) as site:
            commands(site, 10_000)
            connection.close()
            connection.settings_dict["NAME"] = large.rpartition("/")[2]
            site.env["DATABASE_URL"] = large
            commands(site, history)
            idle(site)
            pruning(site, history // 4)
            drains(site, history)


if __name__ == "__main__":
    main()
