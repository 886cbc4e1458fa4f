"""Benchmark one Python job queue with a no-op job and print one JSON line.

    peer_bench.py PEER --database-url URL --redis-url URL --jobs N --workers W

By default it fills a queue (timing single and bulk enqueue), starts the workers
and times the drain. With --latency it times enqueue-to-start on idle workers.
With --wait each job waits that long, as for a web request, and a worker that can
runs --slots of them at once. It fails unless every job ran exactly once.

PostgreSQL peers run in a scratch database that is created and dropped here, so
the role needs CREATEDB. Redis peers need an empty Redis database, which is
flushed afterwards: give them one that nothing else uses.
"""

import argparse
import contextlib
import importlib
import json
import math
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import psycopg
import redis

# name: (module in peer_apps, distribution, backends)
PEERS = {
    **dict.fromkeys(
        ["jobs", "jobs-0.1", "jobs-async", "jobs-isolated", "jobs-described", "jobs-annotated", "jobs-typed"],
        ("jobs_app", "django", "database"),
    ),
    "jobs-rqworker": ("jobs_app", "django", "database redis"),
    "jobs-sqlite": ("jobs_app", "django", ""),
    "rq": ("rq_app", "rq", "redis"),
    "rq-simple": ("rq_app", "rq", "redis"),
    "huey": ("huey_app", "huey", "redis"),
    "procrastinate": ("procrastinate_app", "procrastinate", "database"),
    "procrastinate-10": ("procrastinate_app", "procrastinate", "database"),
    "awa": ("awa_app", "awa-pg", "database"),
    "dbos": ("dbos_app", "dbos", "database"),
    "pgqueuer": ("pgqueuer_app", "pgqueuer", "database"),
    "pgqueuer-100": ("pgqueuer_app", "pgqueuer", "database"),
}
WARM_UP_JOBS = 10
SINGLE_ENQUEUE_JOBS = 3000  # At most, for a peer that can enqueue the rest in bulk.
BULK_SIZE = 1000
LEDGER_BYTES_PER_JOB = 24


@contextlib.contextmanager
def scratch_database(url, template):
    name = f"peer_bench_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY file_copy")
        try:
            yield urlsplit(url)._replace(path=f"/{name}").geturl()
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextlib.contextmanager
def scratch_redis(url):
    with redis.Redis.from_url(url) as client:
        if client.dbsize():
            sys.exit("refusing to use a Redis database that is not empty")
        try:
            yield url
        finally:
            client.flushdb()


@contextlib.contextmanager
def running_workers(app, count, timeout):
    """Start the workers; yield a function that waits for a condition while they live."""
    processes = []
    deadline = time.monotonic() + timeout

    def wait_until(condition, interval=0.02):
        while not condition():
            died = any(process.poll() is not None for process in processes)
            if died or time.monotonic() > deadline:
                log.seek(0)
                output = log.read()[-4000:].decode(errors="replace")
                sys.exit(f"{'a worker exited' if died else 'timed out'}; worker output:\n{output}")
            time.sleep(interval)

    with tempfile.TemporaryFile("a+b") as log:
        try:
            for command in app.worker_commands(count):
                processes.append(
                    subprocess.Popen(
                        [sys.executable, *command],
                        cwd=Path(__file__).resolve().parent,
                        stdout=log,
                        stderr=log,
                        start_new_session=True,
                    )
                )
            yield wait_until
        finally:
            for process in processes:  # The data is disposable: skip graceful shutdown.
                kill_with_children(process)


