"""`export` and `import`."""

import io
import os
import sys
from argparse import Namespace
from contextlib import closing
from typing import TYPE_CHECKING

from jobs.cli import output, searching
from jobs.cli.commands import Commands
from jobs.errors import InvalidInput, JobsError
from jobs.models import Job

if TYPE_CHECKING:
    from rich.progress import Progress


def register(commands: Commands) -> None:
    parser = commands.add("export", "write jobs and their work items as JSON Lines", run_export)
    parser.add_argument("query", nargs="?", default="", metavar="LUCENE", help="(default: all jobs)")

    parser = commands.add("import", "store the jobs of an export or a saved search", run_import, "write")
    parser.add_argument("file", metavar="FILE", help="or - for standard input")
    parser.add_argument(
        "--resume", action="store_true", help="let unfinished jobs run, instead of holding them"
    )


def run_export(options: Namespace) -> None:
    from jobs.transfer import export_lines

    matches = searching.parse(options.query).queryset() if options.query.strip() else Job.objects.all()
    to_terminal = sys.stdout.isatty()
    with _progress(shown=not to_terminal) as progress:
        bar = progress.add_task("Exporting", total=None if progress.disable else matches.count())
        with closing(export_lines(matches, lambda jobs: progress.advance(bar, jobs))) as chunks:
            try:
                for chunk in chunks:
                    _write(chunk, to_terminal)
                sys.stdout.flush()
            except BrokenPipeError:
                raise
            except OSError as error:
                raise JobsError(f"The export is incomplete: {error.strerror}.") from None


def run_import(options: Namespace) -> None:
    from jobs.transfer import import_file

    path = options.file.strip()
    with _progress() as progress:
        bar = progress.add_task("Importing", total=None)
        try:
            imported = import_file(
                sys.stdin.buffer if path == "-" else os.path.expanduser(path),
                options.resume,
                lambda done, size: progress.update(bar, completed=done, total=size),
            )
        except OSError as error:
            raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
    skipped = f", skipped {imported.skipped} records" if imported.skipped else ""
    output.say(f"imported {imported.jobs} jobs and {imported.work_items} work items{skipped}")
    if not (imported.jobs or imported.work_items or imported.skipped or imported.paused):
        output.note("The file has no records.")
    if imported.held:
        output.note(
            f"{imported.held} unfinished jobs are held: `jobs promote` or `jobs enable` lets them run."
        )
    if imported.paused:
        output.note(f"These queues are paused, as in the file: {', '.join(imported.paused)}")
    if imported.unknown_keys:
        output.note(f"These keys are unknown, and were left out: {', '.join(sorted(imported.unknown_keys))}")


def _write(chunk: bytes, to_terminal: bool) -> None:
    if to_terminal:
        import msgspec

        for line in chunk.splitlines():
            output.json_line(msgspec.Raw(line))
    elif isinstance(sys.stdout, io.TextIOWrapper):  # The file is UTF-8 whatever the locale.
        sys.stdout.buffer.write(chunk)
    else:
        sys.stdout.write(chunk.decode())


def _progress(shown: bool = True) -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    hidden = not (shown and sys.stderr.isatty())
    return Progress(console=Console(stderr=True), transient=True, redirect_stdout=False, disable=hidden)
