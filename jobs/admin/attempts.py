"""A job's attempts and steps, as the Inspector lists them."""

from typing import NamedTuple

from django.http import QueryDict

from jobs.admin import excerpts, wording
from jobs.admin.excerpts import Excerpt
from jobs.admin.paging import Links, Pager
from jobs.admin.visibility import Visibility
from jobs.models import Attempt, Step, WorkItem
from jobs.records import step_names
from jobs.stats.attempts import attempts_of

PER_PAGE = 10


class Text(NamedTuple):
    title: str
    # The column that holds all of it.
    name: str
    excerpt: Excerpt


class AttemptRow(NamedTuple):
    attempt: Attempt
    error: str | None
    duration: str
    texts: list[Text]
    is_open: bool


class Attempts(NamedTuple):
    rows: list[AttemptRow]
    pages: Links
    # The first row is the latest failure, out of its place in time.
    failure_first: bool


class StepRow(NamedTuple):
    step: Step
    name: str
    duration: str
    result: Excerpt | None


def attempts(visibility: Visibility, item: WorkItem | None, parameters: QueryDict) -> Attempts:
    job, pager = visibility.job, Pager.of(parameters, "attempts", PER_PAGE)
    found, pages = pager.cut(attempts_of(job.id, pager.offset + pager.size + 1, item.id if item else None))
    # Children that completed later would bury the failure.
    buried = bool(job.fanned_out and job.error and not item and pager.number == 1)
    if failure_first := buried and not any(attempt.error for attempt in found):
        found = [*Attempt.objects.filter(job_id=job.id, error__isnull=False).order_by("-started")[:1], *found]
    running = [attempt for attempt in found if attempt.outcome == Attempt.RUNNING]
    opened = (running or [attempt for attempt in found if job.error and attempt.error] or found)[:1]
    children = {}
    if job.fanned_out and visibility.payloads:
        with_text = [attempt.work_item_id for attempt in found if attempt.traceback or attempt.logs]
        children = {
            child.id: child for child in WorkItem.objects.filter(id__in=with_text).only("args", "kwargs")
        }
    rows = [
        AttemptRow(
            attempt,
            excerpts.first_line(visibility.error(attempt)),
            wording.duration(attempt.started, attempt.finished),
            _texts(visibility, attempt, children.get(attempt.work_item_id)) if visibility.payloads else [],
            is_open=any(attempt is each for each in opened),
        )
        for attempt in found
    ]
    return Attempts(rows, pages, failure_first)


def _texts(visibility: Visibility, attempt: Attempt, item: WorkItem | None) -> list[Text]:
    texts = []
    if attempt.traceback:
        traceback = visibility.text(attempt.traceback, item)
        own_frames = excerpts.application_frames(traceback)
        texts.append(Text("Traceback", "traceback", excerpts.of_text(own_frames or traceback)))
        if own_frames:
            texts.append(Text("Traceback with library frames", "traceback", excerpts.of_text(traceback)))
    if attempt.logs:
        texts.append(Text("Logs", "logs", excerpts.of_text(visibility.text(attempt.logs, item))))
    return texts


def steps(
    visibility: Visibility, item: WorkItem | None, parameters: QueryDict
) -> tuple[list[StepRow], Links]:
    stored = Step.objects.filter(job_id=visibility.job.id).order_by("started", "id")
    if item:
        stored = stored.filter(work_item_id=item.id)
    found, pages = Pager.of(parameters, "steps").cut(
        stored if visibility.payloads else stored.defer("result")
    )
    names = [step.name for step in found]
    if not visibility.secrets:
        names = step_names.masked(visibility.job.id, [(step.work_item_id, step.name) for step in found])
    rows = [
        StepRow(
            step,
            name,
            wording.duration(step.started, step.finished),
            excerpts.of_document(visibility.document(step.result), limit=600)
            if visibility.payloads
            else None,
        )
        for step, name in zip(found, names, strict=True)
    ]
    return rows, pages
