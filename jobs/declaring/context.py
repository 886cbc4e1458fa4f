"""`current()`: what a handler can see and report while it runs."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from time import monotonic
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeVar, overload
from uuid import UUID

import msgspec
from asgiref.sync import iscoroutinefunction, sync_to_async
from uuid_utils.compat import uuid7

from jobs.core import values
from jobs.core.specs import Call, JobSpec
from jobs.core.work import Work
from jobs.declaring import steps, storing
from jobs.declaring.arguments import TYPED
from jobs.errors import InvalidInput, JobsError

if TYPE_CHECKING:
    from jobs.declaring.handler import Handler
    from jobs.models import Job

P = ParamSpec("P")
T = TypeVar("T")
MAX_SPAWNED = 100_000


class Reporter(Protocol):
    """How an attempt reaches whatever runs it. Times are by `time.monotonic`, and results are JSON."""

    def progress(self, done: int, total: int | None, message: str | None) -> None: ...

    def provider_task_id(self, text: str | None) -> None: ...

    def store_step(self, name: str, result: str, started: float, finished: float) -> None:
        """Return once it is stored, or raise `Stopped` if the attempt has lost its lease."""

    async def astore_step(self, name: str, result: str, started: float, finished: float) -> None: ...


@dataclass(frozen=True, slots=True)
class Spawned:
    """A job that will be enqueued if the running attempt succeeds."""

    id: UUID


class Context:
    """One attempt at one work item."""

    documents = 0
    # A thread that the handler left running must not report to an attempt that has ended.
    is_over = False
    # Dependencies named in a coroutine, which cannot query. They are checked when it returns.
    unchecked_ids: list[UUID] | None = None
    _dependencies: "list[Job] | None" = None

    def __init__(self, work: Work, handler: "Handler[..., Any]", reporter: Reporter) -> None:
        self.work = work
        self.handler = handler
        self.reporter = reporter
        self.provider_task_id = work.provider_task_id
        self.children: list[Call] = []
        self.spawned: list[bytes] = []

    @property
    def id(self) -> UUID:
        """The job's id."""
        return self.work.job_id

    job_id = id

    @property
    def work_item_id(self) -> UUID:
        return self.work.id

    @property
    def parent_work_item_id(self) -> UUID | None:
        return self.work.parent_id

    @property
    def name(self) -> str:
        """The handler's name."""
        return self.work.handler

    @property
    def queue(self) -> str:
        return self.work.queue

    @property
    def attempt(self) -> int:
        """1 on the first attempt."""
        return self.work.attempts + 1

    @property
    def max_attempts(self) -> int:
        return self.work.max_attempts

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """What the middleware added when the job was enqueued."""
        metadata = msgspec.json.decode(self.work.metadata or "{}")
        metadata.pop(TYPED, None)
        return metadata

    @property
    def dependencies(self) -> "list[Job]":
        """The jobs that this one was enqueued `after`, in that order."""
        # Not a cached_property, which before Python 3.12 would hold one lock for all threads' queries.
        if self._dependencies is None:
            # A job with dependencies is always in a workflow. For any other, a coroutine has read nothing.
            self._dependencies = storing.dependencies_of(self.id) if self.work.workflow_id else []
        return self._dependencies

    @cached_property
    def query(self) -> Any:
        return self.work.query and msgspec.json.decode(self.work.query)

    @property
    def query_from(self) -> datetime | None:
        return self.work.query_from

    @property
    def query_to(self) -> datetime | None:
        return self.work.query_to

    @property
    def query_start_offset(self) -> int:
        return self.work.query_start_offset

    @property
    def start_time_offset(self) -> int:
        return self.work.start_time_offset

    @property
    def max_documents(self) -> int | None:
        return self.work.max_documents

    def progress(self, done: int, total: int | None = None, message: str | None = None) -> None:
        """Show how far this work item has come. A long message is cut."""
        self.reporter.progress(
            values.integer("done", done),
            None if total is None else values.integer("total", total),
            None if message is None else values.storable(str(message)[: values.MAX_TEXT], values.MAX_TEXT),
        )

    def add_documents(self, n: int) -> None:
        """Count documents. They are added to the job only if this attempt succeeds."""
        steps.require_no_step("add_documents")
        self.documents = values.integer("the document count", self.documents + values.integer("n", n))

    def set_provider_task_id(self, text: str) -> None:
        """Store another system's id for this work. It survives a failure, so a retry can carry on."""
        self.provider_task_id = values.optional_text("provider_task_id", text)
        self.reporter.provider_task_id(self.provider_task_id)

    def spawn(self, /, *args: Any, **kwargs: Any) -> None:
        """Add a child that runs this handler with these arguments, if this attempt succeeds."""
        steps.require_no_step("spawn")
        if len(self.children) >= values.MAX_CHILDREN:
            raise InvalidInput(f"One attempt can spawn at most {values.MAX_CHILDREN:,} children.")
        self.children.append(self.handler.parameters.encode_child(args, kwargs))

    def step(self, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call a function and store its result. A later attempt gets that result without calling it."""
        step = self._steps.begin(name, function)
        if (result := step.stored) is None:
            self._check_step(name)
            started = monotonic()
            with step.running():
                result = step.encode(function(*args, **kwargs))
            self.reporter.store_step(name, result, started, monotonic())
        return step.load(result)

    @overload
    async def astep(
        self, name: str, function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> T: ...

    @overload
    async def astep(self, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T: ...

    async def astep(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """`step` for a coroutine. A plain function runs in a thread, so that it may block or query."""
        step = self._steps.begin(name, function)
        if (result := step.stored) is None:
            started = monotonic()
            with step.running():
                if iscoroutinefunction(function) or getattr(function, "is_async", False) is True:
                    returned = function(*args, **kwargs)
                else:
                    returned = await sync_to_async(lambda: function(*args, **kwargs))()
                result = step.encode(await returned if inspect.isawaitable(returned) else returned)
            await self.reporter.astore_step(name, result, started, monotonic())
        return await sync_to_async(step.load)(result) if step.may_query(result) else step.load(result)

    def add_spawned(self, spec: JobSpec) -> Spawned:
        """The part of `handler.spawn` that belongs to the attempt."""
        steps.require_no_step("spawn")
        if len(self.spawned) >= MAX_SPAWNED:
            raise InvalidInput(f"One attempt can spawn at most {MAX_SPAWNED:,} jobs.")
        if others := [each for each in spec.fields.get("after", ()) if each not in self._known_ids]:
            if _is_in_event_loop():
                self.unchecked_ids = self.unchecked_ids or []
                self.unchecked_ids += others
            else:
                storing.require_known(others)
            self._known_ids.update(others)
        spec.ids = [job_id := uuid7()]
        self.spawned.append(spec.encode())
        self._known_ids.add(job_id)
        return Spawned(job_id)

    @cached_property
    def _known_ids(self) -> set[UUID]:
        return set()

    @cached_property
    def _steps(self) -> steps.Steps:
        return steps.Steps(self.work.steps or {})

    def _check_step(self, name: str) -> None:
        steps.require_no_transaction(name)


active: ContextVar[Context | None] = ContextVar("jobs.current", default=None)


def running_attempt() -> Context | None:
    context = active.get()
    return None if context is None or context.is_over else context


def current() -> Context:
    """The attempt that is running."""
    if (context := running_attempt()) is None:
        raise JobsError("current() works only inside a job.")
    return context


def _is_in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
