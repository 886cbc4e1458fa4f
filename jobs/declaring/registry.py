"""The jobs and schedules that this process has declared."""

import linecache
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.utils.module_loading import autodiscover_modules, import_string

from jobs.core import values
from jobs.core.conf import setting
from jobs.core.work import Limits
from jobs.declaring import mistakes
from jobs.errors import BadDeclaration, InvalidInput

if TYPE_CHECKING:
    from jobs.declaring.handler import Handler


@dataclass(frozen=True)
class Recurring:
    name: str
    schedule: str
    timezone: str
    target: "Handler[..., Any]"


def bad_declaration(file: str, line: int, problem: object) -> BadDeclaration:
    return BadDeclaration(f"{file}:{line}: {problem}\n    {linecache.getline(file, line).strip()}")


class Registry:
    def __init__(self) -> None:
        self.handlers: dict[str, Handler[..., Any]] = {}
        self.recurring: dict[str, Recurring] = {}
        # Each is given a name that nothing has declared, and may import the module that declares it.
        # It must not raise.
        self.finders: list[Callable[[str], object]] = []
        # The names that have been declared more than once.
        self.replaced: set[str] = set()
        self._sites: dict[str, mistakes.Site] = {}
        self._unchecked: list[str] = []
        self._loaded: object = None

    def add(self, handler: "Handler[..., Any]", site: mistakes.Site) -> None:
        name = handler.name
        if earlier := self.handlers.get(name):
            earlier_site = self._sites.get(name, site)
            mistakes.require_redefinition(name, earlier.function, earlier_site, handler.function, site)
            if earlier_site.code is site.code:
                self.replaced.add(name)
        self.handlers[name] = handler
        self._sites[name] = site
        self._unchecked.append(name)

    def require_current(self, handler: "Handler[..., Any]") -> None:
        """Refuse to enqueue a function whose name has since been given to another."""
        if self.handlers.get(handler.name, handler).function != handler.function:
            raise InvalidInput(
                f"Another function has been declared as {handler.name!r}. Give each its own name=."
            )

    def load(self) -> None:
        """Import each installed app's tasks.py and the JOBS_MODULES. It never touches the database."""
        modules = setting("JOBS_MODULES")
        if modules is not self._loaded:
            self._import_all(modules)
            self._loaded = modules
        # A decorator above @job has run only by now.
        while self._unchecked:
            name = self._unchecked[-1]
            if name in self.handlers and mistakes.is_hidden_by_decorator(self.handlers[name]):
                problem = "@job must be the top decorator: a worker would skip the one above it."
                raise bad_declaration(self._sites[name].file, self._sites[name].line, problem)
            self._unchecked.pop()

    def _import_all(self, modules: str | Sequence[str]) -> None:
        try:
            autodiscover_modules("tasks")
            for backend in getattr(settings, "TASKS", {}).values():
                if backend.get("BACKEND", "").startswith("jobs."):
                    import_string(backend["BACKEND"])
            for name in modules.split(",") if isinstance(modules, str) else modules:
                if name.strip():
                    _import(name.strip())
        except SyntaxError as error:
            raise bad_declaration(error.filename or "?", error.lineno or 0, error.msg) from error

    def get(self, name: str) -> "Handler[..., Any]":
        self.load()
        if name in self.handlers:
            return self.handlers[name]
        meant = next((known for known in self.handlers if known.endswith(f".{name}")), name)
        hint = values.suggestion(meant, self.handlers, "`jobs list` shows the registered ones.")
        raise InvalidInput(f"No job is registered as {values.shown(name)}. {hint}")

    def handler_limits(self) -> dict[str, Limits]:
        return {name: handler.limits for name, handler in self.handlers.items()}

    def queues(self) -> list[str]:
        self.load()
        return sorted({handler.queue for handler in self.handlers.values()})


def _import(name: str) -> None:
    if name.endswith(".py") or "/" in name:
        module = name.removesuffix(".py").strip("./").replace("/", ".")
        raise BadDeclaration(f"JOBS_MODULES takes module names, not files: write {module!r} for {name!r}.")
    try:
        import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise BadDeclaration(f"JOBS_MODULES names {name!r}, which is not on the Python path.") from None


registry = Registry()
