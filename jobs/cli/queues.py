"""`pause` and `resume`."""

from argparse import Namespace

from jobs.cli import output
from jobs.cli.commands import Commands, actor, queue_name


def register(commands: Commands) -> None:
    for name, summary, run in (
        ("pause", "stop claims in a queue; running jobs and enqueueing go on", pause),
        ("resume", "let workers claim from a paused queue again", resume),
    ):
        commands.add(name, summary, run, database="write").add_argument(
            "queue", type=queue_name, metavar="QUEUE"
        )


def pause(options: Namespace) -> None:
    from jobs.engine import counts, queues
    from jobs.registry import registry

    registry.load()
    queues.pause(options.queue, actor())
    output.say(f"paused {options.queue}")
    # A misspelt name would leave the queue that was meant running.
    if options.queue not in {*registry.queues(), *counts.by_queue()}:
        output.note(f"Note: no job uses the queue {options.queue} so far.")


def resume(options: Namespace) -> None:
    from jobs.engine import queues

    was_paused = options.queue in queues.paused()
    queues.resume(options.queue)
    output.say(f"resumed {options.queue}")
    if not was_paused:
        output.note(f"Note: the queue {options.queue} was not paused.")
