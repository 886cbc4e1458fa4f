"""Reads type annotations, however loose, and writes them in messages."""

import dataclasses
import typing
from collections import abc
from collections.abc import Callable
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cache
from inspect import Parameter
from sys import modules
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin
from uuid import UUID

import msgspec
from django.db.models import Model
from django.utils.functional import Promise

PLAIN = (str, int, float, bool, NoneType)
SCALARS = (UUID, date, time, timedelta, Decimal, Enum, bytes, msgspec.Struct)
LISTS = (list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable)
SETS = (set, frozenset, abc.Set, abc.MutableSet)
MAPPINGS = (dict, abc.Mapping, abc.MutableMapping)


def resolve(annotation: Any, namespace: dict[str, Any]) -> Any:
    """An annotation as a type. One that is missing or cannot be evaluated says nothing, like `Any`."""
    if annotation is Parameter.empty:
        return Any
    holder = SimpleNamespace(__annotations__={"it": annotation})
    try:
        return typing.get_type_hints(holder, namespace, include_extras=True)["it"]
    except Exception:
        return Any


def optional(annotation: Any) -> Any:
    """What `x: int = None` means."""
    try:
        return annotation if annotation is Any else Union[annotation, None]  # noqa: UP007
    except TypeError:
        return Any


def bare(annotation: Any) -> Any:
    """The type behind aliases and `Annotated`."""
    while True:
        if get_origin(annotation) in (Annotated, typing.Required, typing.NotRequired, typing.Final):
            annotation = get_args(annotation)[0]
        elif isinstance(annotation, typing.NewType):
            annotation = annotation.__supertype__
        elif type(annotation).__name__ == "TypeAliasType":
            annotation = annotation.__value__
        else:
            return NoneType if annotation is None else annotation


def parts(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    annotation = bare(annotation)
    kind = get_origin(annotation) or annotation
    return Union if kind is UnionType else kind, get_args(annotation)


def fields_of(kind: Any, arguments: tuple[Any, ...] = ()) -> dict[str, Any]:
    """The annotations of a record's fields. `arguments` are those of a generic one, as in `Page[UUID]`."""
    is_record = isinstance(kind, type) and (dataclasses.is_dataclass(kind) or typing.is_typeddict(kind))
    fields = _annotated_fields(kind) if is_record or is_named_tuple(kind) else {}
    if not (fields and arguments):
        return fields
    given = dict(zip(getattr(kind, "__parameters__", ()), arguments, strict=False))
    return {name: _filled_in(annotation, given) for name, annotation in fields.items()}


def _filled_in(annotation: Any, given: dict[Any, Any]) -> Any:
    if isinstance(annotation, typing.TypeVar):
        return given.get(annotation, Any)
    if get_origin(annotation) and (variables := getattr(annotation, "__parameters__", ())):
        return annotation[tuple(given.get(each, Any) for each in variables)]
    return annotation


def is_named_tuple(kind: Any) -> bool:
    return is_subclass(kind, tuple) and hasattr(kind, "_fields")


def is_subclass(kind: Any, bases: type | tuple[type, ...]) -> bool:
    return isinstance(kind, type) and issubclass(kind, bases)


def is_model(kind: Any) -> bool:
    return is_subclass(kind, Model) and kind is not Model and not kind._meta.abstract


def mentions(annotation: Any, test: Callable[[Any], bool], seen: tuple[Any, ...] = ()) -> bool:
    """Whether any type within the annotation passes the test."""
    if annotation in seen:
        return False
    kind, inner = parts(annotation)
    if kind is Literal:
        inner = tuple(type(choice) for choice in inner)
    if kind in MAPPINGS and inner[:1] == (int,):
        inner = (*inner, tuple)  # Its keys need converting, like a tuple.
    inner = (*inner, *fields_of(kind).values())
    return test(kind) or any(mentions(each, test, (*seen, annotation)) for each in inner)


def needs_conversion(annotation: Any) -> bool:
    return mentions(annotation, _is_beyond_json)


def describe(annotation: Any) -> str:
    if isinstance(annotation, type):
        return "None" if annotation is NoneType else annotation.__name__
    kind, inner = parts(annotation)
    if kind is Union:
        return " | ".join(describe(each) for each in inner)
    if kind is Literal:
        return " or ".join(repr(choice) for choice in inner)
    name = getattr(kind, "__name__", "...")
    return f"{name}[{', '.join(describe(each) for each in inner)}]" if inner else name


def annotation_for(value: Any) -> str:
    """The annotation that would bring this value back, as it would be written."""

    def either(items: abc.Iterable[Any]) -> str:
        return " | ".join(dict.fromkeys(annotation_for(item) for item in items)) or "Any"

    if isinstance(value, dict):
        return f"dict[{either(value)}, {either(value.values())}]"
    if type(value) in (list, set, frozenset, tuple):
        return f"{type(value).__name__}[{either(value)}{', ...' if isinstance(value, tuple) else ''}]"
    return describe(str if isinstance(value, Promise) else value.__class__)


def _is_beyond_json(kind: Any) -> bool:
    return (
        is_subclass(kind, (*SCALARS, tuple))
        or kind in SETS
        or is_model(kind)
        or dataclasses.is_dataclass(kind)
    )


@cache
def _annotated_fields(kind: Any) -> dict[str, Any]:
    annotations = {}
    for base in reversed(kind.__mro__):
        namespace = {**getattr(modules.get(base.__module__), "__dict__", {}), base.__name__: base}
        for name, annotation in getattr(base, "__annotations__", {}).items():
            annotations[name] = resolve(annotation, namespace)
    if not dataclasses.is_dataclass(kind):
        return {name: annotations.get(name, Any) for name in getattr(kind, "_fields", annotations)}
    return {
        field.name: optional(annotations[field.name]) if field.default is None else annotations[field.name]
        for field in dataclasses.fields(kind)
    }
