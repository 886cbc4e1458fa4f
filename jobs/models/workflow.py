"""What a job waits for, and the steps that it has finished."""

from typing import TYPE_CHECKING
from uuid import UUID

from django.db import models

from jobs.models.base import PrimaryModel
from jobs.models.fields import JSONTextField, MomentField, belongs_to

if TYPE_CHECKING:
    from jobs.models.job import Job
    from jobs.models.work_item import WorkItem


class Dependency(PrimaryModel):
    """`job` was enqueued to run after `depends_on`, which may since have been pruned."""

    PENDING = "pending"
    # The position of a follower's link to the job that has its unique_key.
    FOLLOWS = -1

    job: "models.ForeignKey[Job, Job]" = belongs_to("jobs.Job", "+")
    depends_on: "models.ForeignKey[Job, Job]" = belongs_to("jobs.Job", "+")
    # Its place in `after`.
    position = models.IntegerField()
    # PENDING, or how `depends_on` ended: succeeded, failed, discarded or cancelled.
    outcome = models.TextField()

    job_id: UUID
    depends_on_id: UUID

    class Meta:
        default_permissions = ()
        verbose_name_plural = "dependencies"
        indexes = [
            models.Index(fields=["job", "outcome"], name="jobs_dependency_of_job"),
            models.Index(fields=["depends_on"], name="jobs_dependency_on_job"),
        ]

    def __str__(self) -> str:
        return f"{self.job_id} after {self.depends_on_id}"


class Step(PrimaryModel):
    """The stored result of `current().step`, which later attempts at the work item get back."""

    job: "models.ForeignKey[Job, Job]" = belongs_to("jobs.Job", "+")
    work_item: "models.ForeignKey[WorkItem, WorkItem]" = belongs_to("jobs.WorkItem", "+")
    name = models.TextField()
    result = JSONTextField(null=True)
    started = MomentField()
    finished = MomentField()

    job_id: UUID
    work_item_id: UUID

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["job", "work_item", "name"], name="jobs_step_of_item")]

    def __str__(self) -> str:
        return self.name
