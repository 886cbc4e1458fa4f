"""A declared function: how it is enqueued, and how an attempt calls it."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar, Unpack

from asgiref.sync import iscoroutinefunction, sync_to_async

from jobs import middleware
from jobs.core import values
from jobs.core.specs import Call, JobSpec
from jobs.declaring import calling, direct, storing
from jobs.declaring.arguments import TYPED, Parameters, Place
from jobs.declaring.context import Context, Spawned, running_attempt
from jobs.declaring.function_like import FunctionLike
from jobs.declaring.limits import ASYNC_SLOTS, MAX_SLOTS, checked_limits
from jobs.declaring.options import Backoff, Options, Seconds, with_options
from jobs.declaring.registry import registry
from jobs.errors import InvalidInput, JobsError

if TYPE_CHECKING:
    from jobs.models import Job

P = ParamSpec("P")
R = TypeVar("R")


class Handler(FunctionLike, Generic[P, R]):
    """A function that workers can run. Calling it runs it here and now."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        queue: str = "default",
        priority: int | str = 0,
        max_attempts: int = 3,
        backoff: Backoff = 5,
        timeout: Seconds | None = None,
        slots: int | None = None,
        isolated: bool = False,
        concurrency: int | None = None,
        key_concurrency: int = 1,
        rate: str | None = None,
        key_rate: str | None = None,
        api: bool = False,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        # What the decorators below have added, such as RQ's `delay`.
        for attribute, value in getattr(function, "__dict__", {}).items():
            if not attribute.startswith("_") and not hasattr(Handler, attribute):
                setattr(self, attribute, value)
        self.function = function
        self.name = values.text("name", dotted_path(function) if name is None else name)
        if not self.name.strip():
            raise InvalidInput("name must not be blank.")
        self.is_async: bool = iscoroutinefunction(function)
        self.max_attempts = values.max_attempts("max_attempts", max_attempts)
        self.backoff = values.backoff("backoff", backoff)
        self.timeout = None if timeout is None else values.timeout("timeout", timeout)
        self.isolated = values.boolean("isolated", isolated)
        if slots is None:
            # Each isolated attempt is a process, and a hundred of those should be asked for.
            slots = ASYNC_SLOTS if self.is_async and not isolated else 1
        self.slots = values.integer("slots", slots, 1, MAX_SLOTS)
        self.limits = checked_limits(concurrency, key_concurrency, rate, key_rate)
        self.concurrency = self.limits.concurrency
        self.api = values.boolean("api", api)
        self.parameters = Parameters(self.name, function)
        self.fields: Mapping[str, Any] = {
            "handler": self.name,
            "queue": values.declared_queue_name("queue", queue),
            "priority": values.priority("priority", priority),
            "max_attempts": self.max_attempts,
        }

    def __repr__(self) -> str:
        return f"<job {self.name}>"

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs) if running_attempt() else direct.call(self, args, kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        if instance is not None and self.parameters.is_method_of(type(instance)):
            raise JobsError(f"{self.name} is a method, and a job cannot store its instance. Use a function.")
        return self

    @property
    def queue(self) -> str:
        return str(self.fields["queue"])

    @property
    def secret_args(self) -> list[int]:
        """The positions of the arguments that are secret, as each job stores them."""
        return self.parameters.secret_positions

    def using(self, /, **options: Unpack[Options]) -> Self:
        """A copy that enqueues with these options."""
        changed = object.__new__(type(self))
        changed.__dict__ = {**self.__dict__, "fields": with_options(self.fields, options)}
        changed.__dict__.pop("enqueue", None)  # RQ's decorator puts its own there, which ignores the options.
        return changed

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> "Job":
        """Store a job, as part of the caller's transaction."""
        return storing.enqueue([self.spec(args, kwargs)])[0]

    def enqueue_many(self, arguments: Iterable[Sequence[Any]]) -> "list[Job]":
        """Store one job for each tuple of arguments: all of them, or none."""
        encoded = [self.parameters.encode(args, {}) for args in arguments]
        runs = groupby(encoded, itemgetter(1))
        specs = [self._spec([call for call, _ in run], typed) for typed, run in runs]
        return storing.enqueue(specs) if specs else []

    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> "Job":
        return await sync_to_async(lambda: self.enqueue(*args, **kwargs))()

    async def aenqueue_many(self, arguments: Iterable[Sequence[Any]]) -> "list[Job]":
        return await sync_to_async(self.enqueue_many)(arguments)

    def spawn(self, /, *args: P.args, **kwargs: P.kwargs) -> Spawned:
        """Inside a job: enqueue this handler when the attempt succeeds, and not if it does not."""
        if (context := running_attempt()) is None:
            raise JobsError(f"{self.name}.spawn() works only inside a job. Use enqueue() here.")
        return context.add_spawned(self.spec(args, kwargs))

    def spec(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> JobSpec:
        """A job with these arguments, checked and not yet stored."""
        call, typed = self.parameters.encode(args, kwargs)
        return self._spec([call], typed)

    def spec_from_json(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> JobSpec:
        """As `spec`, for JSON from a client or a command line. It must fit the annotations."""
        call, typed = self.parameters.check_json(args, kwargs)
        return self._spec([call], typed)

    def _spec(self, calls: list[Call], typed: Sequence[Place]) -> JobSpec:
        storing.require_setup()
        if self.name in registry.replaced:
            registry.require_current(self)
        fields = {**self.fields, "secret_args": self.secret_args}
        metadata = middleware.metadata()
        if typed:
            metadata[TYPED] = list(typed)
        if metadata:
            fields["metadata"] = metadata
        if "unique_key" in fields and (context := running_attempt()):
            fields["enqueued_by"] = context.id
        return JobSpec(fields, calls)

    def call(self, context: Context) -> str | None:
        """Run one attempt. Returns its result as JSON."""
        return calling.call(context)

    async def acall(self, context: Context) -> str | None:
        return await calling.acall(context)


def dotted_path(function: Callable[..., Any]) -> str:
    return f"{function.__module__}.{function.__qualname__}"
