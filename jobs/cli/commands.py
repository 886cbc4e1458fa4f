"""How a sub-command is declared, and what happens before each one."""

import getpass
import os
import re
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from jobs.cli import guard
from jobs.core import values
from jobs.errors import InvalidInput

if TYPE_CHECKING:
    from jobs.engine.operate import Actor

NEGATION = re.compile(r"-(?!-|h$|v[0-3]?$|[0-9.]*$)")


class Commands:
    def __init__(self, parser: ArgumentParser) -> None:
        self._parser = parser
        parser.usage = "%(prog)s COMMAND [options]"
        parser.epilog = (
            "Example: `%(prog)s status`. For a command's options: `%(prog)s COMMAND --help`. "
            "Exit status: 0 done, 1 refused, 2 usage."
        )
        self._subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", prog=parser.prog)

    def add(
        self,
        name: str,
        summary: str,
        run: Callable[[Namespace], None],
        database: Literal["read", "write"] | None = "read",
    ) -> ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}."
        parser = self._subparsers.add_parser(name, help=summary, description=description, allow_abbrev=False)
        parser.set_defaults(run=run, database_use=database)
        # Django's own options, which a sub-parser would otherwise refuse.
        hidden: dict[str, Any] = {"default": SUPPRESS, "help": SUPPRESS}
        parser.add_argument("-v", "--verbosity", type=int, choices=range(4), **hidden)
        for option in ("--settings", "--pythonpath"):
            parser.add_argument(option, **hidden)
        for option in ("--traceback", "--no-color", "--force-color", "--skip-checks"):
            parser.add_argument(option, action="store_true", **hidden)
        return parser

    def run(self, options: dict[str, Any]) -> None:
        with guard.clear_errors():
            if "run" not in options:
                self._parser.print_help()
                return
            if options["database_use"]:
                guard.require_database(to_change=options["database_use"] == "write")
            options["run"](Namespace(**options))


def protect_negations(argv: list[str]) -> list[str]:
    """Put a space before a query such as `-label:x`, which argparse would take for an option."""
    return [f" {word}" if NEGATION.match(word) else word for word in argv]


def add_limit(parser: ArgumentParser, default: int, highest: int) -> None:
    meaning = f"at most this many jobs, from 1 to {highest} (default: {default})"
    parser.add_argument("--limit", type=whole_number(1, highest), default=default, metavar="N", help=meaning)


def add_queue_filter(parser: ArgumentParser) -> None:
    parser.add_argument("--queue", type=queue_name, metavar="NAME", help="only this queue")


def whole_number(lowest: int, highest: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not re.fullmatch(r"\s*[0-9]{1,18}\s*", text) or not lowest <= int(text) <= highest:
            raise ArgumentTypeError(f"must be a whole number from {lowest} to {highest}, not {text!r}")
        return int(text)

    return convert


def queue_name(text: str) -> str:
    try:
        return values.queue_name("a queue name", text)
    except InvalidInput as error:
        raise ArgumentTypeError(error) from None


def actor() -> "Actor":
    from jobs.engine.operate import Actor

    try:
        name = os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container may run under a number that has no name
        name = f"uid {os.getuid()}"
    return Actor(name, "command")
