"""Claims one chosen job, for `jobs run`."""

from time import monotonic
from uuid import UUID

from jobs.core.states import FAILED, NOT_READY, READY, SCHEDULED
from jobs.core.work import Batch
from jobs.db import sql
from jobs.engine import holding, items, operate
from jobs.engine.locks import current_states, lock_jobs
from jobs.errors import NotFound, Refused
from jobs.models import WorkItem


def claim_job(job_id: UUID, worker: str, actor: operate.Actor) -> Batch:
    """Take the next item of a waiting or failed job, whatever it waits for. Raises NotFound or Refused."""
    with sql.atomic() as now:
        origin = monotonic()
        if not (job := lock_jobs([job_id]).get(job_id)):
            raise NotFound(f"No job has the id {job_id}.")
        state = current_states([job], [job])[job_id]
        if job.rq_job_id:
            raise Refused(f"Job {job_id} is an RQ job, which only RQ's worker can run.")
        if state not in (READY, SCHEDULED, NOT_READY, FAILED):
            raise Refused(f"Job {job_id} is {state}; only a waiting or failed job can be run.")
        if state != READY:
            operate.act("retry" if state == FAILED else "promote", job_id, actor)
        elif job.state == SCHEDULED:  # It has come due, and no worker has noticed yet.
            operate.perform("promote", [job], {job_id: state}, actor, now)
        for rows in (WorkItem.stored.filter(id=job_id, full_row=False), items.of_jobs([job_id])):
            ready = rows.filter(stored_state=READY, lease=None).order_by("due", "id")
            ids = list(ready.values_list("id", flat=True)[:1])
            if ids and (batch := holding.lease(ids, worker, now, origin)):
                WorkItem.stored.filter(id=ids[0]).update(turn=items.ADMITTED)
                return batch
        raise Refused(f"Job {job_id} has no work to run now: a worker holds it, or it only enqueues others.")
