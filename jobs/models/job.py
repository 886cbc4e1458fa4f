from collections.abc import Collection
from typing import Any

from django.db import models
from django.db.models import Case, F, OuterRef, Q, Subquery, Value, When
from django.db.models.functions import Coalesce, Greatest

from jobs.core.states import FAILED, READY, RUNNING, SCHEDULED, SUCCEEDED, UNFINISHED
from jobs.db.primary import PrimaryQuerySet
from jobs.models.fields import DatabaseNow, JSONTextField, MomentField
from jobs.models.work_item import UNDER_LEASE, WorkItem, WorkItemQuerySet

# A periodic job between executions waits for its tick, which only a worker can fire.
COME_DUE = Q(stored_state=SCHEDULED, next_tick__isnull=True, preferred_start_time__lte=DatabaseNow())
# The states that a job passes through when all goes well are left out of the extra indexes.
UNUSUAL = ~Q(stored_state=READY) & ~Q(stored_state=SUCCEEDED)


def is_running() -> Q:
    return Q(stored_state=READY, id__in=WorkItem.stored.filter(UNDER_LEASE).values("job_id"))


def live_fields() -> dict[str, Any]:
    """The values that a claim changes. A claim writes no job row, so they are derived."""
    running = is_running()
    leased = WorkItem.stored.filter(UNDER_LEASE, job_id=OuterRef("id"))
    first_claim = Subquery(leased.order_by("claimed").values("claimed")[:1])
    attempt = Subquery(leased.order_by("-attempts").values(number=F("attempts") + 1)[:1])
    return {
        "state": Case(
            When(running, then=Value(RUNNING)),
            When(COME_DUE, then=Value(READY)),
            default=F("stored_state"),
            output_field=models.TextField(),
        ),
        "started": Coalesce("stored_started", Case(When(running, then=first_claim))),
        "attempts": Case(
            When(running, then=Greatest(attempt, "stored_attempts")), default=F("stored_attempts")
        ),
    }


class JobQuerySet(PrimaryQuerySet["Job"]):
    def live(self, *names: str) -> Any:
        """Annotate `state`, `started` and `attempts`, or those named, as they are at this moment."""
        fields = live_fields()
        return self.annotate(**{name: fields[name] for name in names or fields})


