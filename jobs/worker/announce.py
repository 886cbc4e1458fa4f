"""Sends `job_succeeded` and `job_failed`."""

from collections.abc import Mapping
from uuid import UUID

from jobs.db import sql
from jobs.models import Job
from jobs.signals import job_failed, job_succeeded


def is_heard() -> bool:
    return job_succeeded.has_listeners(Job) or job_failed.has_listeners(Job)


def announce(ended: Mapping[UUID, bool]) -> None:
    """Send the signals for executions that have ended. A receiver that raises is logged by Django."""
    heard = {True: job_succeeded.has_listeners(Job), False: job_failed.has_listeners(Job)}
    if not any(heard.values()):
        return
    if ids := [job_id for job_id, succeeded in ended.items() if heard[succeeded]]:
        for job in Job.objects.live().filter(id__in=sql.among(ids)).order_by("finished"):
            (job_succeeded if ended[job.id] else job_failed).send_robust(Job, job=job)
