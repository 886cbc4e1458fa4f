"""The classes that a project names in django-rq's `RQ` setting."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jobs.worker.rq.job import Job
    from jobs.worker.rq.queue import Queue
    from jobs.worker.rq.worker import Worker

__all__ = ["Job", "Queue", "Worker"]


def __getattr__(name: str) -> type:
    # A web process asks for Queue and Job, perhaps while models are loading, and never needs the worker.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    found: type = getattr(import_module(f"{__name__}.{name.lower()}"), name)
    return found
