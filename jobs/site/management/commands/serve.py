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

    def handle(self, *args: str, **options: Any) -> None:
        if options["demo"] and not demo.is_active():
            demo.restart_inside(
                ["serve", "--demo", f"--port={options['port']}", *["--no-worker"] * options["no_worker"]]
            )
        with clear_errors():
            status = serving.serve(
                options["port"], with_demo=options["demo"], with_worker=not options["no_worker"]
            )
        sys.exit(status)
