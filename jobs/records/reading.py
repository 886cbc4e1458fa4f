"""Records by id."""

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar
from uuid import UUID

import msgspec
from django.db import connection
from msgspec import UNSET, Struct

from jobs.core import values
from jobs.db import sql
from jobs.db.statements import given_ids
from jobs.errors import NotFound
from jobs.models import History, Job, WorkItem
from jobs.records import columns
from jobs.records.columns import Layout, R
from jobs.records.shapes import AttemptRecord, HistoryRecord, JobDetail, JobRecord, WorkItemRecord
from jobs.stats.attempts import attempts_of

J = TypeVar("J", bound=JobRecord)
MOST_IN_DETAIL = 100
JOBS = Layout(JobRecord, columns.JOB)
WORK_ITEMS = Layout(WorkItemRecord, columns.WORK_ITEM)
DETAILS = {
    True: Layout(JobDetail, columns.JOB | columns.PAYLOAD, without=("attempt_history", "history")),
    False: Layout(JobDetail, columns.JOB, without=(*columns.PAYLOAD, "attempt_history", "history")),
}


def jobs(ids: Sequence[UUID]) -> list[JobRecord]:
    """These jobs in the order given, without any that has vanished."""
    found = {record.job_id.int: record for record in with_priority_words(fetch(JOBS, Job, ids))}
    return [found[id.int] for id in ids if id.int in found]


def work_items(ids: Sequence[UUID]) -> list[WorkItemRecord]:
    found = {record.work_item_id.int: record for record in fetch(WORK_ITEMS, WorkItem, ids)}
    return [found[id.int] for id in ids if id.int in found]


def detail(job_id: UUID | str, payloads: bool) -> JobDetail:
    """One job with its latest attempts and history. `payloads` adds what needs that permission."""
    job_id = values.job_id(job_id)
    if not (found := with_priority_words(fetch(DETAILS[payloads], Job, [job_id]))):
        raise NotFound(f"No job has the id {job_id}.")
    [job] = found
    job.attempt_history = [
        AttemptRecord(
            *(run.id, run.work_item_id, run.number, run.outcome, run.worker, run.started, run.finished),
            error=run.error,
            traceback=run.traceback if payloads else UNSET,
            logs=run.logs if payloads else UNSET,
        )
        for run in attempts_of(job_id, MOST_IN_DETAIL)
    ]
    history = History.objects.filter(job_id=job_id).order_by("-at", "-id")[:MOST_IN_DETAIL]
    job.history = [HistoryRecord(*entry) for entry in history.values_list(*HistoryRecord.__struct_fields__)]
    return job


def plain(record: Struct) -> dict[str, Any]:
    """A record as a client would parse it."""
    return msgspec.json.decode(msgspec.json.encode(record), type=dict[str, Any])


def with_priority_words(records: list[J]) -> list[J]:
    for record in records:
        record.priority = values.priority_word(record.priority_value)
    return records


def fetch(layout: Layout[R], model: Any, ids: Sequence[UUID]) -> list[R]:
    if not ids:
        return []
    statement = _statement(layout, model, connection.vendor)
    return layout.records(sql.run(statement, [sql.id_list(ids)[1]], prepare=True))


@cache
def _statement(layout: Layout[Any], model: Any, vendor: str) -> str:
    return layout.statement(model.objects.live().filter(id__in=given_ids()))
