from django.db import models

from jobs.models.base import PrimaryModel
from jobs.models.fields import JSONTextField


class Worker(PrimaryModel):
    """A worker's sign of life. It is shown to people; leases do not depend on it."""

    name = models.TextField(primary_key=True)
    host = models.TextField()
    pid = models.IntegerField()
    # Unset when it serves every queue.
    queues = JSONTextField(null=True)
    handlers = JSONTextField()
    # The `Limits` of each handler that has any.
    limits = JSONTextField(null=True)
    recurring = JSONTextField()
    started = models.DateTimeField()
    seen = models.DateTimeField()
    expires = models.DateTimeField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name

    def serves(self, queue: str) -> bool:
        return self.queues is None or queue in self.queues

    def can_take(self, queue: str, handler: str) -> bool:
        return handler in self.handlers and self.serves(queue)
