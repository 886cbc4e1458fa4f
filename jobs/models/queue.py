from django.db import models

from jobs.models.base import PrimaryModel
from jobs.models.fields import MomentField


class PausedQueue(PrimaryModel):
    """A queue from which no worker claims. Other queues need no row."""

    name = models.TextField(primary_key=True)
    at = MomentField()
    actor = models.TextField()
    interface = models.TextField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name
