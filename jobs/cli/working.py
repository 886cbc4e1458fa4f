"""`work` and `prune`."""

import sys
from argparse import Namespace

from jobs.cli import guard, output
from jobs.cli.commands import Commands, add_limit, queue_name, whole_number
from jobs.cli.queues import note_if_unused
from jobs.declaring.registry import registry
from jobs.errors import NoJobsRegistered

MAX_PROCESSES = 256


def register(commands: Commands) -> None:
    parser = commands.add("work", "run a worker in the foreground", work, database=None)
    parser.add_argument(
        "--queue", type=queue_name, action="append", metavar="NAME", help="repeatable (default: every queue)"
    )
    parser.add_argument(
        "--processes",
        type=whole_number(1, MAX_PROCESSES),
        default=1,
        metavar="N",
        help="how many jobs run at once (default: 1)",
    )
    parser.add_argument(
        "--burst", action="store_true", help="exit when nothing that it could run is ready or running"
    )

    parser = commands.add("prune", "delete one batch of ended jobs past retention", prune, database="write")
    add_limit(parser, default=1000, highest=10_000)


def work(options: Namespace) -> None:
    from jobs.worker import pool

    registry.load()
    if not registry.handlers and not registry.finders:
        raise NoJobsRegistered
    guard.require_database(to_change=True)
    for queue in options.queue or ():
        note_if_unused(queue)
    if status := pool.work(options.queue, options.processes, options.burst):
        sys.exit(status)


def prune(options: Namespace) -> None:
    from jobs.engine import prune

    output.say(f"pruned {prune.prune(options.limit)} jobs")
