"""`@job` and `recurring`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar, overload

from jobs.core import cron, values
from jobs.declaring import mistakes
from jobs.declaring.handler import Handler
from jobs.declaring.mistakes import Site
from jobs.declaring.options import TIMING, Backoff, Seconds
from jobs.declaring.registry import Recurring, bad_declaration, registry
from jobs.errors import InvalidInput

P = ParamSpec("P")
R = TypeVar("R")


@overload
def job(function: Callable[P, R], /) -> Handler[P, R]: ...


@overload
def job(
    *,
    name: str | None = ...,
    queue: str = ...,
    priority: int | str = ...,
    max_attempts: int = ...,
    backoff: Backoff = ...,
    timeout: Seconds | None = ...,
    slots: int | None = ...,
    isolated: bool = ...,
    concurrency: int | None = ...,
    key_concurrency: int = ...,
    rate: str | None = ...,
    key_rate: str | None = ...,
    api: bool = ...,
) -> Callable[[Callable[P, R]], Handler[P, R]]: ...


def job(function: Any = None, /, **options: Any) -> Any:
    """Declare a function as a job: `@job`, or `@job(queue="mailers")`."""

    def declare(function: Any) -> Handler[..., Any]:
        site = _caller()
        with _reported_at(site):
            mistakes.require_plain_function(function, site)
            handler = Handler(function, **options)
            registry.add(handler, site)
        return handler

    return declare if function is None else declare(function)


def recurring(name: str, schedule: str, target: Handler[..., Any], *, timezone: str = "UTC") -> Recurring:
    """Enqueue `target`, with no arguments, at each tick of a cron schedule."""
    with _reported_at(_caller()):
        if not isinstance(target, Handler):
            raise InvalidInput(
                f"The target must be a function declared with @job, not {values.shown(target)}."
            )
        target.parameters.encode((), {})
        if timing := [option for option in TIMING if option in target.fields]:
            raise InvalidInput(f"The target of a schedule cannot have {timing[0]}.")
        if not values.text("name", name).strip():
            raise InvalidInput("name must not be blank.")
        declared = Recurring(
            name, cron.schedule("schedule", schedule), cron.timezone("timezone", timezone), target
        )
        cron.require_a_tick(declared.schedule, declared.timezone)
        earlier = registry.recurring.get(name, declared)
        if (earlier.schedule, earlier.target.name) != (declared.schedule, target.name):
            raise InvalidInput(f"Another schedule is already named {name!r}.")
    registry.recurring[name] = declared
    return declared


def _caller() -> Site:
    frame = sys._getframe()
    while frame.f_code.co_filename == __file__ and frame.f_back:
        frame = frame.f_back
    return Site.of(frame)


@contextmanager
def _reported_at(site: Site) -> Iterator[None]:
    try:
        yield
    except (InvalidInput, TypeError) as error:
        problem = str(error).replace("Handler.__init__()", "@job")
        raise bad_declaration(site.file, site.line, problem) from None
