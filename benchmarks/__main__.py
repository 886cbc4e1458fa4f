"""Runs every benchmark, or one with its own options: `make bench ARGS="queues --rounds 1"`.

The servers are its own, on loopback, and are removed afterwards.
"""

import os
import subprocess
import sys

from benchmarks.stage import SHARED_SERVER, benchmark_postgres

PARTS = ("queues", "workloads", "search", "routes", "explorer", "transfer")


def main():
    name, *options = sys.argv[1:] or [None]
    if name not in (None, *PARTS):
        sys.exit(f"{name!r} is not a benchmark. Use one of: {', '.join(PARTS)}.")
    with benchmark_postgres() as postgres:
        environment = os.environ | {SHARED_SERVER: postgres.url}
        for part in [name] if name else PARTS:
            print(f"\n== {part}", flush=True)
            command = [sys.executable, "-m", f"benchmarks.{part}", *options]
            if status := subprocess.run(command, env=environment).returncode:
                sys.exit(status)


main()
