from typing import TYPE_CHECKING
from uuid import UUID

from django.db import models

from jobs.models.base import PrimaryModel
from jobs.models.fields import MomentField, belongs_to

if TYPE_CHECKING:
    from jobs.models.job import Job


class History(PrimaryModel):
    """Who did what to a job, when, and through which interface."""

    job: "models.ForeignKey[Job, Job]" = belongs_to("jobs.Job", "history")
    at = MomentField()
    action = models.TextField()
    actor = models.TextField()
    interface = models.TextField()
    note = models.TextField(null=True)

    job_id: UUID

    class Meta:
        default_permissions = ()
        verbose_name_plural = "history"
        indexes = [models.Index(fields=["job"], name="jobs_history_of_job")]

    def __str__(self) -> str:
        return f"{self.action} by {self.actor}"
