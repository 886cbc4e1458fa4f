from django.db import models


class PausedQueue(models.Model):
    """A queue from which no worker claims. Other queues need no row."""

    name = models.TextField(primary_key=True)
    at = models.DateTimeField()
    actor = models.TextField()
    interface = models.TextField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name
