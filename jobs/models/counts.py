"""Counts and timings. Writers only append, so none waits for another; `stats.counts.fold` adds them up."""

from typing import Any

from django.db import models

from jobs.db.primary import PrimaryQuerySet
from jobs.models.base import PrimaryModel
from jobs.models.fields import MomentField


class NeverDumped(models.Manager[Any]):
    """Hides a table from `dumpdata` and `serialized_rollback`, because loading the jobs fills it again."""

    def get_queryset(self) -> models.QuerySet[Any]:
        return super().get_queryset().none()


class Derived(models.Model):
    dumped = NeverDumped()
    objects = PrimaryQuerySet.as_manager()

    class Meta:
        abstract = True
        base_manager_name = "dumped"
        default_permissions = ()


class Tally(Derived):
    """A change in the number of jobs in a stored state, written by triggers on the job table."""

    queue = models.TextField()
    handler = models.TextField()
    state = models.TextField()
    # Empty unless the state is `failed`.
    error_kind = models.TextField(db_default="")
    count = models.BigIntegerField()

    class Meta(Derived.Meta):
        verbose_name_plural = "tallies"

    def __str__(self) -> str:
        return f"{self.count:+} {self.state} in {self.queue}"


class FirstLiveRow(Derived):
    """The id below which a folded table has only deleted rows; see `jobs.db.folding`."""

    name = models.TextField(primary_key=True)
    row_id = models.BigIntegerField()

    def __str__(self) -> str:
        return f"{self.name} from {self.row_id}"


class Throughput(PrimaryModel):
    """Executions that ended in one minute of the last day."""

    minute = models.DateTimeField()
    succeeded = models.BigIntegerField()
    failed = models.BigIntegerField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.minute}: {self.succeeded} succeeded, {self.failed} failed"


class Executions(PrimaryModel):
    """How many of a handler's executions ended, and how long they ran and waited."""

    queue = models.TextField()
    handler = models.TextField()
    start = MomentField()
    succeeded = models.BigIntegerField()
    failed = models.BigIntegerField()
    # Each is a `jobs.stats.histogram.Histogram`, as JSON.
    run = models.TextField()
    wait = models.TextField()

    class Meta:
        abstract = True
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.handler}: {self.succeeded} succeeded, {self.failed} failed"


class EndedBatch(Executions):
    """Those that ended in one transaction, until they are folded into `HandlerStats` and `Throughput`."""

    class Meta(Executions.Meta):
        verbose_name_plural = "ended batches"


class HandlerStats(Executions):
    """Those that ended in one period. Only lifetime rows tell the queues apart."""

    LIFETIME = 0

    # In seconds.
    period = models.IntegerField()

    class Meta(Executions.Meta):
        verbose_name_plural = "handler stats"
        indexes = [models.Index(fields=["period", "start"], name="jobs_stats_in_window")]
