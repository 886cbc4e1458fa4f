from django.db import models

from jobs.models.base import PrimaryModel
from jobs.models.fields import FlagField


class RQJob(PrimaryModel):
    """What Redis last held of an RQ job, from which the job can be put back.

    `fields` includes pickles, so this table is never exported, imported, shown or written through the API.
    """

    # The id of the Job that records it.
    id = models.UUIDField(primary_key=True)
    # The entry of RQ_QUEUES that names its Redis, or else that Redis's address.
    server = models.TextField()
    # RQ's hash, as JSON with one character for each byte.
    fields = models.TextField()
    # RQ's status; empty once the job was found missing.
    status = models.TextField()
    # The mark that Redis had while it held the job. Missing under another mark means lost, not removed.
    mark = models.TextField()
    # By Redis's clock, in seconds since 1970: when it was read, when it is due and when its `ttl` ends.
    seen = models.FloatField()
    run_at = models.FloatField(null=True)
    expires = models.FloatField(null=True)

    is_unfinished = FlagField()
    # False until a worker has read the call, if the process that enqueued it could not.
    is_described = models.BooleanField()
    # The attempt that one of our workers is running, and the name under which it says that it is alive.
    attempt_id = models.UUIDField(null=True)
    runner = models.TextField(null=True)

    class Meta:
        default_permissions = ()
        verbose_name = "RQ job"
        indexes = [
            models.Index(
                fields=["server", "id"], condition=models.Q(is_unfinished=True), name="jobs_rqjob_unfinished"
            ),
            models.Index(
                fields=["runner"], condition=models.Q(runner__isnull=False), name="jobs_rqjob_running"
            ),
        ]

    def __str__(self) -> str:
        return f"RQ's side of job {self.pk}"
