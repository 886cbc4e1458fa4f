"""`reschedule`."""

from argparse import Namespace
from zoneinfo import ZoneInfo

from jobs.cli import output
from jobs.cli.commands import Commands, actor, queue_name
from jobs.cli.queues import note_if_unused
from jobs.errors import InvalidInput

FIELDS = ("schedule", "timezone", "run_at", "priority", "queue")


def register(commands: Commands) -> None:
    parser = commands.add("reschedule", "change a schedule, or a waiting job's time or queue", run, "write")
    parser.add_argument("id", metavar="ID", help="a job's id, or the name of a recurring declaration")
    parser.add_argument("--schedule", metavar="CRON", help="of a periodic job or a declaration")
    parser.add_argument("--timezone", metavar="ZONE", help="of that schedule")
    parser.add_argument("--run-at", metavar="TIME", help="of a waiting job (ISO 8601; UTC by default)")
    parser.add_argument("--priority", help="high, normal, low, or from -100 to 100")
    parser.add_argument("--queue", type=queue_name, metavar="NAME", help="move a waiting job there")
    parser.add_argument("--revert", action="store_true", help="give a declaration the code's schedule again")
    parser.add_argument("--dry-run", action="store_true", help="only show the next runs")


def run(options: Namespace) -> None:
    from jobs.engine import recurring, reschedule
    from jobs.models import Job
    from jobs.records import parsing

    changes = {name: value for name in FIELDS if (value := getattr(options, name)) is not None}
    if "run_at" in changes:
        changes["run_at"] = parsing.moment("--run-at", changes["run_at"])
    if options.revert and changes:
        raise InvalidInput("Give either --revert or the changes, not both.")
    named = recurring.declaration_id(output.plain(options.id))
    job_id = named if Job.objects.filter(id=named).exists() else options.id
    note_if_unused(options.queue)
    if options.revert:
        done = reschedule.revert(job_id, actor(), options.dry_run)
    else:
        done = reschedule.reschedule(job_id, changes, actor(), options.dry_run)
    output.say(f"{'would reschedule' if options.dry_run else 'rescheduled'} {done.job_id}")
    for moment in done.next_runs:
        output.row("next_run", moment.astimezone(ZoneInfo(done.timezone)).isoformat(timespec="seconds"))
    output.note(done.note)
