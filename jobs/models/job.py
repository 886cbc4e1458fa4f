from collections.abc import Collection

from django.db import models
from django.db.models import Q

from jobs.core.states import FAILED, SCHEDULED, UNFINISHED
from jobs.models.fields import JSONTextField, MomentField
from jobs.models.job_methods import JobMethods, ResultField
from jobs.models.job_queries import JobQuerySet
from jobs.models.live import COME_DUE, is_running, live_fields, state_q
from jobs.models.work_item import UNUSUAL, WorkItem, WorkItemQuerySet

__all__ = ["COME_DUE", "UNUSUAL", "Job", "is_running", "live_fields"]


class Job(JobMethods):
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
    # Up to this execution, pruning has removed the kind that is kept for the shorter time.
    pruned_through = models.IntegerField(null=True)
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
    result = ResultField(null=True)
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
    def work_items(self) -> WorkItemQuerySet:
        return WorkItem.objects.get_queryset().filter(job_id=self.id)

    @staticmethod
    def state_q(states: Collection[str]) -> Q:
        """Match the jobs that are in one of these states at this moment."""
        return state_q(states)
