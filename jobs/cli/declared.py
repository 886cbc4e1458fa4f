"""`list` and `recurring`: what the code declares. Neither touches the database."""

from argparse import Namespace

from jobs.cli import output
from jobs.cli.commands import Commands
from jobs.declaring.registry import registry
from jobs.errors import NoJobsRegistered


def register(commands: Commands) -> None:
    commands.add("list", "list registered jobs", list_jobs, database=None)
    commands.add("recurring", "list recurring job schedules", list_schedules, database=None)


def list_jobs(options: Namespace) -> None:
    registry.load()
    if not registry.handlers:
        output.note(str(NoJobsRegistered()))
    for name in registry.handlers:
        output.say(name)


def list_schedules(options: Namespace) -> None:
    registry.load()
    rows = [
        (each.name, each.schedule, each.target.name, each.timezone) for each in registry.recurring.values()
    ]
    if output.on_terminal():
        output.table(("name", "schedule", "job", "time zone"), rows, empty="No schedules are declared.")
    else:
        # Not `output.row`, which would quote "@daily" as it does a formula.
        for fields in rows:
            print(*map(output.plain, fields[:3]), sep="\t")
