from collections.abc import Collection
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.apps import apps
from django.db import models
from django.db.models import Case, F, Func, Q, Value, When

from jobs.core.states import COMPLETED, READY, RUNNING, SCHEDULED, SUCCEEDED
from jobs.db import sql
from jobs.db.expressions import UnionAll
from jobs.db.primary import PrimaryQuerySet
from jobs.models.all_items import AllItemsQuery
from jobs.models.fields import DatabaseNow, FlagField, JSONTextField, MomentField, belongs_to

if TYPE_CHECKING:
    from jobs.models.job import Job

FULL_ROW = Q(full_row=True)
# The states that a job passes through when all goes well are left out of its extra indexes.
UNUSUAL = ~Q(stored_state=READY) & ~Q(stored_state=SUCCEEDED)
COME_DUE = Q(stored_state=SCHEDULED, due__lte=DatabaseNow())


# The condition of the index of the keys' lines, for statements that must repeat it.
IN_LINE = (
    "concurrency_key IS NOT NULL "
    "AND (stored_state = 'ready' OR stored_state = 'scheduled' OR lease IS NOT NULL)"
)


def any_lease(where: str = "true") -> str:
    """SQL that follows a column, and tests it against the ids of these leases.

    The order lets PostgreSQL use an index. The engine turns table scans off, which gives one that cannot be
    avoided so high a cost that all plans for the rest of the query look alike, and a bad one may be chosen.
    """
    return sql.any_of(f"SELECT id FROM jobs_lease WHERE {where} ORDER BY id")


def leased_ids(column: str, expired: bool = False) -> Func:
    """A subquery for a column of the running items."""
    return _Leased(f"held.{column}", expired=expired, output_field=models.UUIDField())


def leased_value(aggregate: str, column: str) -> Func:
    """For a queryset of jobs: a figure over each job's running items."""
    field: Any = WorkItem._meta.get_field(column)
    return _Leased(f"{aggregate}(held.{column})", F("id"), output_field=field)


class _Leased(Func):
    """It starts from the leases, which are few whatever the backlog."""

    def __init__(self, selected: str, *job: F, expired: bool = False, output_field: Any) -> None:
        super().__init__(*job, output_field=output_field)
        self.selected, self.comparison = selected, "<=" if expired else ">"

    def as_sql(self, compiler: Any, connection: Any, *_: Any, **__: Any) -> Any:
        leases = any_lease(f"expires {self.comparison} {sql.now()}")
        running = (
            f"held.lease IS NOT NULL AND held.lease {leases} AND (held.stored_state = 'running') IS TRUE"
        )
        if not self.source_expressions:
            return f"(SELECT {self.selected} FROM jobs_workitem held WHERE {running})", ()
        job, _ = compiler.compile(self.source_expressions[0])
        # A single item is found by its id, so that a page of running jobs does not read every lease for each.
        single = f"SELECT {self.selected} FROM jobs_workitem held WHERE held.id = {job} AND NOT held.full_row"
        others = f"SELECT {self.selected} FROM jobs_workitem held WHERE {running} AND held.job_id = {job}"
        return f"coalesce(({single}), ({others}))", ()


UNDER_LEASE = Q(id__in=leased_ids("id"))
LEASE_EXPIRED = Q(id__in=leased_ids("id", expired=True))


def running_in_rq() -> Any:
    """The ids of the jobs that RQ is running, which no lease covers. Each is its single item's id too."""
    return apps.get_model("jobs.Job").objects.filter(UNUSUAL, stored_state=RUNNING).values("id")


def live_state() -> Case:
    return Case(
        When(UNDER_LEASE, then=Value(RUNNING)),
        When(LEASE_EXPIRED | COME_DUE, then=Value(READY)),
        When(stored_state=SUCCEEDED, then=Value(COMPLETED)),
        default=F("stored_state"),
        output_field=models.TextField(),
    )


class WorkItemQuerySet(PrimaryQuerySet["WorkItem"]):
    def live(self) -> Any:
        """Annotate `state` as it is at this moment."""
        return self.annotate(**{"state": live_state()})  # noqa: PIE804 (mypy's plugin sees a second `state`)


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
    full_row = FlagField(db_default=True)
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

    # Set by `live()`.
    state: str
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
        stored = set(states) - {READY, RUNNING, SCHEDULED}
        if COMPLETED in states:  # A single item has its job's word for it.
            stored.add(SUCCEEDED)
        matches = Q(stored_state__in=sorted(stored))
        if RUNNING in states:
            matches |= Q(id__in=UnionAll(leased_ids("id"), running_in_rq()))
        if SCHEDULED in states:
            matches |= Q(stored_state=SCHEDULED, due__gt=DatabaseNow())
        if READY in states:
            matches |= (Q(stored_state=READY) & ~UNDER_LEASE) | LEASE_EXPIRED | COME_DUE
        return matches
