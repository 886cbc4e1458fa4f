"""Runs every benchmark, or one with its own options: `make bench ARGS="targets threads --rounds 3"`.

The servers are its own, on loopback, and are removed afterwards.
"""

import os
import subprocess
import sys

from benchmarks.stage import ROOT, SHARED_SERVER, benchmark_postgres

# Every module here that has a `main` is a part.
PARTS = [
    "targets",
    *sorted(
        path.stem for path in (ROOT / "benchmarks").glob("[a-z]*.py") if "\ndef main(" in path.read_text()
    ),
]


def main():
    name, *options = sys.argv[1:] or [None]
    if name not in (None, *PARTS):
        sys.exit(f"{name!r} is not a benchmark. Use one of: {', '.join(PARTS)}.")
    with benchmark_postgres() as postgres:
        environment = os.environ | {SHARED_SERVER: postgres.url, "PYTHONUNBUFFERED": "1"}
        for part in [name] if name else PARTS:
            print(f"\n== {part}", flush=True)
            command = [sys.executable, "-m", f"benchmarks.{part}", *options]
            if status := subprocess.run(command, env=environment).returncode:
                sys.exit(status)


main()
