"""One row for each speed target: `python -m benchmarks.targets [ROW...]`. `--help` lists the rows."""

import argparse
import sys
import time
import traceback
from typing import NamedTuple

from benchmarks.stage import Databases, benchmark_postgres
from benchmarks.targets import ROWS, against_peers, alone  # noqa: F401  (importing them lists their rows)
from tests.support.servers import Redis


class Run(NamedTuple):
    postgres: Databases
    redis: Redis
    rounds: int


def main():
    listing = "\n".join(f"  {name:16}{row.size:>9,}  {row.measure.__doc__}" for name, row in ROWS.items())
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.targets",
        epilog=f"rows, and their sizes in jobs:\n{listing}",
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help="default: all")
    parser.add_argument("--size", type=int, help="in place of each row's own")
    parser.add_argument("--rounds", type=int, default=1, help="for the rows with peers, which give medians")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")

    failed = []
    with benchmark_postgres() as postgres, Redis() as redis:
        for name in options.rows or ROWS:
            began = time.monotonic()
            try:
                for line in ROWS[name].measure(
                    Run(postgres, redis, options.rounds), options.size or ROWS[name].size
                ):
                    print(f"{name:16}{line}", flush=True)
            except Exception:  # The other rows are still worth having.
                traceback.print_exc()
                failed.append(name)
            print(f"  {name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
