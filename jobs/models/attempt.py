from typing import TYPE_CHECKING
from uuid import UUID

from django.db import models

from jobs.models.base import PrimaryModel
from jobs.models.fields import MomentField, belongs_to

if TYPE_CHECKING:
    from jobs.models.job import Job
    from jobs.models.work_item import WorkItem


class Attempt(PrimaryModel):
    """One run of a work item.

    A success that logged nothing gets no row, because its completed work item says it all.
    `jobs.stats.attempts.attempts_of` lists both kinds.
    """

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    # The worker vanished while it held the item.
    LOST = "lost"
    # An operator's action or a shutdown ended it.
    STOPPED = "stopped"
    # The handler raised RetryLater.
    POSTPONED = "postponed"
    # It has a row while it runs only once it has logged something.
    RUNNING = "running"

    id = models.UUIDField(primary_key=True)
    job: "models.ForeignKey[Job, Job]" = belongs_to("jobs.Job", "+")
    work_item: "models.ForeignKey[WorkItem, WorkItem]" = belongs_to("jobs.WorkItem", "+")
    number = models.IntegerField()
    outcome = models.TextField()
    worker = models.TextField(null=True)
    started = MomentField()
    finished = MomentField(null=True)
    error = models.TextField(null=True)
    masked_error = models.TextField(null=True)
    traceback = models.TextField(null=True)
    logs = models.TextField(null=True)

    job_id: UUID
    work_item_id: UUID

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["job", "started"], name="jobs_attempt_of_job")]

    def __str__(self) -> str:
        return f"attempt {self.number} of {self.work_item_id}"
