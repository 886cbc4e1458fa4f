"""`@job` and `recurring`."""

import copy
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar, Unpack, overload

from django.apps import apps

from jobs.core import cron, values
from jobs.core.specs import Call, JobSpec
from jobs.declaring.options import TIMING, Options, with_options
from jobs.declaring.registry import Recurring, bad_declaration, registry
from jobs.errors import InvalidInput, JobsError

if TYPE_CHECKING:
    from jobs.models import Job

P = ParamSpec("P")
R = TypeVar("R")
Seconds = float | timedelta


class Handler(Generic[P, R]):
    """A function that workers can run. Calling it runs it here and now."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        queue: str = "default",
        priority: int | str = 0,
        max_attempts: int = 3,
        backoff: Seconds = 5,
        timeout: Seconds | None = None,
        concurrency: int | None = None,
        api: bool = False,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.name = values.text("name", _dotted_path(function) if name is None else name)
        if not self.name.strip():
            raise InvalidInput("name must not be blank.")
        self.max_attempts = values.integer("max_attempts", max_attempts, 1, values.MAX_ATTEMPTS)
        self.backoff = values.seconds("backoff", backoff)
        self.timeout = None if timeout is None else values.seconds("timeout", timeout)
        if self.timeout == 0:
            raise InvalidInput("timeout must be more than 0 seconds; leave it out for no limit.")
        self.concurrency = None if concurrency is None else values.integer("concurrency", concurrency, 1)
        self.api = values.boolean("api", api)
        self.fields: Mapping[str, Any] = {
            "handler": self.name,
            "queue": values.declared_queue_name("queue", queue),
            "priority": values.priority("priority", priority),
            "max_attempts": self.max_attempts,
        }
        self._signature = inspect.signature(function)
        self._accepted_shapes: set[tuple[object, ...]] = set()

    def __repr__(self) -> str:
        return f"<job {self.name}>"

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    @property
    def queue(self) -> str:
        return str(self.fields["queue"])

    def using(self, /, **options: Unpack[Options]) -> Self:
        """A copy that enqueues with these options."""
        changed = copy.copy(self)
        changed.fields = with_options(self.fields, options)
        return changed

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> "Job":
        """Store a job, as part of the caller's transaction."""
        return _engine().enqueue([JobSpec(self.fields, [self.encode(args, kwargs)])])[0]

    def enqueue_many(self, arguments: Iterable[Sequence[Any]]) -> "list[Job]":
        """Store one job for each tuple of arguments: all of them, or none."""
        return _engine().enqueue([self.draft((args, {}) for args in arguments)])

    def draft(self, calls: Iterable[tuple[Sequence[Any], Mapping[str, Any]]]) -> JobSpec:
        return JobSpec(self.fields, [self.encode(args, kwargs) for args, kwargs in calls])

    def encode(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        """Check that the function takes these arguments and that they are JSON."""
        if not isinstance(args, tuple | list):
            raise InvalidInput(f"Each job's arguments must be a tuple, such as ({values.shown(args)},).")
        if (shape := (len(args), *kwargs)) not in self._accepted_shapes:
            self._bind(args, kwargs)
            if len(self._accepted_shapes) < 100:
                self._accepted_shapes.add(shape)
        try:
            positional = values.json_text("args", list(args)) if args else None
            named = values.json_text("kwargs", kwargs) if kwargs else None
        except InvalidInput:
            for name, value in self._bind(args, kwargs).items():
                values.json_text(f"{self.name}: argument {name}", value)
            raise
        if positional and named:
            values.require_size("args with kwargs", len(positional.encode()) + len(named.encode()))
        return positional, named

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Mapping[str, Any]:
        try:
            return self._signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise InvalidInput(f"{self.name}: {error}.") from None


@overload
def job(function: Callable[P, R], /) -> Handler[P, R]: ...


@overload
def job(
    *,
    name: str | None = ...,
    queue: str = ...,
    priority: int | str = ...,
    max_attempts: int = ...,
    backoff: Seconds = ...,
    timeout: Seconds | None = ...,
    concurrency: int | None = ...,
    api: bool = ...,
) -> Callable[[Callable[P, R]], Handler[P, R]]: ...


def job(function: Any = None, /, **options: Any) -> Any:
    """Declare a function as a job: `@job`, or `@job(queue="mailers")`."""

    def declare(function: Any) -> Handler[..., Any]:
        with _naming_the_declaration():
            if not callable(function) or not hasattr(function, "__qualname__"):
                raise InvalidInput(f"@job goes on a function, not {values.shown(function)}; use name=.")
            if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
                raise InvalidInput("A job cannot be a generator: calling it would run nothing.")
            handler = Handler(function, **options)
            earlier = registry.handlers.get(handler.name, handler)
            if _dotted_path(earlier.function) != _dotted_path(function):
                raise InvalidInput(f"The name {handler.name!r} is taken by {_dotted_path(earlier.function)}.")
        registry.handlers[handler.name] = handler
        return handler

    return declare if function is None else declare(function)


def recurring(name: str, schedule: str, target: Handler[..., Any], *, timezone: str = "UTC") -> Recurring:
    """Enqueue `target`, with no arguments, at each tick of a cron schedule."""
    with _naming_the_declaration():
        if not isinstance(target, Handler):
            raise InvalidInput(
                f"The target must be a function declared with @job, not {values.shown(target)}."
            )
        target.encode((), {})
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


@contextmanager
def _naming_the_declaration() -> Iterator[None]:
    try:
        yield
    except (InvalidInput, TypeError) as error:
        caller = next(frame for frame in inspect.stack(0)[2:] if frame.filename != __file__)
        problem = str(error).replace("Handler.__init__()", "@job")
        raise bad_declaration(caller.filename, caller.lineno, problem) from None


def _dotted_path(function: Callable[..., Any]) -> str:
    return f"{function.__module__}.{function.__qualname__}"


@functools.cache
def _engine() -> Any:
    # Models cannot be imported until Django is set up, and this module loads with the app.
    if not apps.apps_ready:
        raise JobsError(
            "Django is not set up, so there is no database to enqueue in. Use `jobs-explorer shell` or "
            "`manage.py shell`, or set DJANGO_SETTINGS_MODULE and call django.setup() first."
        )
    from jobs.engine import enqueue

    return enqueue
