import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from jobs.checks import QUICK
from jobs.cli import (
    acting,
    declared,
    enqueueing,
    queues,
    rescheduling,
    searching,
    showing,
    status,
    transfer,
    working,
)
from jobs.cli.commands import Commands, protect_negations


class Command(BaseCommand):
    help = "Run a worker, inspect queues, or manage jobs."
    requires_system_checks = [QUICK]
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath"),
        *("--traceback", "--no-color", "--force-color"),
    }

    def add_arguments(self, parser: CommandParser) -> None:
        self.commands = Commands(parser)
        reading = (status, searching, showing, declared)
        for module in (working, *reading, enqueueing, acting, rescheduling, queues, transfer):
            module.register(self.commands)

    def run_from_argv(self, argv: list[str]) -> None:
        super().run_from_argv(protect_negations(argv))

    def handle(self, *args: str, **options: Any) -> None:
        # `call_command` may hand us its own streams.
        with (
            redirect_stdout(options.get("stdout") or sys.stdout),
            redirect_stderr(options.get("stderr") or sys.stderr),
        ):
            self.commands.run(options)
