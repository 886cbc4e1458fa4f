"""`show`: one job in full."""

from argparse import Namespace
from typing import TYPE_CHECKING

import msgspec

from jobs.cli import output
from jobs.cli.commands import Commands
from jobs.core import terminal
from jobs.models import WorkItem

if TYPE_CHECKING:
    from jobs.records import JobRecord, WorkItemRecord
    from jobs.records.shapes import AttemptRecord, HistoryRecord, StepRecord

MOST_WORK_ITEMS = 100
MARGIN = "  | "
SHOWN_APART = (
    *(
        "type",
        "progress_done",
        "progress_total",
        "progress_message",
        "declared_schedule",
        "declared_timezone",
    ),
    *("waiting", "dependencies", "attempt_history", "history"),
)


def register(commands: Commands) -> None:
    parser = commands.add("show", "show one job in full", show)
    parser.add_argument("id", metavar="ID")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def show(options: Namespace) -> None:
    from jobs import records
    from jobs.engine.recurring import is_edited

    job = records.detail(options.id, payloads=True)
    steps = (step for batch in records.steps(job.job_id, payloads=True) for step in batch)
    if options.json:
        output.json_line_with(job, "steps", steps)
        return
    for name, value in records.plain(job).items():
        if name not in SHOWN_APART and value is not None:
            _line(name, msgspec.json.encode(value).decode() if isinstance(value, list | dict) else value)
    if is_edited(job.schedule, job.timezone, declared := (job.declared_schedule, job.declared_timezone)):
        _line("differs_from_code", *declared)
    if job.progress_done is not None:
        _line("progress", _progress(job), job.progress_message)
    for reason in job.waiting or ():
        _line("waiting", reason.text, *reason.job_ids)
    for dependency in job.dependencies or ():
        _line("dependency", dependency.job_id, dependency.outcome)
    for step in steps:
        _line("step", step.name, _took(step), step.result and bytes(step.result).decode())

    items = WorkItem.objects.filter(job_id=job.job_id).order_by("-execution", "id")
    ids = list(items.values_list("id", flat=True)[: MOST_WORK_ITEMS + 1])
    for item in records.work_items(ids[:MOST_WORK_ITEMS], payloads=True):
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


def _progress(record: "JobRecord | WorkItemRecord") -> str | None:
    return (
        None if record.progress_done is None else f"{record.progress_done} of {record.progress_total or '?'}"
    )


def _took(run: "AttemptRecord | StepRecord") -> str | None:
    return f"{(run.finished - run.started).total_seconds():.3f} s" if run.finished else None


def _work_item(item: "WorkItemRecord") -> None:
    parent = item.parent_work_item_id and f"child of {item.parent_work_item_id}"
    _line(
        "work_item",
        item.work_item_id,
        item.state,
        f"{item.document_count} documents",
        _progress(item),
        parent,
        item.progress_message,
    )


def _attempt(attempt: "AttemptRecord") -> None:
    took = _took(attempt)
    _line("attempt", attempt.number, attempt.outcome, attempt.started, took, attempt.worker, attempt.error)
    for text in (attempt.logs, attempt.traceback):
        if text:
            print(MARGIN + terminal.lines(text.rstrip(), indent=MARGIN))


def _history(entry: "HistoryRecord") -> None:
    _line("history", entry.at, f"{entry.action} by {entry.actor}", entry.interface, entry.note)
