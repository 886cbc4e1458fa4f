"""`make test`: the static checks, and the tests on SQLite and on a throwaway PostgreSQL, side by side."""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections import Counter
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
PYTEST = ["pytest", "-q", "-p", "no:cacheprovider"]
# Tests with real processes and browsers mostly wait, so the parts overlap well even on two cores.
SLOW_PARTS = {
    "faults": ["tests/faults"],
    "explorer": ["tests/explorer"],
    "worker and rq": ["tests/worker", "tests/rq"],
    "hosts, site and upgrade": ["tests/hosts", "tests/site", "tests/upgrade"],
    "api and cli": ["tests/api", "tests/cli"],
}
PARTS = SLOW_PARTS | {"the rest": [f"--ignore={path}" for paths in SLOW_PARTS.values() for path in paths]}
AT_ONCE = 5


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


def run_tests(postgres, database, paths):
    selection = ["-m", "postgres or not once"] if database == "PostgreSQL" else []
    url = postgres.url if database == "PostgreSQL" else ""
    return run([*PYTEST, *selection, *paths], DATABASE_URL=url)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests", description=__doc__, allow_abbrev=False)
    parser.add_argument("--skip-static", action="store_true", help="leave out the linters and mypy")
    options, for_pytest = parser.parse_known_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is stopped
    print("Running the tests on SQLite and on PostgreSQL.", flush=True)
    # Hundreds of processes are about to import the source.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    parts = {" ".join(for_pytest): for_pytest} if for_pytest else PARTS
    with Postgres() as postgres, ThreadPoolExecutor(AT_ONCE) as pool:
        passes = {
            f"{name} on {database}": pool.submit(run_tests, postgres, database, paths)
            for name, paths in parts.items()
            for database in ("SQLite", "PostgreSQL")
        }
        failed = [] if options.skip_static else pool.submit(run_checks).result()
        results = {name: future.result() for name, future in passes.items()}

    totals = Counter()
    for name, result in results.items():
        summary = result.stdout.rstrip().rpartition("\n")[2]
        print(f"\n{name}:\n{result.stdout}" if result.returncode else f"{name}: {summary}")
        totals.update(
            {word: int(count) for count, word in re.findall(r"(\d+) (passed|failed|error)", summary)}
        )
        if result.returncode:
            failed.append(name)
    print(f"\nFAILED: {'; '.join(failed)}" if failed else "\nAll passed.")
    print(f"{totals['passed']} passed, {totals['failed'] + totals['error']} failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
