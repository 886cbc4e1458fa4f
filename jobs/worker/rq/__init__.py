"""The classes that a project names in django-rq's `RQ` setting."""

from jobs.worker.rq.worker import Worker

__all__ = ["Worker"]
