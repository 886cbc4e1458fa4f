"""Finds where the records and Redis differ, which they do after any change that no hook of ours saw."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple
from uuid import UUID

from django.db.models import QuerySet

from jobs.core.states import READY
from jobs.db import sql
from jobs.engine.rq import records as rq_records
from jobs.engine.rq.records import BATCH
from jobs.engine.rq.redis import Server
from jobs.engine.rq.snapshots import Ref
from jobs.models import Job
from jobs.models.rq_job import RQJob


class Unfinished(NamedTuple):
    """What the database says of a job that has not ended."""

    ref: Ref
    state: str
    id: UUID
    status: str
    mark: str
    run_at: float | None
    is_described: bool
    runner: str | None
    attempt_id: UUID | None


def unfinished(server: Server) -> Iterator[list[Unfinished]]:
    """The server's unfinished jobs, a batch at a time, oldest first within each queue."""
    copies = RQJob.objects.filter(is_unfinished=True)
    for name in copies.order_by("server").values_list("server", flat=True).distinct():
        after = UUID(int=0)
        while server.holds(name) and (batch := _read(copies.filter(server=name, id__gt=after))):
            yield batch
            after = batch[-1].id


def running(server: Server) -> list[Unfinished]:
    """The jobs that our workers say they are running."""
    copies = RQJob.objects.filter(runner__isnull=False)
    names = [name for name in set(copies.values_list("server", flat=True)) if server.holds(name)]
    return _read(copies.filter(server__in=names), limit=None) if names else []


def _read(copies: QuerySet[RQJob], limit: int | None = BATCH) -> list[Unfinished]:
    columns = ("id", "status", "mark", "run_at", "is_described", "runner", "attempt_id")
    rows = list(copies.order_by("id").values_list(*columns)[:limit])
    if not rows:
        return []
    listed, param = sql.id_list([row[0] for row in rows])
    statement = f"SELECT id, rq_job_id, queue, stored_state FROM jobs_job WHERE id IN ({listed})"
    jobs = {id: rest for id, *rest in sql.select(tuple[UUID, str, str, str], statement, [param])}
    return [Unfinished(Ref(id, *jobs[id][:2]), jobs[id][2], id, *rest) for id, *rest in rows if id in jobs]


def described(ids: Sequence[UUID]) -> set[UUID]:
    """Those of these jobs whose calls are in their records."""
    return set(RQJob.objects.filter(id__in=sql.among(ids), is_described=True).values_list("id", flat=True))


def unrecorded(ids: Sequence[UUID], as_unfinished: bool) -> set[UUID]:
    """Those of these jobs that have no record, or with `as_unfinished`, none that agrees that they wait."""
    if as_unfinished:
        found = RQJob.objects.filter(id__in=sql.among(ids), is_unfinished=True).values_list("id", flat=True)
        return set(ids) - set(found)
    return set(ids) - set(Job.objects.filter(id__in=sql.among(ids)).values_list("id", flat=True))


def note_emptied(server: Server, queue: str) -> None:
    """Ends the records of the queue's jobs that are gone, even of those that Redis had lost before."""
    for batch in unfinished(server):
        jobs = {job.id: job for job in batch if job.ref.queue == queue}
        gone = [each for each in server.look([job.ref for job in jobs.values()]) if not each.fields]
        for snapshot in gone:
            snapshot.is_removed |= jobs[snapshot.id].state == READY
        rq_records.store(gone)
