"""Durable steps: functions whose results are stored, so that a later attempt need not call them again."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import msgspec
from django.db import connections

from jobs.core import values
from jobs.declaring import annotations, conversion, rows, tagging
from jobs.declaring.signatures import result_type
from jobs.errors import BadStep, InvalidInput

MAX_STEPS = 10_000
MAX_TOTAL_BYTES = 16 * values.MAX_JSON_BYTES
_running: ContextVar[str | None] = ContextVar("jobs.step", default=None)


class Steps:
    """The steps of one attempt. `stored` has the results of those that earlier attempts finished."""

    def __init__(self, stored: Mapping[str, str]) -> None:
        self.stored = stored
        self._used: set[str] = set()
        self._bytes = sum(len(result.encode()) for result in stored.values())

    def begin(self, name: str, function: Callable[..., Any]) -> "Step":
        try:
            if not values.text("A step's name", name).strip():
                raise InvalidInput("A step's name must not be blank.")
        except InvalidInput as error:
            raise BadStep(str(error)) from None
        if not callable(function):
            raise BadStep(f"Step {name!r} needs a function to call: write step({name!r}, f, x), not f(x).")
        if name in self._used:
            raise BadStep(f"The step name {name!r} was used twice in one attempt. Give each its own.")
        if len(self._used) >= MAX_STEPS:
            raise BadStep(f"One attempt can have at most {MAX_STEPS:,} steps.")
        self._used.add(name)
        return Step(self, name, result_type(function))

    def count(self, result: str) -> None:
        self._bytes += len(result.encode())
        if self._bytes > MAX_TOTAL_BYTES:
            raise InvalidInput("The results of one job's steps can take at most 16 MB as JSON.")


class Step:
    def __init__(self, steps: Steps, name: str, annotation: Any) -> None:
        self._steps = steps
        self._annotation = annotation
        self._label = f"the result of step {name!r}"
        self.name = name
        self.stored = steps.stored.get(name)

    @contextmanager
    def running(self) -> Iterator[None]:
        token = _running.set(self.name)
        try:
            yield
        finally:
            _running.reset(token)

    def encode(self, returned: Any) -> str:
        """Refuse a result that a later attempt would get back as something else."""
        if inspect.iscoroutine(returned):
            returned.close()
            raise BadStep(f"Step {self.name!r} is a coroutine function: use `await current().astep(...)`.")
        try:
            text = self._as_json(returned)
            self._steps.count(text)
        except InvalidInput as error:
            raise BadStep(str(error)) from None
        return text

    def _as_json(self, returned: Any) -> str:
        data = conversion.dump(self._label, returned)
        text = values.json_text(self._label, data)
        problem = conversion.why_it_changes(self._label, self._annotation or Any, returned, data)
        is_plain = not problem or not conversion.why_it_changes(self._label, Any, returned, data)
        if is_plain and not tagging.has_tags(text):
            return text
        data = conversion.dump(self._label, tagging.tag(returned))
        if conversion.is_same(returned, tagging.untag(self._label, data, rows.unread)):
            return values.json_text(self._label, data)
        if not problem:
            raise InvalidInput(f"Not stored: {self._label} has the key {tagging.TAG!r}, which is reserved.")
        needed = annotations.annotation_for(returned)
        raise InvalidInput(f"Not stored: {problem} Use a function annotated `-> {needed}`.")

    def may_query(self, text: str) -> bool:
        """Whether loading this result may read rows."""
        if tagging.has_tags(text):
            return True
        return self._annotation is not None and annotations.mentions(self._annotation, annotations.is_model)

    def load(self, text: str) -> Any:
        """The first attempt gets its result this way too, so that every attempt sees the same."""
        data = msgspec.json.decode(text)
        try:
            if tagging.has_tags(text):
                return tagging.untag(self._label, data, rows.read)
            if self._annotation is not None:
                with suppress(conversion.Mismatch):  # It was plain JSON, and the annotation is loose.
                    return conversion.load(self._label, self._annotation, data, rows.read)
        except InvalidInput as error:
            raise BadStep(f"Step {self.name!r} cannot give its stored result: {error}") from None
        return data


def require_no_step(action: str) -> None:
    """What counts only when the attempt succeeds would be lost if a later attempt skipped the step."""
    if (name := _running.get()) is not None:
        raise BadStep(f"{action} cannot be called inside step {name!r}, which a retry skips. Call it after.")


def require_no_transaction(name: str) -> None:
    """A rollback would undo the step's writes and keep its result, so they would never be made again."""
    for database in connections.all(initialized_only=True):
        # Django's `atomic(durable=True)` overlooks a test's own transaction in the same way.
        if database.atomic_blocks and not getattr(database.atomic_blocks[-1], "_from_testcase", False):
            raise BadStep(f"Step {name!r} is inside a transaction. Open the transaction inside the step.")
