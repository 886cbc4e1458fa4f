from django.db import models

from jobs.models.base import PrimaryModel
from jobs.models.fields import MomentField


class Lease(PrimaryModel):
    """A worker's hold on the work items of one claim. No action locks it, so a renewal never waits."""

    id = models.UUIDField(primary_key=True)
    worker = models.TextField()
    claimed = MomentField()
    expires = MomentField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"lease of {self.worker}"
