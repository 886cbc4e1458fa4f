"""Calling a handler as a function, as a unit test or RQ does. `current()` works, and no job is stored."""

import inspect
from collections.abc import Awaitable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import msgspec
from asgiref.sync import sync_to_async
from uuid_utils.compat import uuid7

from jobs.core.specs import JobSpec
from jobs.core.work import Work
from jobs.declaring import storing
from jobs.declaring.context import Context, active

if TYPE_CHECKING:
    from jobs.declaring.handler import Handler


class _NoReporter:
    def progress(self, done: int, total: int | None, message: str | None) -> None: ...

    def provider_task_id(self, text: str | None) -> None: ...

    def store_step(self, name: str, result: str, started: float, finished: float) -> None: ...

    async def astore_step(self, name: str, result: str, started: float, finished: float) -> None: ...


class DirectCall(Context):
    """What it spawns is enqueued when the function returns. A child has no job to join, so it becomes one."""

    def __init__(self, handler: "Handler[..., Any]") -> None:
        fields, job_id = handler.fields, uuid7()
        work = Work(
            id=job_id,
            job_id=job_id,
            parent_id=None,
            queue=handler.queue,
            handler=handler.name,
            rank=0,
            attempts=0,
            failure_count=0,
            max_attempts=fields["max_attempts"],
            args=None,
            kwargs=None,
            query=msgspec.json.encode(fields["query"]).decode() if "query" in fields else None,
            query_from=fields.get("query_from"),
            query_to=fields.get("query_to"),
            query_start_offset=fields.get("query_start_offset", 0),
            start_time_offset=fields.get("start_time_offset", 0),
            max_documents=fields.get("max_documents"),
            provider_task_id=None,
        )
        super().__init__(work, handler, _NoReporter())

    def spawn(self, /, *args: Any, **kwargs: Any) -> None:
        self.handler.spawn(*args, **kwargs)

    def _check_step(self, name: str) -> None:
        """No result is stored, so a rollback can lose nothing."""

    @contextmanager
    def activated(self) -> Iterator[None]:
        token = active.set(self)
        try:
            yield
        finally:
            active.reset(token)

    def enqueue_spawned(self) -> None:
        storing.enqueue([JobSpec.decode(spec) for spec in self.spawned])


def call(handler: "Handler[..., Any]", args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    context = DirectCall(handler)
    with context.activated():
        returned = handler.function(*args, **kwargs)
    if inspect.iscoroutine(returned):
        return _finish(context, returned)
    context.is_over = True
    if context.spawned:
        context.enqueue_spawned()
    return returned


async def _finish(context: DirectCall, coroutine: Awaitable[Any]) -> Any:
    with context.activated():
        returned = await coroutine
    context.is_over = True
    if context.spawned:
        await sync_to_async(context.enqueue_spawned)()
    return returned
