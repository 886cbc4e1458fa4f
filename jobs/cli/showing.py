"""`show`: one job in full."""

from argparse import Namespace
from typing import TYPE_CHECKING

import msgspec

from jobs.cli import output
from jobs.cli.commands import Commands
from jobs.core import terminal
from jobs.models import WorkItem

if TYPE_CHECKING:
    from jobs.records import WorkItemRecord
    from jobs.records.shapes import AttemptRecord, HistoryRecord

MOST_WORK_ITEMS = 100
MARGIN = "  | "


def register(commands: Commands) -> None:
    parser = commands.add("show", "show one job in full", show)
    parser.add_argument("id", metavar="ID")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def show(options: Namespace) -> None:
    from jobs import records

    job = records.detail(options.id, payloads=True)
    if options.json:
        output.json_line(job)
        return
    for name, value in records.plain(job).items():
        if name not in ("type", "attempt_history", "history") and value is not None:
            _line(name, msgspec.json.encode(value).decode() if isinstance(value, list | dict) else value)

    items = WorkItem.objects.filter(job_id=job.job_id).order_by("-execution", "id")
    ids = list(items.values_list("id", flat=True)[: MOST_WORK_ITEMS + 1])
    for item in records.work_items(ids[:MOST_WORK_ITEMS]):
        _work_item(item)
    for attempt in job.attempt_history or ():
        _attempt(attempt)
    for entry in job.history or ():
        _history(entry)
    if ids[MOST_WORK_ITEMS:]:
        output.note(f"It has more work items; `jobs export job_id:{job.job_id}` gives them all.")


def _line(name: str, *fields: object) -> None:
    if output.on_terminal():
        print(f"{name:<21}", *(output.plain(field) for field in fields if field is not None), sep="  ")
    else:
        output.row(name, *fields)


def _work_item(item: "WorkItemRecord") -> None:
    progress = None if item.progress_done is None else f"{item.progress_done} of {item.progress_total or '?'}"
    parent = item.parent_work_item_id and f"child of {item.parent_work_item_id}"
    _line("work_item", item.work_item_id, item.state, f"{item.document_count} documents", progress, parent)


def _attempt(attempt: "AttemptRecord") -> None:
    took = attempt.finished and f"{(attempt.finished - attempt.started).total_seconds():.3f} s"
    _line("attempt", attempt.number, attempt.outcome, attempt.started, took, attempt.worker, attempt.error)
    for text in (attempt.logs, attempt.traceback):
        if text:
            print(MARGIN + terminal.lines(text.rstrip(), indent=MARGIN))


def _history(entry: "HistoryRecord") -> None:
    _line("history", entry.at, f"{entry.action} by {entry.actor}", entry.interface, entry.note)
