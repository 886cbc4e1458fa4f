"""What concurrency keys and rates need to remember."""

from django.db import models

from jobs.models.base import PrimaryModel
from jobs.models.fields import MomentField


class KeyCheck(PrimaryModel):
    """Asks a worker to see whether the next job of a key may run. Writing one waits for no lock."""

    handler = models.TextField()
    key = models.TextField()
    due = MomentField()

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["handler", "due"], name="jobs_keycheck_due")]

    def __str__(self) -> str:
        return f"check of {self.key}"


class RateUse(PrimaryModel):
    """Starts that count against a rate until `expires`."""

    handler = models.TextField()
    # Empty for the handler's own rate.
    key = models.TextField()
    expires = MomentField()
    count = models.IntegerField()

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["handler", "key", "expires"], name="jobs_rateuse_of_key")
        ]

    def __str__(self) -> str:
        return f"{self.count} starts of {self.handler}"
