"""Background jobs for Django that are never lost and can always be found."""

from jobs.declaring.context import current
from jobs.declaring.declarations import job, recurring
from jobs.errors import PermanentError, RetryLater, Stopped

__all__ = ["PermanentError", "RetryLater", "Stopped", "current", "job", "recurring"]
