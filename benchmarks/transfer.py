"""Times `jobs export` and `jobs import` as real commands, start-up included, and takes their peak memory.

A varied history goes from PostgreSQL to a file. From there it goes into an empty PostgreSQL database and out,
then into an empty SQLite one and out. The last two files must be the same, byte for byte.
"""

import argparse
import filecmp
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.stage import benchmark_postgres, database_with_history
from tests.support.site import Site


def timed(site, arguments, output):
    """The seconds and the peak megabytes of a command."""
    start = time.perf_counter()
    with output.open("wb") as stdout:
        process = subprocess.Popen([*site.program, "jobs", *arguments], env=site.environment(), stdout=stdout)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0
    return time.perf_counter() - start, usage.ru_maxrss / (1024**2 if sys.platform == "darwin" else 1024)


def report(name, file, seconds, megabytes):
    with file.open("rb") as lines:
        records = sum(1 for _ in lines)
    print(f"{name:24} {records:11,} {seconds:8.1f} {records / seconds:10,.0f} {megabytes:8.0f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=500_000, help="each has about one work item")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = stack.enter_context(benchmark_postgres())
        source = database_with_history(postgres, options.jobs)
        first = folder / "history.jsonl"
        print(f"{'':24} {'records':>11} {'seconds':>8} {'records/s':>10} {'peak MB':>8}")
        report("export from the history", first, *timed(Site(folder, DATABASE_URL=source), ["export"], first))
        for name, url in (("PostgreSQL", postgres.create_database()), ("SQLite", None)):
            site = Site(folder, DATABASE_URL=url)
            site.run("migrate")
            again = folder / f"{name}.jsonl"
            report(
                f"import into {name}", first, *timed(site, ["import", first, "--resume"], folder / "reply")
            )
            report(f"export from {name}", again, *timed(site, ["export"], again))
            first = again
        same = filecmp.cmp(folder / "PostgreSQL.jsonl", folder / "SQLite.jsonl", shallow=False)
        assert same, "The two databases gave different records back."


if __name__ == "__main__":
    main()
