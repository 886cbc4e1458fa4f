"""`search`, `failed` and `completed`: lists of jobs. None of them reads arguments."""

from argparse import Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING
from uuid import UUID

from jobs.cli import output
from jobs.cli.commands import Commands, add_limit, add_queue_filter
from jobs.cli.queues import note_if_unused
from jobs.core.states import FAILED, SUCCEEDED

if TYPE_CHECKING:
    from jobs.searching import Query

KEYS = {"id": "job_id", "job": "handler"}


def register(commands: Commands) -> None:
    for name, summary, run in (
        ("failed", "list failed jobs, newest first", failed),
        ("completed", "list successful jobs, newest first", completed),
    ):
        parser = commands.add(name, summary, run)
        add_queue_filter(parser)
        add_limit(parser, default=20, highest=1000)

    parser = commands.add("search", "list the jobs that match a Lucene query", search)
    parser.add_argument("query", metavar="LUCENE", help="such as 'state:failed AND updated:[-1h TO now]'")
    add_limit(parser, default=100, highest=1000)
    parser.add_argument("--sort", default="updated", metavar="FIELD", help="(default: updated)")
    parser.add_argument("--ascending", action="store_true", help="lowest or oldest first")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print one JSON record a line")
    form.add_argument("--count", action="store_true", help="print only the number of matches")


def parse(text: str) -> "Query":
    """Parse a query, and say on standard error how it was read."""
    from jobs import searching

    query = searching.parse_jobs(text.strip())
    output.note(f"Read as: {query.reading}")
    if query.all_anded:
        output.note(f"A space means OR. To match all of these: {query.all_anded}")
    return query


def failed(options: Namespace) -> None:
    ids = _newest(FAILED, options)
    _print(ids, ("id", "job", "queue", "attempts", "error"), empty="No failed jobs.")


def completed(options: Namespace) -> None:
    ids = _newest(SUCCEEDED, options)
    _print(ids, ("id", "job", "queue", "attempts", "completed"), empty="No completed jobs.")


def search(options: Namespace) -> None:
    from jobs import records
    from jobs.searching import hints

    query = parse(options.query)
    if options.count:
        output.row(query.count())
        return
    page = query.page(sort=options.sort, descending=not options.ascending, size=options.limit)
    if options.json:
        for batch in records.jobs.in_batches(page.ids):
            for record in batch:
                output.json_line(record)
    else:
        columns = ("id", "state", "job", "queue", "label", "updated", "error")
        _print(page.ids, columns, empty="No jobs match.")
    if not page.ids and (meant := query.did_you_mean()):
        output.note(f"Did you mean: {meant}")
    elif not page.ids and (instead := hints.other_fields(options.query)):
        output.note(f"{hints.SCOPE} Try: {instead}")
    if page.next:
        output.note(
            f"More than {options.limit} jobs match: raise --limit, or use `jobs export` for them all."
        )


def _newest(state: str, options: Namespace) -> list[UUID]:
    from jobs import searching

    note_if_unused(options.queue)
    return searching.parse_jobs("").narrow(options.queue, [state]).page(size=options.limit).ids


def _print(ids: Sequence[UUID], columns: Sequence[str], empty: str) -> None:
    from jobs import records

    def cell(job: records.JobRecord, column: str) -> object:
        if column == "completed":
            return job.finished or job.updated  # an imported job may have no `finished`
        return getattr(job, KEYS.get(column, column))

    jobs = (job for batch in records.jobs.in_batches(ids) for job in batch)
    output.table(columns, ([cell(job, column) for column in columns] for job in jobs), empty)
