"""One job with all that belongs to it."""

from collections.abc import Iterator
from uuid import UUID

from msgspec import UNSET, Raw
from msgspec.structs import replace

from jobs.core import values
from jobs.core.states import ENDED
from jobs.db.text import ByteLength
from jobs.errors import NotFound
from jobs.models import Attempt, Dependency, History, Job, Step
from jobs.records import columns, step_names
from jobs.records.lists import by_size
from jobs.records.reader import MaskedReader, RecordReader
from jobs.records.shapes import (
    AttemptRecord,
    DependencyRecord,
    HistoryRecord,
    JobDetail,
    StepRecord,
    WaitRecord,
)
from jobs.stats import waiting
from jobs.stats.attempts import attempts_of

MOST_ENTRIES, MOST_STEPS = 100, 1_000
_PAYLOAD = columns.PAYLOAD | {"metadata": columns.json_text("metadata", "{}")}
_LISTS = ("attempt_history", "history", "dependencies", "waiting", "steps")
_READERS = {
    True: RecordReader(JobDetail, columns.JOB | _PAYLOAD, without=_LISTS),
    False: MaskedReader(JobDetail, columns.JOB, without=(*_PAYLOAD, *_LISTS)),
}


def detail(job_id: UUID | str, payloads: bool) -> JobDetail:
    """`payloads` adds what needs that permission. The steps can be large, so `steps` gives them apart."""
    job_id = values.job_id(job_id)
    if not (found := _READERS[payloads].fetch(Job, [job_id])):
        raise NotFound(f"No job has the id {job_id}.")
    [job] = found
    job.attempt_history = [_attempt(run, payloads) for run in attempts_of(job_id, MOST_ENTRIES)]
    history = History.objects.filter(job_id=job_id).order_by("-at", "-id")[:MOST_ENTRIES]
    job.history = [HistoryRecord(*entry) for entry in history.values_list(*HistoryRecord.__struct_fields__)]
    after = Dependency.objects.filter(job_id=job_id).exclude(position=Dependency.FOLLOWS).order_by("position")
    job.dependencies = (
        [DependencyRecord(*entry) for entry in after.values_list("depends_on", "outcome")] if job.when else []
    )
    reasons = [] if job.state in ENDED else waiting.why(job_id)
    job.waiting = [WaitRecord(reason.kind, reason.text, list(reason.job_ids)) for reason in reasons]
    return job


def steps(job_id: UUID, payloads: bool) -> Iterator[list[StepRecord]]:
    """A job's latest steps, in the order in which they finished, a few megabytes at a time."""
    latest = Step.objects.filter(job_id=job_id).order_by("-finished", "-id")[:MOST_STEPS]
    keys = ("work_item_id", "name", "started", "finished")
    if not payloads:
        found = [StepRecord(*row) for row in latest.values_list(*keys)][::-1]
        names = step_names.masked(job_id, [(step.work_item_id, step.name) for step in found])
        yield [replace(step, name=name) for step, name in zip(found, names, strict=True)]
        return
    for ids in by_size(list(latest.values_list("id", ByteLength("result")))[::-1]):
        batch = Step.objects.filter(id__in=ids).order_by("finished", "id")
        rows = batch.values_list(columns.json_text("result"), *keys)
        yield [StepRecord(*row[1:], result=Raw(row[0])) for row in rows]  # type: ignore[misc]


def _attempt(run: Attempt, payloads: bool) -> AttemptRecord:
    return AttemptRecord(
        *(run.id, run.work_item_id, run.number, run.outcome, run.worker, run.started, run.finished),
        error=run.error if payloads else run.masked_error or run.error,
        traceback=run.traceback if payloads else UNSET,
        logs=run.logs if payloads else UNSET,
    )