def kill_with_children(process):
    """Some are in process groups of their own, and would go on writing to Redis after it is flushed."""
    family = []
    with contextlib.suppress(psutil.NoSuchProcess):
        family = [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
    for member in family:
        with contextlib.suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()


def payloads(start, stop):
    return [{"n": index} for index in range(start, stop)]


def enqueue_rate(enqueue, items, size):
    began = time.perf_counter()
    for offset in range(0, len(items), size):
        enqueue(items[offset : offset + size])
    return round(len(items) / (time.perf_counter() - began))


def measure_throughput(app, ledger, args):
    total = len(ledger.runs)
    singles = min(SINGLE_ENQUEUE_JOBS, args.jobs // 2) if app.enqueue_bulk else args.jobs
    split = WARM_UP_JOBS + singles
    app.enqueue_each(payloads(0, WARM_UP_JOBS))
    single = enqueue_rate(app.enqueue_each, payloads(WARM_UP_JOBS, split), singles)
    bulk = app.enqueue_bulk and enqueue_rate(app.enqueue_bulk, payloads(split, total), BULK_SIZE)

    if "database" in args.backends:  # Plan with the statistics a live system would have.
        with psycopg.connect(os.environ["PEER_BENCH_DATABASE_URL"], autocommit=True) as connection:
            connection.execute("ANALYZE")

    with running_workers(app, args.workers, args.timeout) as wait_until:
        # all() stops at the first job not yet run, so looking from the end is nearly free.
        wait_until(lambda: all(ledger.runs[::-1]), interval=0.01)
        wait_until(lambda: app.unfinished() == 0, interval=0.01)
        # Huey forgets a job once it has started, so its queue is empty while the last ones still wait.
        ended_ns = max(time.monotonic_ns(), max(ledger.started_ns) + int(args.wait * 1e9))

    # Start the clock once every worker has begun a job, to leave out start-up.
    first_start = {}
    for started, worker in sorted(zip(ledger.started_ns, ledger.workers, strict=True)):
        first_start.setdefault(worker, started)
    if len(first_start) != args.workers:
        sys.exit(f"{len(first_start)} of {args.workers} workers ran jobs; raise --jobs")
    began_ns = max(first_start.values())
    seconds = (ended_ns - began_ns) / 1e9
    return {
        "enqueue_per_s": single,
        "bulk_enqueue_per_s": bulk,
        "drain_per_s": round(sum(ns >= began_ns for ns in ledger.started_ns) / seconds),
        "drain_seconds": round(seconds, 2),
        "last_start_to_empty_seconds": round((ended_ns - max(ledger.started_ns)) / 1e9, 3),
    }


def measure_latency(app, ledger, args):
    sent_ns = {}
    with running_workers(app, args.workers, args.timeout) as wait_until:
        app.enqueue_each(payloads(0, WARM_UP_JOBS))
        wait_until(lambda: all(ledger.runs[:WARM_UP_JOBS]))
        time.sleep(1)
        # Random gaps, independent of completions, so as not to lock on to a poll cycle.
        for payload in payloads(WARM_UP_JOBS, len(ledger.runs)):
            time.sleep(args.gap * random.uniform(0.5, 1.5))
            sent_ns[payload["n"]] = time.monotonic_ns()
            app.enqueue_each([payload])
        wait_until(lambda: all(ledger.runs) and app.unfinished() == 0)

    delays = sorted((ledger.started_ns[index] - sent) / 1e6 for index, sent in sent_ns.items())
    result = {"gap_seconds": args.gap}
    for label, share in (("p50", 0.5), ("p99", 0.99), ("max", 1)):
        result[f"latency_{label}_ms"] = round(delays[math.ceil(share * len(delays)) - 1], 2)
    return result


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peer", choices=PEERS, metavar="PEER", help=", ".join(PEERS))
    parser.add_argument("--database-url", help="postgresql://user@host:port/db, for PostgreSQL peers")
    parser.add_argument("--redis-url", help="redis://host:port/db, for Redis peers")
    parser.add_argument("--template", default="template1", help="the database to copy, for one with history")
    parser.add_argument("--jobs", type=int, required=True, help="jobs to time")
    parser.add_argument("--workers", type=int, default=1, help="worker processes (default 1)")
    parser.add_argument("--wait", type=float, default=0, help="seconds that each job waits")
    parser.add_argument("--slots", type=int, default=0, help="jobs at once in a worker (default: the peer's)")
    parser.add_argument("--steps", type=int, default=0, help="durable steps in each job, for jobs and DBOS")
    parser.add_argument("--latency", action="store_true", help="measure latency, not throughput")
    parser.add_argument("--gap", type=float, default=0.05, help="mean seconds between latency jobs")
    parser.add_argument("--timeout", type=float, default=120, help="seconds the workers may take")
    args = parser.parse_args()
    args.module, args.distribution, args.backends = PEERS[args.peer]
    for backend in args.backends.split():
        if not getattr(args, f"{backend}_url"):
            parser.error(f"{args.peer} needs --{backend}-url")
    if args.jobs < 2 or args.workers < 1:
        parser.error("--jobs must be at least 2 and --workers at least 1")
    return args


def main():
    args = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))  # Still clean up.
    total = WARM_UP_JOBS + args.jobs

    with contextlib.ExitStack() as stack, tempfile.NamedTemporaryFile() as ledger_file:
        os.environ["JOBS_DATA_DIR"] = stack.enter_context(tempfile.TemporaryDirectory())
        if "database" in args.backends:
            url = stack.enter_context(scratch_database(args.database_url, args.template))
            os.environ["PEER_BENCH_DATABASE_URL"] = url
        if "redis" in args.backends:
            os.environ["PEER_BENCH_REDIS_URL"] = stack.enter_context(scratch_redis(args.redis_url))
        ledger_file.write(bytes(LEDGER_BYTES_PER_JOB * total))
        ledger_file.flush()
        for option in ("peer", "wait", "slots", "steps"):
            os.environ[f"PEER_BENCH_{option.upper()}"] = str(getattr(args, option))
        os.environ["PEER_BENCH_LEDGER"] = ledger_file.name
        ledger = importlib.import_module("peer_apps.ledger")
        app = importlib.import_module(f"peer_apps.{args.module}")
        app.setup()

        result = (measure_latency if args.latency else measure_throughput)(app, ledger, args)
        ran_once = sum(count == 1 for count in ledger.runs)
        if ran_once != total:
            sys.exit(f"only {ran_once} of {total} jobs ran exactly once")
        header = {"peer": args.peer, "version": version(args.distribution), "workers": args.workers}
        counts = {"enqueued": total, "ran_once": ran_once, "history_records": app.history()}
        print(json.dumps(header | result | counts))


if __name__ == "__main__":
    main()
