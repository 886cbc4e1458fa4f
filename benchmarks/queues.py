"""Enqueue, drain and latency, side by side with other queues: `python -m benchmarks.queues`.

Rounds are interleaved, so that a machine that drifts slows every queue alike. Each run fails unless every
job ran exactly once.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from benchmarks.chart import bar_chart
from benchmarks.stage import ROOT, benchmark_postgres, database_with_history
from tests.support.servers import Redis

HARNESS = Path(__file__).parent / "peers" / "peer_bench.py"
# Name, then the harness's arguments. The sizes give each drain several seconds.
RUNS = {
    "Jobs Explorer": "jobs --jobs 100000",
    "PgQueuer": "pgqueuer --jobs 30000",
    "Jobs Explorer, 2 workers": "jobs --jobs 100000 --workers 2",
    "PgQueuer, 2 workers": "pgqueuer --jobs 30000 --workers 2",
    "Jobs Explorer, with history": "jobs --jobs 100000 --template {history}",
    "Jobs Explorer, described jobs": "jobs-described --jobs 100000",
    "PgQueuer, batch 100": "pgqueuer-100 --jobs 60000",
    "PgQueuer, batch 100, 2 workers": "pgqueuer-100 --jobs 60000 --workers 2",
    "Jobs Explorer, SQLite": "jobs-sqlite --jobs 50000",
    "Huey": "huey --jobs 15000",
    "Procrastinate": "procrastinate --jobs 4000",
    "django-rq, SimpleWorker": "rq-simple --jobs 4000",
    "django-rq": "rq --jobs 300",
    "Jobs Explorer, idle": "jobs --jobs 100 --latency",
    "django-rq, idle": "rq --jobs 100 --latency",
    "PgQueuer, idle": "pgqueuer --jobs 100 --latency",
}
FIGURES = ("drain_per_s", "enqueue_per_s", "bulk_enqueue_per_s", "latency_p50_ms", "latency_p99_ms")
COMPARISONS = [
    ("drain_per_s", "Jobs Explorer", ["PgQueuer", "PgQueuer, batch 100", "Procrastinate", "django-rq"]),
    ("drain_per_s", "Jobs Explorer, 2 workers", ["PgQueuer, 2 workers", "PgQueuer, batch 100, 2 workers"]),
    ("drain_per_s", "Jobs Explorer, with history", ["Jobs Explorer"]),
    ("drain_per_s", "Jobs Explorer, described jobs", ["Jobs Explorer"]),
    ("drain_per_s", "Jobs Explorer, SQLite", ["django-rq, SimpleWorker", "Huey"]),
    ("enqueue_per_s", "Jobs Explorer", ["django-rq, SimpleWorker", "PgQueuer", "Huey"]),
    ("bulk_enqueue_per_s", "Jobs Explorer", ["django-rq, SimpleWorker", "Procrastinate", "PgQueuer"]),
    ("latency_p50_ms", "Jobs Explorer, idle", ["django-rq, idle", "PgQueuer, idle"]),
]
CHARTED = [
    name for name in RUNS if not any(word in name for word in ("2 workers", "idle", "history", "described"))
]


def measure(arguments, postgres, redis):
    servers = ["--database-url", postgres.url, "--redis-url", redis.url]
    command = [sys.executable, HARNESS, *arguments.split(), *servers]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--history", type=int, default=1_000_000, help="jobs of history; a tenth as many are delayed"
    )
    parser.add_argument("--chart", type=Path, help="write the drain rates to this SVG file")
    options = parser.parse_args()
    results = defaultdict(list)
    with benchmark_postgres() as postgres, Redis() as redis:
        history = database_with_history(postgres, options.history, delayed=options.history // 10)
        for number in range(1, options.rounds + 1):
            for name, arguments in RUNS.items():
                result = measure(arguments.format(history=history.rpartition("/")[2]), postgres, redis)
                figures = {figure: result[figure] for figure in FIGURES if result.get(figure)}
                print(f"round {number}: {name}: {figures}", file=sys.stderr)
                for figure, value in figures.items():
                    results[name, figure].append(value)
    medians = {key: statistics.median(values) for key, values in results.items()}

    print(f"\n{'median of ' + str(options.rounds):32}" + "".join(f"{figure:>20}" for figure in FIGURES))
    for name in RUNS:
        cells = (f"{medians[name, figure]:,g}" if (name, figure) in medians else "" for figure in FIGURES)
        print(f"{name:32}" + "".join(f"{cell:>20}" for cell in cells))
    print()
    for figure, ours, others in COMPARISONS:
        for other in others:
            print(f"{figure}: {ours} / {other} = {medians[ours, figure] / medians[other, figure]:.2f}")
    if options.chart:
        rates = {name: medians[name, "drain_per_s"] for name in CHARTED}
        options.chart.write_text(
            bar_chart("No-op jobs per second, one worker", rates, highlight="Jobs Explorer")
        )


if __name__ == "__main__":
    main()
