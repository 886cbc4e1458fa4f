"""Locks jobs, and reads what the engine needs of them."""

from collections.abc import Collection, Iterable
from datetime import datetime
from uuid import UUID

from msgspec import Struct

from jobs.core.states import ENDED
from jobs.db import sql
from jobs.models import Job


class LockedJob(Struct, array_like=True, gc=False):
    """What the engine reads of a job while it holds the row."""

    id: UUID
    state: str
    queue: str
    handler: str
    execution: int
    single_item: bool
    fanned_out: bool
    attempts: int
    document_count: int
    execution_documents: int
    max_documents: int | None
    unique_key: str | None
    is_follower: bool
    concurrency_key: str | None
    workflow_id: UUID | None
    when: str | None
    rq_job_id: str | None
    schedule: str | None
    timezone: str | None
    has_error: bool
    started: datetime | None

    @property
    def has_enough_documents(self) -> bool:
        return 0 < (self.max_documents or 0) <= self.execution_documents


def lock_jobs(ids: Collection[UUID], skip_locked: bool = False) -> dict[UUID, LockedJob]:
    if not ids:
        return {}
    listed, param = sql.id_list(ids)
    statement = f"""
        SELECT id, stored_state, queue, handler, execution, single_item, fanned_out, stored_attempts,
            document_count, execution_documents, max_documents, unique_key, is_follower, concurrency_key,
            workflow_id, "when", rq_job_id, schedule, timezone, error IS NOT NULL,
            {sql.time("stored_started")}
        FROM jobs_job WHERE id {sql.any_of(listed)} ORDER BY id {sql.for_update(skip_locked)}
    """
    return {job.id: job for job in sql.select(LockedJob, statement, [param], prepare=True)}


def current_states(jobs: Collection[LockedJob], hold_claims: Iterable[LockedJob]) -> dict[UUID, str]:
    """The state of each locked job at this moment. No worker can claim the jobs in `hold_claims` after it."""
    stored = {job.id: job.state for job in jobs}
    # Neither a claim nor the clock changes a job that has ended.
    if not (ids := [id for id, state in stored.items() if state not in ENDED]):
        return stored
    if lock := sql.for_update():  # This waits for claims that are under way.
        held = [job for job in hold_claims if job.state not in ENDED]
        for single, match in ((True, "id"), (False, "full_row AND job_id")):
            if chosen := [job.id for job in held if job.single_item == single]:
                listed, param = sql.id_list(chosen)
                ready = f"{match} {sql.any_of(listed)} AND stored_state IN ('ready', 'running')"
                sql.run(
                    f"SELECT count(*) FROM (SELECT 1 FROM jobs_workitem WHERE {ready} {lock}) held", [param]
                )
    return stored | dict(Job.objects.filter(id__in=sql.among(ids)).live("state").values_list("id", "state"))
