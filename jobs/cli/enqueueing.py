"""`enqueue`."""

import sys
from argparse import ArgumentTypeError, Namespace
from typing import Any

import msgspec

from jobs.cli import output
from jobs.cli.commands import Commands, queue_name
from jobs.core import values
from jobs.declaring.registry import registry
from jobs.errors import InvalidInput, NoJobsRegistered

# Room for arguments at their limit, however they are indented.
MAX_INPUT = 16 * values.MAX_JSON_BYTES


def _backoff(text: str) -> float | list[float]:
    try:
        waits = [float(wait) for wait in text.strip(" []").split(",")]
    except ValueError:
        raise ArgumentTypeError(f"must be seconds, or a list such as 5,60,600, not {text!r}") from None
    return waits if len(waits) > 1 or "[" in text else waits[0]


# Each is passed to `using` under its own name.
OPTIONS: dict[str, dict[str, Any]] = {
    "--queue": {"type": queue_name, "metavar": "NAME", "help": "instead of the job's own queue"},
    "--priority": {"help": "high, normal, low, or from -100 to 100"},
    "--delay": {"type": float, "metavar": "SECONDS", "help": "wait this long before running"},
    "--run-at": {"metavar": "TIME", "help": "wait until then (ISO 8601; UTC by default)"},
    "--hold": {"dest": "ready", "action": "store_false", "help": "wait until promoted"},
    "--unique-key": {"metavar": "KEY", "help": "reuse an unfinished job that has this key"},
    "--debounce": {"type": float, "metavar": "SECONDS", "help": "replace the waiting job that has that key"},
    "--concurrency-key": {"metavar": "KEY", "help": "take turns with the handler's jobs that have this key"},
    "--after": {"action": "append", "metavar": "ID", "help": "wait for this job; repeatable"},
    "--when": {"help": "how those jobs must end: succeeded (default), failed or ended"},
    "--timeout": {"type": float, "metavar": "SECONDS", "help": "stop an attempt after this long"},
    "--max-attempts": {"type": int, "metavar": "N", "help": "instead of the job's own"},
    "--backoff": {
        "type": _backoff,
        "metavar": "SECONDS",
        "help": "before a retry; or a list, such as 5,60,600",
    },
    "--job-name": {"metavar": "NAME", "help": "shown in place of its id"},
    "--label": {"help": "text to find the job by"},
    "--tag": {"dest": "tags", "action": "append", "metavar": "TAG", "help": "repeatable"},
    "--query": {"metavar": "JSON", "help": "the query document that the handler gets"},
    "--max-documents": {"type": int, "metavar": "N", "help": "end an execution after this many documents"},
    "--schedule": {"metavar": "CRON", "help": "make it a periodic job"},
    "--timezone": {"metavar": "ZONE", "help": "of the schedule (default: UTC)"},
}


def register(commands: Commands) -> None:
    parser = commands.add("enqueue", "enqueue a job and print its id", enqueue, database="write")
    parser.add_argument("name", metavar="NAME", help="a name that `jobs list` shows")
    parser.add_argument(
        "arguments",
        nargs="?",
        default="[]",
        metavar="JSON_ARGUMENTS",
        help="a list of positional arguments or an object of named ones; - reads standard input",
    )
    added = [parser.add_argument(flag, default=None, **details) for flag, details in OPTIONS.items()]
    parser.set_defaults(job_options=[option.dest for option in added])


def enqueue(options: Namespace) -> None:
    from jobs.engine import enqueue as engine
    from jobs.records import parsing

    registry.load()
    if not registry.handlers:
        raise NoJobsRegistered
    handler = registry.get(options.name)
    chosen = {name: value for name in options.job_options if (value := getattr(options, name)) is not None}
    if "run_at" in chosen:
        chosen["run_at"] = parsing.moment("--run-at", chosen["run_at"])
    if "query" in chosen:
        chosen["query"] = _decode("--query", chosen["query"])
    text = sys.stdin.read(MAX_INPUT + 1) if options.arguments == "-" else options.arguments
    if len(text) > MAX_INPUT:
        raise InvalidInput("JSON_ARGUMENTS is past the limit of 1 MB.")
    match _decode("JSON_ARGUMENTS", text):
        case list(args):
            spec = handler.using(**chosen).spec_from_json(args, {})
        case dict(kwargs):
            spec = handler.using(**chosen).spec_from_json([], kwargs)
        case _:
            raise InvalidInput(
                'JSON_ARGUMENTS must be a list, such as [42], or an object, such as {"id": 42}.'
            )
    [job] = engine.enqueue([spec])
    output.say(str(job.id))
    if job.is_duplicate:
        outcome = "its arguments and time were replaced" if "debounce" in chosen else "nothing was enqueued"
        output.note(f"This is a duplicate: that job already had the unique key, so {outcome}.")


def _decode(name: str, text: str) -> Any:
    try:
        return msgspec.json.decode(text.removeprefix("\ufeff"))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InvalidInput(f"{name} is not JSON: {error}.") from None
