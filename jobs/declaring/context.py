"""`current()`: what a handler can see and report while it runs."""

from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any
from uuid import UUID

import msgspec

from jobs.core import values
from jobs.core.specs import Call
from jobs.core.work import Work
from jobs.errors import InvalidInput, JobsError

if TYPE_CHECKING:
    from jobs.declaring.declarations import Handler


class Context:
    """One attempt at one work item."""

    def __init__(self, work: Work, handler: "Handler[..., Any]", report: Callable[["Context"], None]) -> None:
        self._work = work
        self._handler = handler
        self._report = report
        self.children: list[Call] = []
        self.documents = 0
        self.progress_made: tuple[int, int | None] | None = None
        self.provider_task_id = work.provider_task_id

    @property
    def id(self) -> UUID:
        """The job's id."""
        return self._work.job_id

    job_id = id

    @property
    def work_item_id(self) -> UUID:
        return self._work.id

    @property
    def parent_work_item_id(self) -> UUID | None:
        return self._work.parent_id

    @property
    def attempt(self) -> int:
        """1 on the first attempt."""
        return self._work.attempts + 1

    @cached_property
    def query(self) -> Any:
        return self._work.query and msgspec.json.decode(self._work.query)

    @property
    def query_from(self) -> datetime | None:
        return self._work.query_from

    @property
    def query_to(self) -> datetime | None:
        return self._work.query_to

    @property
    def query_start_offset(self) -> int:
        return self._work.query_start_offset

    @property
    def start_time_offset(self) -> int:
        return self._work.start_time_offset

    @property
    def max_documents(self) -> int | None:
        return self._work.max_documents

    def progress(self, done: int, total: int | None = None) -> None:
        """Show how far this work item has come."""
        self.progress_made = (
            values.integer("done", done),
            None if total is None else values.integer("total", total),
        )
        self._report(self)

    def add_documents(self, n: int) -> None:
        """Count documents. They are added to the job only if this attempt succeeds."""
        self.documents = values.integer("the document count", self.documents + values.integer("n", n))

    def set_provider_task_id(self, text: str) -> None:
        """Keep another system's id for this work. It survives a failure, so a retry can carry on."""
        self.provider_task_id = values.optional_text("provider_task_id", text)
        self._report(self)

    def spawn(self, /, *args: Any, **kwargs: Any) -> None:
        """Add a child that runs this handler with these arguments, if this attempt succeeds."""
        if len(self.children) >= values.MAX_CHILDREN:
            raise InvalidInput(f"One attempt can spawn at most {values.MAX_CHILDREN:,} children.")
        self.children.append(self._handler.encode(args, kwargs))


# A process runs one handler at a time. Unlike a context variable, this reaches the handler's threads.
running: Context | None = None


def current() -> Context:
    """The attempt that is running."""
    if running is None:
        raise JobsError("current() works only inside a job that a worker is running.")
    return running
