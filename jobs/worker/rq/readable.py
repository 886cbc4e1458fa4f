"""Any Python value as JSON of bounded size, for people to read.

No value's `__repr__` is called, since that may query the database, take any time, or quote a secret.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from inspect import ismemberdescriptor
from itertools import islice
from pathlib import PurePath
from types import ModuleType
from typing import Any
from uuid import UUID

from django.db.models import Model, QuerySet
from django.utils.functional import Promise

from jobs.core import values

MAX_CHARACTERS = 64_000
MAX_STRING = 10_000
MAX_DEPTH = 20
MAX_ARGUMENTS = 100
# What each value costs besides its text, so that very many small ones also reach the limit.
OVERHEAD = 8


def readable(value: object) -> Any:
    return _Reader().read(value, MAX_DEPTH)


def readable_call(
    args: Sequence[object], kwargs: Mapping[str, object], in_full: bool = False
) -> tuple[list[Any], dict[str, Any]]:
    """Each argument has its own share, so that a large one hides no other: it may be a secret to mask.

    `in_full` also looks inside bytes and objects. That is only for finding secrets, and is never stored.
    """
    reader = _FullReader if in_full else _Reader
    if len(args) + len(kwargs) > MAX_ARGUMENTS:
        return reader().read(args, MAX_DEPTH), reader().read(dict(kwargs), MAX_DEPTH)
    share = MAX_CHARACTERS if in_full else MAX_CHARACTERS // max(len(args) + len(kwargs), 1)
    named = {values.storable(str(name), MAX_STRING): value for name, value in kwargs.items()}
    return (
        [reader(share).read(value, MAX_DEPTH) for value in args],
        {name: reader(share).read(value, MAX_DEPTH) for name, value in named.items()},
    )


def path_of(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


class _Reader:
    def __init__(self, room: int = MAX_CHARACTERS) -> None:
        self.room = room

    def read(self, value: object, depth: int) -> Any:
        try:
            return self.by_type(value, depth)
        except Exception:  # It is half built, or a thread is changing it. That must not fail the job.
            return f"<{path_of(type(value))}>"

    def by_type(self, value: Any, depth: int) -> Any:
        # Not isinstance, which would make a lazy object such as `request.user` load itself.
        kind = type(value)
        self.room -= OVERHEAD
        if value is None or kind is bool:
            return value
        if issubclass(kind, Enum):
            return self.read(value.value, depth - 1) if depth > 0 else "…"
        if issubclass(kind, int):
            bits = int.bit_length(value)
            return (
                int.__int__(value)
                if bits < 64
                else self.text(int.__repr__(value) if bits < 4000 else "<int>")
            )
        if issubclass(kind, float):
            return float.__float__(value) if math.isfinite(value) else float.__repr__(value)
        if issubclass(kind, str):
            return self.text(str.__str__(value))
        if issubclass(kind, dict):
            return self.entries(list(_first(dict.items(value))), dict.__len__(value), depth)
        if issubclass(kind, tuple) and (names := getattr(kind, "_fields", None)):
            return self.entries(list(zip(names, tuple.__iter__(value), strict=False)), len(names), depth)
        for plain in (list, tuple, set, frozenset):
            if issubclass(kind, plain):
                return self.items(list(_first(plain.__iter__(value))), plain.__len__(value), depth)
        return self.other(value, kind, depth)

    def other(self, value: Any, kind: type, depth: int) -> Any:
        if is_dataclass(kind) and not issubclass(kind, Model):
            shown = [(field.name, getattr(value, field.name, None)) for field in fields(kind) if field.repr]
            return self.entries(shown, len(shown), depth)
        return self.text(_name(value, kind))

    def text(self, text: str) -> str:
        limit = max(min(self.room, MAX_STRING), 200)
        self.room -= min(len(text), limit)
        return values.storable(text, limit)

    def items(self, items: list[object], count: int, depth: int) -> list[Any]:
        shown = []
        for item in items if depth > 0 else ():
            if self.room <= 0:
                break
            shown.append(self.read(item, depth - 1))
        return shown if len(shown) == count else [*shown, f"… {count - len(shown):,} more"]

    def entries(self, entries: list[tuple[Any, Any]], count: int, depth: int) -> dict[str, Any]:
        shown, read = {}, 0
        for key, value in entries if depth > 0 else ():
            if self.room <= 0:
                break
            shown[str(self.read(key, depth - 1))] = self.read(value, depth - 1)
            read += 1
        return shown if read == count else shown | {"…": f"{count - read:,} more"}


class _FullReader(_Reader):
    def __init__(self, room: int = MAX_CHARACTERS) -> None:
        super().__init__(room)
        self.visited: set[int] = set()

    def other(self, value: Any, kind: type, depth: int) -> Any:
        if issubclass(kind, bytes | bytearray):
            start = bytes(value[:MAX_STRING])
            return [self.text(start.decode(errors="replace")), self.text(repr(start)[2:-1])]
        attributes = {}
        if id(value) not in self.visited and not issubclass(kind, type | ModuleType | UUID | PurePath):
            self.visited.add(id(value))
            slots = [
                name
                for base in kind.__mro__
                for name, member in vars(base).items()
                if ismemberdescriptor(member)
            ]
            for name in "__dict__", *slots:
                with suppress(AttributeError):
                    attributes[name] = object.__getattribute__(value, name)
            attributes |= attributes.pop("__dict__", {})
        # Plain values come first, in case the others use up the room.
        entries = sorted(
            attributes.items(), key=lambda entry: not issubclass(type(entry[1]), str | bytes | int)
        )
        return self.entries(entries, len(entries), depth) if entries else super().other(value, kind, depth)


def _first(items: Iterable[Any]) -> Iterator[Any]:
    return islice(items, MAX_CHARACTERS // OVERHEAD)


def _name(value: Any, kind: type) -> str:
    if issubclass(kind, Model):
        key = value.__dict__.get(kind._meta.pk.attname)
        return f"<{kind._meta.label} {'(unsaved)' if key is None else key}>"
    if issubclass(kind, QuerySet):
        return f"<QuerySet of {value.model._meta.label}>"
    if issubclass(kind, date | time):
        return str(value.isoformat())
    if issubclass(kind, UUID | Decimal | timedelta | PurePath):
        return str(value)
    if issubclass(kind, Promise):
        return "<lazy value>"
    if kind in (bytes, bytearray):
        return f"<{len(value):,} bytes>"
    return f"<class {path_of(value)}>" if issubclass(kind, type) else f"<{path_of(kind)}>"
