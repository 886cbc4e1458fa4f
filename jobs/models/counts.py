"""Counts kept as sums of rows. Writers only append, so none waits for another; see `engine.counts`."""

from django.db import models


class Tally(models.Model):
    """A change in the number of jobs in a stored state, written by triggers on the job table."""

    # These two count the executions that ever ended here, so pruning leaves them alone.
    EVER_SUCCEEDED = "ever succeeded"
    EVER_FAILED = "ever failed"

    queue = models.TextField()
    handler = models.TextField()
    state = models.TextField()
    # Empty unless the state is `failed`.
    error_kind = models.TextField(db_default="")
    count = models.BigIntegerField()

    class Meta:
        default_permissions = ()
        verbose_name_plural = "tallies"

    def __str__(self) -> str:
        return f"{self.count:+} {self.state} in {self.queue}"


class Throughput(models.Model):
    """Executions that ended in one minute of the last day."""

    minute = models.DateTimeField()
    succeeded = models.BigIntegerField()
    failed = models.BigIntegerField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.minute}: {self.succeeded} succeeded, {self.failed} failed"
