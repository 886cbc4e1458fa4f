"""`retry`, `discard` and the other actions, by id or on all matches of a query."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from jobs.cli import output, searching
from jobs.cli.commands import Commands, actor
from jobs.core import values
from jobs.engine.actions import ACTIONS
from jobs.errors import NotFound, Refused

if TYPE_CHECKING:
    from jobs.engine.operate import Report

SUMMARIES = {
    "retry": "retry a failed or discarded job",
    "discard": "discard an unleased pending job",
    "promote": "let a delayed or held job run now",
    "requeue": "run a successful job again",
    "move_to_wait": "stop a running job and put it back in its queue",
    "fail": "stop a running job and fail it, with no retry",
    "cancel": "take a job out of its queue for good",
    "delete": "erase an ended job's arguments, result, errors and logs",
    "disable": "switch a periodic job off",
    "enable": "switch a periodic job on",
}


def register(commands: Commands) -> None:
    for name in ACTIONS:
        parser = commands.add(name.replace("_", "-"), SUMMARIES[name], run, database="write")
        parser.set_defaults(action=name)
        jobs = parser.add_mutually_exclusive_group(required=True)
        jobs.add_argument("ids", nargs="*", default=[], metavar="ID")
        jobs.add_argument("--query", metavar="LUCENE", help="count the matching jobs; act on them with --yes")
        parser.add_argument("--yes", action="store_true", help="act on every match of --query")


def run(options: Namespace) -> None:
    if options.query is None:
        by_id(options.action, options.ids)
    else:
        by_query(options.action, options.query, options.yes)


def by_id(action: str, words: list[str]) -> None:
    from jobs.engine.operate import act

    ids = dict.fromkeys(values.job_id(word) for word in words)
    done, refusals = [], []
    try:
        for job_id in ids:
            try:
                act(action, job_id, actor())
                done.append(job_id)
            except (NotFound, Refused) as refusal:
                if len(ids) == 1:
                    raise
                refusals.append(refusal)
                output.note(str(refusal))
    finally:
        # Printed last, so that a reader who closes the pipe does not cut the work short.
        for job_id in done:
            output.say(f"{ACTIONS[action].past} {job_id}")
    if refusals:
        raise Refused(f"{len(refusals)} of {len(ids)} jobs were not {ACTIONS[action].past}.")


def by_query(action: str, text: str, confirmed: bool) -> None:
    from jobs.engine.operate import act_on_matches

    query = searching.parse(text)
    query.require_unambiguous()
    report = _follow(act_on_matches(action, query.matching_ids(), actor(), dry_run=not confirmed))
    past = ACTIONS[action].past
    rest = f", {report.not_eligible} not eligible" if report.not_eligible else ""
    if confirmed:
        output.say(f"{past} {report.done} jobs{rest}")
    else:
        output.say(f"{report.done + report.not_eligible} jobs match: {report.done} would be {past}{rest}")
        output.note("Nothing was changed. Add --yes to act.")


def _follow(reports: Iterator["Report"]) -> "Report":
    """The last of the running totals, with a progress bar on a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    from jobs.engine.operate import Report

    report = Report()
    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as progress:
        bar = progress.add_task("Working", total=None)
        for report in reports:
            progress.update(bar, total=report.total, completed=report.done + report.not_eligible)
    return report
