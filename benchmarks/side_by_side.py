"""Runs queues through peers/peer_bench.py in turn, so that a machine that drifts slows them all alike."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.stage import ROOT
from tests.support import first_release

HARNESS = Path(__file__).parent / "peers" / "peer_bench.py"
FIGURES = ("drain_per_s", "enqueue_per_s", "bulk_enqueue_per_s", "latency_p50_ms", "latency_p99_ms")


def measure(arguments, postgres, redis):
    servers = ["--database-url", postgres.url, "--redis-url", redis.url]
    with tempfile.TemporaryDirectory() as release:
        code = ROOT
        if arguments.startswith("jobs-0.1"):
            first_release.unpack(code := Path(release))
        environment = os.environ | {"PYTHONPATH": str(code)}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        command = [sys.executable, HARNESS, *arguments.split(), *servers]
        result = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    return json.loads(result.stdout.splitlines()[-1])


def medians(runs, rounds, postgres, redis):
    """`runs` maps names to the harness's arguments. Returns the median of each name's figures."""
    results = defaultdict(lambda: defaultdict(list))
    for number in range(1, rounds + 1):
        for name, arguments in runs.items():
            try:
                result = measure(arguments, postgres, redis)
            except subprocess.CalledProcessError:  # It has said why. The others are still worth having.
                print(f"FAILED: round {number} of {name}", flush=True)
                continue
            figures = {figure: result[figure] for figure in FIGURES if result.get(figure)}
            print(f"  round {number}: {name}: {figures}", file=sys.stderr)
            for figure, value in figures.items():
                results[figure][name].append(value)
    return {
        figure: {name: statistics.median(values) for name, values in results[figure].items()}
        for figure in FIGURES
    }
