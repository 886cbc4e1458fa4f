"""`make test`: the static checks, and the tests on SQLite and on a throwaway PostgreSQL, side by side."""

import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.servers import Postgres

CHECKS = [
    "ruff check",
    "ruff format --check",
    "lint-imports",
    "python manage.py makemigrations --check --dry-run",
    "mypy",
]
PYTEST = ["pytest", "-q", "-p", "no:cacheprovider", *sys.argv[1:]]


def run(command, **env):
    program = Path(sys.executable).parent / command[0]
    return subprocess.run(
        [program, *command[1:]],
        env=os.environ | env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def run_checks():
    failed = []
    with tempfile.TemporaryDirectory() as data_dir:
        for check in CHECKS:
            result = run(check.split(), JOBS_DATA_DIR=data_dir, DATABASE_URL="")
            print(f"{check}: FAILED\n{result.stdout}" if result.returncode else f"{check}: ok", flush=True)
            if result.returncode:
                failed.append(check)
    return failed


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is stopped
    print("Running the tests on SQLite and on PostgreSQL; meanwhile, the static checks.", flush=True)
    with Postgres() as postgres, ThreadPoolExecutor() as pool:
        passes = {
            "SQLite": pool.submit(run, PYTEST, DATABASE_URL=""),
            "PostgreSQL": pool.submit(
                run, [*PYTEST, "-m", "postgres or not once"], DATABASE_URL=postgres.url
            ),
        }
        failed = run_checks()
        results = {name: future.result() for name, future in passes.items()}

    summaries = []
    for name, result in results.items():
        details, _, summary = result.stdout.rstrip().rpartition("\n")
        print(f"\nTests on {name}:\n{details}")
        summaries.append(summary)
        if result.returncode:
            failed.append(f"tests on {name}")
    print(f"\nFAILED: {'; '.join(failed)}" if failed else "\nAll passed.")
    print("On SQLite, then on PostgreSQL:", *summaries, sep="\n")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
