"""Declarations that would run something other than what their author meant."""

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any

from jobs.core import values
from jobs.errors import InvalidInput


@dataclass(frozen=True)
class Site:
    """Where and how a declaration was made."""

    code: CodeType
    line: int
    is_class_body: bool
    is_importing: bool

    @classmethod
    def of(cls, frame: FrameType) -> "Site":
        is_class_body = not frame.f_code.co_flags & inspect.CO_OPTIMIZED and "__qualname__" in frame.f_locals
        outer: FrameType | None = frame
        while outer and not outer.f_code.co_filename.startswith("<frozen importlib"):
            outer = outer.f_back
        return cls(frame.f_code, frame.f_lineno, is_class_body, outer is not None)

    @property
    def file(self) -> str:
        return self.code.co_filename


def require_plain_function(function: Any, site: Site) -> None:
    if not callable(function) or not hasattr(function, "__qualname__"):
        raise InvalidInput(f"@job goes on a function, not {values.shown(function)}; use name=.")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise InvalidInput("A job cannot be a generator: calling it would run nothing.")
    code = getattr(inspect.unwrap(function), "__code__", None)
    first = code.co_varnames[: code.co_argcount][:1] if code else ()
    if site.is_class_body and first in (("self",), ("cls",)):
        raise InvalidInput(
            f"@job cannot go on a method, because a job cannot store `{first[0]}`. Declare a function that "
            "makes the instance and calls the method."
        )


def require_redefinition(name: str, earlier: Any, earlier_site: Site, function: Any, site: Site) -> None:
    """A name may be declared again only when the same declaration runs again, as on a reload."""
    if earlier == function:
        return
    path = f"{earlier.__module__}.{earlier.__qualname__}"
    if path == f"{function.__module__}.{function.__qualname__}" and earlier_site.file == site.file:
        is_same_line = earlier_site.line == site.line
        if earlier_site.code is site.code:
            # A test may run twice. During an import, this is a loop or a factory that makes several jobs.
            if is_same_line and not site.is_importing:
                return
        elif earlier_site.code.co_qualname == site.code.co_qualname and (
            "<" not in name or (is_same_line and site.is_importing)
        ):
            return
    where = f"The name {name!r} is taken by {path}, declared at {earlier_site.file}:{earlier_site.line}."
    if "<" in name:
        raise InvalidInput(f"{where} Give each job a name=, or use functools.wraps in the decorator below.")
    raise InvalidInput(f"{where} Give each job its own name=.")


def is_hidden_by_decorator(handler: Any) -> bool:
    """Whether the handler's name in its module is a wrapper around it, which a worker would not call."""
    found: Any = sys.modules.get(handler.__module__)
    for part in handler.__qualname__.split("."):
        found = getattr(found, part, None)
    return type(found) is not type(handler) and _wraps(found, handler.function, depth=5)


def _wraps(outer: Any, function: Callable[..., Any], depth: int) -> bool:
    if not callable(outer) or not depth or type(outer).__module__ == "unittest.mock":
        return False
    held = [getattr(outer, "__wrapped__", None), getattr(outer, "func", None)]
    held += getattr(outer, "__dict__", {}).values()
    for cell in getattr(outer, "__closure__", None) or ():
        with suppress(ValueError):
            held.append(cell.cell_contents)
    return any(each is function or _wraps(each, function, depth - 1) for each in held)
