"""Calls a handler for one attempt: middleware, arguments, the function, and its result."""

import functools
import inspect
from collections.abc import Awaitable, Sequence
from contextlib import ExitStack
from typing import Any

import msgspec
from asgiref.sync import async_to_sync, sync_to_async

from jobs import middleware
from jobs.declaring import results, storing
from jobs.declaring.arguments import TYPED, Place
from jobs.declaring.context import Context

_decode = msgspec.json.Decoder().decode


def call(context: Context) -> str | None:
    """Run one attempt, inside the middleware. Returns the result as JSON."""
    if not (layers := middleware.load()):
        return _call(context)
    with ExitStack() as stack:
        middleware.enter(layers, context, stack)
        return _call(context)
    return None  # A middleware has handled the exception.


async def acall(context: Context) -> str | None:
    if not (layers := middleware.load()):
        return await _acall(context)
    with ExitStack() as stack:
        middleware.enter(layers, context, stack)
        return await _acall(context)
    return None


def _call(context: Context) -> str | None:
    handler = context.handler
    args, kwargs, typed = _stored_arguments(context)
    if typed:
        handler.parameters.convert(args, kwargs, typed)
    returned: Any = handler.function(*args, **kwargs)
    if returned is not None and inspect.isawaitable(returned):
        returned = async_to_sync(_await)(context, returned)
    return None if returned is None else results.encode(returned)


async def _acall(context: Context) -> str | None:
    handler = context.handler
    args, kwargs, typed = _stored_arguments(context)
    if typed and handler.parameters.has_models:
        await sync_to_async(handler.parameters.convert)(args, kwargs, typed)
    elif typed:
        handler.parameters.convert(args, kwargs, typed)
    returned = await _await(context, handler.function(*args, **kwargs))
    return None if returned is None else results.encode(returned)


def _stored_arguments(context: Context) -> tuple[list[Any], dict[str, Any], Sequence[Place]]:
    work = context.work
    args = _decode(work.args) if work.args else []
    kwargs = _decode(work.kwargs) if work.kwargs else {}
    if work.parent_id:
        return args, kwargs, kwargs.pop(TYPED, ())
    return args, kwargs, _decode(work.metadata).get(TYPED, ()) if work.metadata else ()


async def _await(context: Context, awaitable: Awaitable[Any]) -> Any:
    """A coroutine cannot query, so the queries that `current()` would make are made around it."""
    if context.work.workflow_id:
        await sync_to_async(_read_dependencies)(context)
    returned = await awaitable
    if context.unchecked_ids:
        await sync_to_async(storing.require_known)(context.unchecked_ids)
    return returned


def _read_dependencies(context: Context) -> None:
    holds_rows = functools.cache(results.holds_rows)
    for dependency in context.dependencies:
        if holds_rows(dependency.handler):
            _ = dependency.result
