"""`pause` and `resume`."""

from argparse import Namespace

from jobs.cli import output
from jobs.cli.commands import Commands, actor, queue_name
from jobs.declaring.registry import registry


def register(commands: Commands) -> None:
    for name, summary, run in (
        ("pause", "stop claims in a queue; running jobs and enqueueing go on", pause),
        ("resume", "let workers claim from a paused queue again", resume),
    ):
        commands.add(name, summary, run, database="write").add_argument(
            "queue", type=queue_name, metavar="QUEUE"
        )


def note_if_unused(queue: str | None) -> None:
    """A misspelt name is as valid as any, and would pass for a queue in which all is well."""
    from jobs.stats import counts

    if queue and queue not in counts.by_queue() and queue not in registry.queues():
        output.note(f"Note: no job uses the queue {queue} so far.")


def pause(options: Namespace) -> None:
    from jobs.engine import pauses

    note_if_unused(options.queue)
    pauses.pause(options.queue, actor())
    output.say(f"paused {options.queue}")


def resume(options: Namespace) -> None:
    from jobs.engine import pauses
    from jobs.stats import queues

    was_paused = options.queue in queues.paused()
    pauses.resume(options.queue)
    output.say(f"resumed {options.queue}")
    if not was_paused:
        output.note(f"Note: the queue {options.queue} was not paused.")