class LiveField:
    """Reads one of `live_fields` from the database, on an instance that was not annotated with it."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, job: "Job | None", owner: type) -> Any:
        if job is None:
            return self
        return Job.objects.live(self.name).values_list(self.name, flat=True).get(id=job.id)


class Job(models.Model):
    """What someone asked for. Only `jobs.engine` changes its state."""

    id = models.UUIDField(primary_key=True)
    # READY here covers running too; `state` tells them apart.
    stored_state = models.TextField()
    queue = models.TextField()
    handler = models.TextField()
    priority = models.SmallIntegerField(db_default=0)
    max_attempts = models.IntegerField(db_default=3)
    args = JSONTextField(null=True)
    kwargs = JSONTextField(null=True)
    # The positions in `args` that hold secrets; unset if the handler's parameters were not known.
    secret_args = JSONTextField(null=True)
    metadata = JSONTextField(null=True)
    # These two are unset unless the caller chose them, in place of the declaration's.
    timeout = models.FloatField(null=True)
    backoff = JSONTextField(null=True)

    unique_key = models.TextField(null=True)
    # It waits for the running job that has its unique_key.
    is_follower = models.BooleanField(db_default=False)
    concurrency_key = models.TextField(null=True)
    workflow_id = models.UUIDField(null=True)
    spawned_by = models.UUIDField(null=True)
    # How its dependencies must end: succeeded, failed or ended. Unset if it has none.
    when = models.TextField(null=True)
    # Set if RQ runs the job, and this row only records it.
    rq_job_id = models.TextField(null=True)

    # Unset when it is the id.
    job_name = models.TextField(null=True)
    label = models.TextField(null=True)
    tags = JSONTextField(null=True)
    data_source = models.TextField(null=True)
    organization_id = models.TextField(null=True)
    pipeline_id = models.TextField(null=True)
    step_id = models.TextField(null=True)
    query = JSONTextField(null=True)
    query_from = MomentField(null=True)
    query_to = MomentField(null=True)
    query_start_offset = models.BigIntegerField(db_default=0)
    start_time_offset = models.BigIntegerField(db_default=0)
    max_documents = models.BigIntegerField(null=True)

    # A job is periodic if it has a schedule.
    schedule = models.TextField(null=True)
    timezone = models.TextField(null=True)
    # The name of the `recurring` declaration that this job stands for.
    recurring = models.TextField(null=True)
    # What that declaration says, which differs from the above after a reschedule.
    declared_schedule = models.TextField(null=True)
    declared_timezone = models.TextField(null=True)
    # Set only between executions, while the job is enabled.
    next_tick = MomentField(null=True)
    # Where the last successful execution's window ended.
    covered_until = MomentField(null=True)

    # The number of the latest execution; 0 before the first.
    execution = models.IntegerField(db_default=0)
    # Whether this row is also the record of its only work item, which then has the same id.
    single_item = models.BooleanField(db_default=False)
    # Who ran that item.
    worker = models.TextField(null=True)
    # Whether it has more than one work item, so that one item's outcome does not decide it.
    fanned_out = models.BooleanField(db_default=False)
    execution_documents = models.BigIntegerField(db_default=0)
    document_count = models.BigIntegerField(db_default=0)
    stored_attempts = models.IntegerField(db_default=0)
    result = JSONTextField(null=True)
    error = models.TextField(null=True)
    # The error as a viewer may read it; unset if it holds no secret.
    masked_error = models.TextField(null=True)
    # That text folded for search, and with its ids and numbers blanked for grouping.
    error_text = models.TextField(null=True)
    error_kind = models.TextField(null=True)

    created = MomentField()
    updated = MomentField()
    preferred_start_time = MomentField()
    schedule_time = MomentField(null=True)
    stored_started = MomentField(null=True)
    finished = MomentField(null=True)

    state = LiveField()
    started = LiveField()
    attempts = LiveField()

    objects = JobQuerySet.as_manager()

    class Meta:
        default_permissions = ("view",)
        permissions = (
            ("view_payload", "Can see arguments, results, logs and tracebacks"),
            ("enqueue_job", "Can enqueue jobs"),
            ("operate_job", "Can retry, promote, fail and discard jobs, and pause queues"),
            ("remove_job", "Can cancel and delete jobs"),
        )
        constraints = [
            models.UniqueConstraint(
                fields=["handler", "unique_key", "is_follower"],
                condition=Q(unique_key__isnull=False, stored_state__in=UNFINISHED),
                name="jobs_job_unique_key",
            )
        ]
        indexes = [
            # The default order of a search.
            models.Index(fields=["updated", "id"], name="jobs_job_by_updated"),
            # The list of all queues, and pruning.
            models.Index(fields=["created", "id"], name="jobs_job_by_created"),
            # The jobs of one queue, state and handler, for lists and pruning; and which such groups exist.
            models.Index(
                fields=["queue", "stored_state", "handler", "created", "id"], name="jobs_job_in_queue"
            ),
            models.Index(
                fields=["stored_state", "updated", "id"],
                condition=UNUSUAL,
                name="jobs_job_unusual_by_updated",
            ),
            models.Index(
                fields=["stored_state", "created", "id"],
                condition=UNUSUAL,
                name="jobs_job_unusual_by_created",
            ),
            models.Index(
                fields=["handler", "error_kind", "updated"],
                condition=Q(stored_state=FAILED),
                name="jobs_job_failure_groups",
            ),
            models.Index(
                fields=["preferred_start_time"],
                condition=Q(stored_state=SCHEDULED),
                name="jobs_job_coming_due",
            ),
            models.Index(fields=["next_tick"], condition=Q(schedule__isnull=False), name="jobs_job_periodic"),
            models.Index(
                fields=["workflow_id", "created"],
                condition=Q(workflow_id__isnull=False),
                name="jobs_job_in_workflow",
            ),
            models.Index(fields=["rq_job_id"], condition=Q(rq_job_id__isnull=False), name="jobs_job_in_rq"),
        ]

    def __str__(self) -> str:
        return self.job_name or str(self.id)

    @property
    def json_result(self) -> Any:
        return self.result

    @property
    def work_items(self) -> WorkItemQuerySet:
        return WorkItem.objects.filter(job_id=self.id)

    def refresh_from_db(self, *args: Any, **kwargs: Any) -> None:
        super().refresh_from_db(*args, **kwargs)
        for name in ("state", "started", "attempts"):
            self.__dict__.pop(name, None)

    @staticmethod
    def state_q(states: Collection[str]) -> Q:
        """Match the jobs that are in one of these states at this moment."""
        stored = set(states) - {RUNNING}
        derived = Q()
        if READY in states and RUNNING not in states:
            stored.remove(READY)
            derived |= Q(stored_state=READY) & ~is_running()
        if RUNNING in states and READY not in states:
            derived |= is_running()
        if SCHEDULED in states and READY not in states:
            stored.remove(SCHEDULED)
            derived |= Q(stored_state=SCHEDULED) & ~COME_DUE
        if READY in states and SCHEDULED not in states:
            derived |= COME_DUE
        return Q(stored_state__in=sorted(stored)) | derived
