"""Enqueue, drain and latency, side by side with other queues: `python -m benchmarks.queues`.

Rounds are interleaved, so that a machine that drifts slows every queue alike. Each run fails unless every
job ran exactly once.
"""

import argparse
from pathlib import Path

from benchmarks.chart import bar_chart
from benchmarks.side_by_side import FIGURES, medians
from benchmarks.stage import benchmark_postgres, database_with_history
from tests.support.servers import Redis

US = "Jobs Explorer"
# Name, then the harness's arguments and a number of jobs that gives the drain several seconds.
ONE_WORKER = {
    US: ("jobs", 100_000),
    "PgQueuer, batch 100": ("pgqueuer-100", 60_000),
    "PgQueuer, defaults": ("pgqueuer", 30_000),
    "awa, 1,000 slots": ("awa --slots 1000", 30_000),
    f"{US}, SQLite": ("jobs-sqlite", 50_000),
    "Huey": ("huey", 15_000),
    "DBOS": ("dbos", 2_000),
    "Procrastinate": ("procrastinate-10", 4_000),
    "django-rq, SimpleWorker": ("rq-simple", 2_000),
    "django-rq": ("rq", 300),
}
RUNS = ONE_WORKER | {
    f"{US}, rqworker": ("jobs-rqworker", 100_000),
    f"{US}, described jobs": ("jobs-described", 100_000),
    f"{US}, with history": ("jobs --template {history}", 100_000),
    f"{US}, 2 workers": ("jobs --workers 2", 100_000),
    "PgQueuer, batch 100, 2 workers": ("pgqueuer-100 --workers 2", 60_000),
    f"{US}, idle": ("jobs --latency", 100),
    f"{US}, rqworker, idle": ("jobs-rqworker --latency", 100),
    "PgQueuer, idle": ("pgqueuer --latency", 100),
    "django-rq, idle": ("rq --latency", 100),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="multiplies each number of jobs")
    parser.add_argument(
        "--history",
        type=int,
        default=1_000_000,
        help="jobs of history, and a tenth as many delayed; 0 leaves that run out",
    )
    parser.add_argument("--chart", type=Path, help="write the drain rates to this SVG file")
    options = parser.parse_args()
    with benchmark_postgres() as postgres, Redis() as redis:
        history = ""
        if options.history:
            url = database_with_history(postgres, options.history, delayed=options.history // 10)
            history = url.rpartition("/")[2]
        runs = {
            name: f"{arguments.format(history=history)} --jobs {max(4, int(jobs * options.scale))}"
            for name, (arguments, jobs) in RUNS.items()
            if history or "{history}" not in arguments
        }
        results = medians(runs, options.rounds, postgres, redis)

    print(f"\n{'median of ' + str(options.rounds):32}" + "".join(f"{figure:>20}" for figure in FIGURES))
    for name in runs:
        cells = (f"{results[figure][name]:,g}" if name in results[figure] else "" for figure in FIGURES)
        print(f"{name:32}" + "".join(f"{cell:>20}" for cell in cells))
    if options.chart:
        rates = {name: results["drain_per_s"][name] for name in ONE_WORKER}
        options.chart.write_text(bar_chart("No-op jobs per second, one worker", rates, highlight=US))


if __name__ == "__main__":
    main()
