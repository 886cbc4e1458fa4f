"""`work`, `run` and `prune`."""

import sys
from argparse import Namespace

from jobs.cli import guard, output
from jobs.cli.commands import Commands, actor, add_limit, queue_name, whole_number
from jobs.cli.queues import note_if_unused
from jobs.core import values
from jobs.declaring.registry import registry
from jobs.errors import InvalidInput, JobsError, NoJobsRegistered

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
        help="how many workers to run (default: 1)",
    )
    parser.add_argument(
        "--burst", action="store_true", help="exit when nothing that it could run is ready or running"
    )
    parser.add_argument("--reload", action="store_true", help="restart when the code changes")

    parser = commands.add("run", "run one waiting or failed job on this terminal", run, database="write")
    parser.add_argument("id", metavar="ID")
    parser.add_argument("--pdb", action="store_true", help="open the debugger where it fails")

    parser = commands.add("prune", "delete one batch of ended jobs past retention", prune, database="write")
    add_limit(parser, default=1000, highest=10_000)


def work(options: Namespace) -> None:
    from jobs.worker import pool, reload

    if options.reload and options.burst:
        raise InvalidInput("--reload keeps a worker running and --burst ends it; choose one.")
    if options.reload and not reload.is_reloaded():
        status = reload.run_reloading(overlap=True)
    else:
        if options.reload:
            reload.end_with_the_watcher()
        registry.load()
        if not registry.handlers and not registry.finders:
            raise NoJobsRegistered
        guard.require_database(to_change=True)
        for queue in options.queue or ():
            note_if_unused(queue)
        status = pool.work(options.queue, options.processes, options.burst)
    if status:
        sys.exit(status)


def run(options: Namespace) -> None:
    import pdb

    from jobs.models import Attempt
    from jobs.worker.foreground import run_here
    from jobs.worker.logs import show_worker_log
    from jobs.worker.outcomes import handler_frames

    def debug(error: BaseException) -> None:
        if options.pdb and (frames := handler_frames(error) or error.__traceback__):
            pdb.post_mortem(frames)

    job_id = values.job_id(options.id)
    show_worker_log(everything=True)
    outcome = run_here(job_id, actor(), debug)
    if outcome.kind == Attempt.FAILED:
        raise JobsError(f"Job {job_id} failed: {outcome.error}")
    if outcome.kind == Attempt.STOPPED:
        raise JobsError(f"Job {job_id} was stopped, which spends no attempt.")
    output.say(f"{outcome.kind} {job_id}" + (f": {outcome.result}" if outcome.result else ""))


def prune(options: Namespace) -> None:
    from jobs.engine import prune

    output.say(f"pruned {prune.prune(options.limit)} jobs")
