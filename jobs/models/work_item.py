from collections.abc import Collection
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.db import models
from django.db.models import Case, F, Q, Value, When

from jobs.core.states import READY, RUNNING, SCHEDULED
from jobs.db.primary import PrimaryQuerySet
from jobs.models.all_items import AllItemsQuery
from jobs.models.fields import DatabaseNow, JSONTextField, MomentField, belongs_to

if TYPE_CHECKING:
    from jobs.models.job import Job

FULL_ROW = Q(full_row=True)
# Each names `lease` so that the small index of leased items answers it.
UNDER_LEASE = Q(stored_state=RUNNING, lease__isnull=False, lease_until__gt=DatabaseNow())
LEASE_EXPIRED = Q(stored_state=RUNNING, lease__isnull=False, lease_until__lte=DatabaseNow())
COME_DUE = Q(stored_state=SCHEDULED, due__lte=DatabaseNow())


class WorkItemQuerySet(PrimaryQuerySet["WorkItem"]):
    def live(self) -> Any:
        """Annotate `state` as it is at this moment."""
        lapsed = When(LEASE_EXPIRED | COME_DUE, then=Value(READY))
        return self.annotate(state=Case(lapsed, default=F("stored_state"), output_field=models.TextField()))


class AllItems(models.Manager["WorkItem"]):
    def get_queryset(self) -> WorkItemQuerySet:
        return WorkItemQuerySet(self.model, AllItemsQuery(self.model), self._db)

    def live(self) -> Any:
        return self.get_queryset().live()


class WorkItem(models.Model):
    """A piece of a job that a worker runs. It also holds its own latest attempt."""

    id = models.UUIDField(primary_key=True)
    job: "models.ForeignKey[Job, Job]" = belongs_to("jobs.Job", "+")
    parent: "models.ForeignKey[WorkItem | None, WorkItem | None]" = belongs_to("self", "children", null=True)
    execution = models.IntegerField(db_default=1)
    stored_state = models.TextField()

    # Copied from the job, so that one index orders the queue. `rank` is minus the priority.
    queue = models.TextField()
    handler = models.TextField()
    rank = models.SmallIntegerField(db_default=0)
    due = MomentField()
    # Its share of a batch, in bytes of payload.
    weight = models.IntegerField(db_default=0)
    concurrency_key = models.TextField(null=True)
    # Its place in its key's line; 0 once it may run.
    turn = models.BigIntegerField(db_default=0)
    # False while the row only queues its job's single item, and is left out of the larger indexes.
    full_row = models.BooleanField(db_default=True)
    # How many times in a row a worker has vanished while holding it.
    losses = models.SmallIntegerField(db_default=0)
    # It may have killed a worker or refused to stop, so it runs alone.
    suspect = models.BooleanField(db_default=False)

    # A root item runs with its job's arguments and leaves these unset.
    args = JSONTextField(null=True)
    kwargs = JSONTextField(null=True)
    query_from = MomentField(null=True)
    query_to = MomentField(null=True)

    # The token outlives RUNNING until the handler is known to have stopped.
    lease = models.UUIDField(null=True)
    lease_until = MomentField(null=True)
    claimed = MomentField(null=True)
    worker = models.TextField(null=True)

    # `attempts` is reset by a retry; `failure_count` never is.
    attempts = models.IntegerField(db_default=0)
    failure_count = models.IntegerField(db_default=0)
    action_id = models.UUIDField(null=True)
    actioned = MomentField(null=True)
    progress_done = models.BigIntegerField(null=True)
    progress_total = models.BigIntegerField(null=True)
    progress_message = models.TextField(null=True)
    provider_task_id = models.TextField(null=True)
    provider_text = models.TextField(null=True)
    document_count = models.BigIntegerField(db_default=0)
    result = JSONTextField(null=True)
    error = models.TextField(null=True)
    masked_error = models.TextField(null=True)

    created = MomentField()
    updated = MomentField()
    finished = MomentField(null=True)

    # The table, for the engine and for fixtures.
    stored = PrimaryQuerySet["WorkItem"].as_manager()
    # Every work item, for reading.
    objects = AllItems()

    job_id: UUID
    parent_id: UUID | None

    class Meta:
        default_permissions = ()
        indexes = [
            models.Index(
                fields=["job", "execution", "stored_state"], condition=FULL_ROW, name="jobs_item_of_job"
            ),
            models.Index(fields=["updated", "id"], condition=FULL_ROW, name="jobs_item_by_updated"),
            models.Index(
                fields=["queue", "handler", "rank", "due", "id"],
                condition=Q(stored_state=READY, lease__isnull=True, turn=0),
                name="jobs_item_to_claim",
            ),
            models.Index(fields=["due"], condition=Q(stored_state=SCHEDULED), name="jobs_item_coming_due"),
            models.Index(fields=["lease"], condition=Q(lease__isnull=False), name="jobs_item_leased"),
            models.Index(
                fields=["parent", "id"], condition=Q(parent__isnull=False), name="jobs_item_children"
            ),
            # A key's holders and then its line. A handler that is being stopped still holds its key.
            models.Index(
                fields=["handler", "concurrency_key", "turn", "job"],
                condition=Q(concurrency_key__isnull=False)
                & (Q(stored_state=READY) | Q(stored_state=SCHEDULED) | Q(lease__isnull=False)),
                name="jobs_item_in_line",
            ),
            # A job's progress, without reading its children.
            models.Index(
                fields=["job", "execution"],
                condition=Q(parent__isnull=True, progress_done__isnull=False),
                name="jobs_item_progress",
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
