"""Stores job specs as jobs."""

from collections.abc import Sequence
from datetime import UTC, datetime

from django.db import IntegrityError

from jobs.core.specs import JobSpec
from jobs.db import sql
from jobs.engine import dependencies, endings, unique
from jobs.engine.dependencies import Link
from jobs.engine.new_jobs import NewJobs
from jobs.models import Job


def enqueue(specs: Sequence[JobSpec]) -> list[Job]:
    """Store all the specs or none. A duplicate of an unfinished job's unique_key gives that job."""
    for spec in specs:
        if spec.fields.get("unique_key") or spec.fields.get("after"):
            return _enqueue_related(specs)
    new = NewJobs(datetime.now(UTC))
    jobs = [job for spec in specs for job in new.add(spec)]
    new.store()
    return jobs


def _enqueue_related(specs: Sequence[JobSpec]) -> list[Job]:
    """For specs that need a look at other jobs."""
    # Each collision means that another enqueue won; its job may end again before it is read.
    for collisions in range(100):
        try:
            with sql.atomic():
                return _store(specs, datetime.now(UTC), collisions > 0)
        except IntegrityError as error:
            collision = error
    raise collision


def _store(specs: Sequence[JobSpec], now: datetime, has_collided: bool) -> list[Job]:
    new = NewJobs(now)
    keyed = unique.KeyedJobs([spec for spec in specs if spec.fields.get("unique_key")], new, has_collided)
    made = [keyed.jobs_for(spec) if spec.fields.get("unique_key") else new.add(spec) for spec in specs]
    new.store()
    keyed.store()
    # A spawned job's id was promised before it was known to be a duplicate.
    real_ids = {
        promised: job.id
        for spec, jobs in zip(specs, made, strict=True)
        for promised, job in zip(spec.ids or (), jobs, strict=False)
    }
    links = [
        Link(job, after)
        for spec, jobs in zip(specs, made, strict=True)
        if (after := list(dict.fromkeys(real_ids.get(id, id) for id in spec.fields.get("after") or ())))
        for job in jobs
        if not job.is_duplicate
    ]
    if links:
        endings.release(dependencies.link(links), now)
    return [job for jobs in made for job in jobs]
