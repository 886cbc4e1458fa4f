"""Runs every benchmark, or one with its own options: `make bench ARGS="queues --rounds 1"`.

Each starts its own servers on loopback and removes them afterwards.
"""

import subprocess
import sys

PARTS = ("queues", "workloads", "search", "routes", "explorer", "transfer")


def main():
    name, *options = sys.argv[1:] or [None]
    if name not in (None, *PARTS):
        sys.exit(f"{name!r} is not a benchmark. Use one of: {', '.join(PARTS)}.")
    for part in [name] if name else PARTS:
        print(f"\n== {part}", flush=True)
        if status := subprocess.run([sys.executable, "-m", f"benchmarks.{part}", *options]).returncode:
            sys.exit(status)


main()
