"""One worker drains wave after wave. It exits with 1 if the worker grows or slows down."""

import argparse
import statistics
import sys
from contextlib import suppress
from typing import NamedTuple

import psutil
from django.db.models import Max, Min
from django.utils import timezone

from chaos.stage import set_up
from tests.support.waiting import wait_until

WAVES = 20
# The first wave warms the worker up. The start is the few after it, and the end is the last few.
COMPARED = 4
LEAST_RATE, MOST_MEMORY = 0.8, 1.1


class Sample(NamedTuple):
    jobs_per_second: float
    # In the worker and the database server. It tells a real slowdown from a busy machine.
    cpu_us_per_job: float
    megabytes: float
    connections: int
    open_files: int


def main():
    parser = argparse.ArgumentParser(prog="python -m chaos.endurance", description=__doc__)
    parser.add_argument("--jobs", type=int, default=1_000_000)
    parser.add_argument(
        "--sqlite", action="store_true", help="with `jobs work`, not `rqworker` on PostgreSQL"
    )
    options = parser.parse_args()
    if options.jobs < WAVES:
        parser.error(f"--jobs must be at least {WAVES}")

    with set_up(options.sqlite) as stage:
        worker = stage.site.worker() if options.sqlite else stage.site.start("rqworker", "default")
        worker.wait_for_log("started, serving")
        print_row("jobs", *(name.replace("_", " ") for name in Sample._fields))
        samples, size = [], options.jobs // WAVES
        for wave in range(1, WAVES + 1):
            samples.append(Sample(*drain(size, [worker, stage.postgres]), *footprint(worker)))
            print_row(*(f"{figure:,.0f}" for figure in (wave * size, *samples[-1])))
        status = worker.stop()

    start, end = (
        Sample(*map(statistics.median, zip(*part, strict=True)))
        for part in (samples[1 : 1 + COMPARED], samples[-COMPARED:])
    )
    print_row("end / start", *(f"{last / first:.0%}" for first, last in zip(start, end, strict=True)))
    passed = (
        status == 0
        and end.jobs_per_second >= LEAST_RATE * start.jobs_per_second
        and end.megabytes <= MOST_MEMORY * start.megabytes
        and end.connections <= start.connections
        and end.open_files <= start.open_files
    )
    print("Passed." if passed else "FAILED.")
    return not passed


def drain(size, servers):
    """The rate from the first start to the last finish, and the cost. The jobs are enqueued beforehand."""
    from chaos.handlers import noop
    from chaos.workload import ACTOR
    from jobs.engine import pauses
    from jobs.models import Job
    from jobs.stats import counts

    wave = Job.objects.filter(created__gte=timezone.now())
    goal = counts.lifetime().completed + size
    pauses.pause("default", ACTOR)
    noop.enqueue_many((number,) for number in range(size))
    cpu_before = cpu_seconds(servers)
    pauses.resume("default")
    wait_until(lambda: counts.lifetime().completed == goal, timeout=60 + size / 100, interval=0.25)
    cost = (cpu_seconds(servers) - cpu_before) / size * 1e6
    span = wave.aggregate(first=Min("stored_started"), last=Max("finished"))
    return size / (span["last"] - span["first"]).total_seconds(), cost


def cpu_seconds(servers):
    total = 0
    for root in (psutil.Process(server.pid) for server in servers if server):
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])  # With that of children that have ended.
    return total


def footprint(worker):
    """Of the worker and all its processes. Memory that they share is counted in each."""
    processes = [psutil.Process(worker.pid), *worker.children()]
    return (
        sum(process.memory_info().rss for process in processes) / 1e6,
        sum(len(process.net_connections()) for process in processes),
        sum(process.num_fds() for process in processes),
    )


def print_row(*cells):
    print("".join(f"{cell:>17}" for cell in cells), flush=True)


if __name__ == "__main__":
    sys.exit(main())
