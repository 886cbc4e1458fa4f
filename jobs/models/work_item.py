from collections.abc import Collection
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.db import models
from django.db.models import Case, F, Q, Value, When

from jobs.core.states import READY, RUNNING, SCHEDULED
from jobs.models.fields import DatabaseNow, JSONTextField, belongs_to

if TYPE_CHECKING:
    from jobs.models.job import Job

# Each names `lease` so that the small index of leased items answers it.
UNDER_LEASE = Q(stored_state=RUNNING, lease__isnull=False, lease_until__gt=DatabaseNow())
LEASE_EXPIRED = Q(stored_state=RUNNING, lease__isnull=False, lease_until__lte=DatabaseNow())
COME_DUE = Q(stored_state=SCHEDULED, due__lte=DatabaseNow())


class WorkItemQuerySet(models.QuerySet["WorkItem"]):
    def live(self) -> Any:
        """Annotate `state` as it is at this moment."""
        lapsed = When(LEASE_EXPIRED | COME_DUE, then=Value(READY))
        return self.annotate(state=Case(lapsed, default=F("stored_state"), output_field=models.TextField()))


class WorkItem(models.Model):
    """A piece of a job that a worker runs. It also holds its own latest attempt."""

    id = models.UUIDField(primary_key=True)
    job: "models.ForeignKey[Job, Job]" = belongs_to("jobs.Job", "work_items")
    parent: "models.ForeignKey[WorkItem | None, WorkItem | None]" = belongs_to("self", "children", null=True)
    execution = models.IntegerField(db_default=1)
    stored_state = models.TextField()

    # Copied from the job, so that one index orders the queue. `rank` is minus the priority.
    queue = models.TextField()
    handler = models.TextField()
    rank = models.SmallIntegerField(db_default=0)
    due = models.DateTimeField()
    # Its share of a batch, in bytes of payload.
    weight = models.IntegerField(db_default=0)
    # It was with a worker that vanished, so it runs alone, and is charged if that happens again.
    suspect = models.BooleanField(db_default=False)

    # A root item runs with its job's arguments and leaves these unset.
    args = JSONTextField(null=True)
    kwargs = JSONTextField(null=True)
    query_from = models.DateTimeField(null=True)
    query_to = models.DateTimeField(null=True)

    # The token outlives RUNNING until the handler is known to have stopped.
    lease = models.UUIDField(null=True)
    lease_until = models.DateTimeField(null=True)
    claimed = models.DateTimeField(null=True)
    worker = models.TextField(null=True)

    # `attempts` is reset by a retry; `failure_count` never is.
    attempts = models.IntegerField(db_default=0)
    failure_count = models.IntegerField(db_default=0)
    action_id = models.UUIDField(null=True)
    actioned = models.DateTimeField(null=True)
    progress_done = models.BigIntegerField(null=True)
    progress_total = models.BigIntegerField(null=True)
    provider_task_id = models.TextField(null=True)
    provider_text = models.TextField(null=True)
    document_count = models.BigIntegerField(db_default=0)
    result = JSONTextField(null=True)
    error = models.TextField(null=True)

    created = models.DateTimeField()
    updated = models.DateTimeField()
    finished = models.DateTimeField(null=True)

    objects = WorkItemQuerySet.as_manager()

    job_id: UUID
    parent_id: UUID | None

    class Meta:
        default_permissions = ()
        indexes = [
            models.Index(fields=["job", "execution", "stored_state"], name="jobs_item_of_job"),
            models.Index(fields=["updated", "id"], name="jobs_item_by_updated"),
            models.Index(
                fields=["queue", "handler", "rank", "due", "id"],
                condition=Q(stored_state=READY, lease__isnull=True),
                name="jobs_item_to_claim",
            ),
            models.Index(fields=["due"], condition=Q(stored_state=SCHEDULED), name="jobs_item_coming_due"),
            models.Index(fields=["lease"], condition=Q(lease__isnull=False), name="jobs_item_leased"),
            models.Index(
                fields=["parent", "id"], condition=Q(parent__isnull=False), name="jobs_item_children"
            ),
        ]

    def __str__(self) -> str:
        return str(self.id)

    @staticmethod
    def state_q(states: Collection[str]) -> Q:
        """Match the items that are in one of these states at this moment."""
        matches = Q(stored_state__in=[state for state in states if state not in (RUNNING, SCHEDULED)])
        if RUNNING in states:
            matches |= UNDER_LEASE
        if SCHEDULED in states:
            matches |= Q(stored_state=SCHEDULED, due__gt=DatabaseNow())
        if READY in states:
            matches |= LEASE_EXPIRED | COME_DUE
        return matches
