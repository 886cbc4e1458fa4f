import sys
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from jobs.checks import QUICK
from jobs.cli.commands import whole_number
from jobs.cli.guard import clear_errors
from jobs.site import demo, serving


class Command(BaseCommand):
    help = "Migrate, then run the site on loopback, with a worker."
    requires_system_checks = [QUICK]

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--port", type=whole_number(0, 65535), default=8000, help="(default: 8000; 0 picks a free one)"
        )
        parser.add_argument(
            "--demo",
            action="store_true",
            help="example jobs and a live workload, in a data folder of their own",
        )
        parser.add_argument("--no-worker", action="store_true", help="run only the web server")
        parser.add_argument("--reload", action="store_true", help="restart when the code changes")

    def handle(self, *args: str, **options: Any) -> None:
        port, no_worker, reload = options["port"], options["no_worker"], options["reload"]
        if options["demo"] and not demo.is_active():
            flags = ["--no-worker"] * no_worker + ["--reload"] * reload
            demo.restart_inside(["serve", "--demo", f"--port={port}", *flags])
        with clear_errors():
            status = serving.serve(port, with_demo=options["demo"], with_worker=not no_worker, reload=reload)
        sys.exit(status)
