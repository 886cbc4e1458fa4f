"""Python values as plain JSON, and back again by their annotations.

msgspec converts each single value. Containers are walked here, because msgspec takes no union of two types
that JSON spells alike, such as `date | datetime`, and reads no rows.
"""

import dataclasses
import typing
from collections import abc
from collections.abc import Callable
from datetime import date, time
from decimal import Decimal
from types import NoneType
from typing import Any, Literal, Union

import msgspec
from django.core.exceptions import ValidationError
from django.db import router
from django.db.models import Model
from django.utils.functional import Promise

from jobs.core import values
from jobs.declaring.annotations import (
    LISTS,
    MAPPINGS,
    PLAIN,
    SCALARS,
    SETS,
    bare,
    describe,
    fields_of,
    is_model,
    is_subclass,
    needs_conversion,
    parts,
)
from jobs.errors import InvalidInput

# Gives the instance of a model that has this key.
GetRow = Callable[[type[Model], Any], Model]


class Mismatch(InvalidInput):
    """JSON that does not fit its annotation."""


class UnusableRow(InvalidInput):
    """A model instance that cannot be read by its key: it is unsaved, deleted or in another database."""


def dump(name: str, value: Any) -> Any:
    """The value as plain JSON data."""
    try:
        return msgspec.to_builtins(value, enc_hook=_dump_other, str_keys=True)
    except RecursionError:
        raise InvalidInput(f"{name} is nested more than {values.MAX_JSON_DEPTH} levels deep.") from None
    except UnusableRow as error:
        raise UnusableRow(f"{name} {error}.") from None
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"{name} is not JSON: {error}.") from None


def load(name: str, annotation: Any, data: Any, get_row: GetRow) -> Any:
    """JSON data as the annotated type. An annotation that is not understood takes any data as it is."""
    kind, inner = parts(annotation)
    if kind is Union:
        return _load_union(name, inner, data, get_row)
    if kind is Literal or kind in PLAIN or is_subclass(kind, SCALARS):
        try:
            loaded = msgspec.convert(data, annotation if kind in PLAIN else bare(annotation))
        except (msgspec.ValidationError, TypeError) as error:
            # msgspec may quote the value, which may be a secret.
            problem = str(error).replace(repr(data), "").strip().replace("`", "")
            raise Mismatch(f"{name} must be {describe(annotation)} ({problem}).") from None
        return data if kind in PLAIN else loaded
    if is_model(kind):
        return get_row(kind, _load_key(name, kind, data))
    if fields := fields_of(kind):
        return _load_record(name, kind, fields, data, get_row)
    if kind in MAPPINGS:
        keys, items = inner if len(inner) == 2 else (Any, Any)
        return {
            _load_dict_key(name, keys, key, get_row): load(
                f"{name}[{values.shown(key)}]", items, item, get_row
            )
            for key, item in _require(name, data, dict, "an object").items()
        }
    if kind in LISTS or kind in SETS or kind is tuple:
        _require(name, data, (list, tuple), "a list")
        if kind is not tuple or not inner or inner[-1] is ...:
            inner = (inner or (Any,))[:1] * len(data)
        if len(inner) != len(data):
            raise Mismatch(f"{name} must have {len(inner)} entries, not {len(data):,}.")
        loaded = [load(f"{name}[{n}]", inner[n], item, get_row) for n, item in enumerate(data)]
        try:
            return loaded if kind in LISTS else kind(loaded) if kind in (tuple, frozenset) else set(loaded)
        except TypeError:
            raise Mismatch(f"{name} holds a value that cannot be in a set.") from None
    return data


def read_row(model: type[Model], key: Any) -> Model:
    # From the primary: a replica may not have the row yet.
    row = model._base_manager.using(router.db_for_write(model)).filter(pk=key).first()
    if row is None:
        raise UnusableRow(f"The {model._meta.label} with the key {key} no longer exists.")
    return row


def unread_row(model: type[Model], key: Any) -> Model:
    """An instance that has only its key, for checks that must not query."""
    row = model.__new__(model)
    row.pk = key
    return row


def why_it_changes(name: str, annotation: Any, value: Any, data: Any) -> str | None:
    """Why `value`, dumped as `data`, would not come back as it is; None if it would."""
    try:
        loaded = load(name, annotation, data, unread_row)
    except Mismatch as error:
        return str(error)
    return None if _is_same(value, loaded) else f"{name} would not come back as the same type."


def _is_same(original: Any, loaded: Any) -> bool:
    """Whether a value has come back with its type. Text, numbers and tuples may come back as plain JSON."""
    if isinstance(loaded, Model):
        return isinstance(original, type(loaded)._meta.concrete_model or ()) and original.pk == loaded.pk
    if isinstance(loaded, list | tuple):
        sources = tuple if isinstance(loaded, tuple) else (list, tuple)
        return isinstance(original, sources) and _all_same(original, loaded)
    if isinstance(loaded, dict):
        return (
            isinstance(original, dict)
            and _all_same(original.keys(), loaded.keys())
            and _all_same(original.values(), loaded.values())
        )
    if isinstance(loaded, set | frozenset):
        return isinstance(original, set | frozenset) and original == loaded
    if dataclasses.is_dataclass(loaded):
        names = [field.name for field in dataclasses.fields(loaded)]
        return type(original) is type(loaded) and all(
            _is_same(getattr(original, name), getattr(loaded, name)) for name in names
        )
    if isinstance(loaded, str) and isinstance(original, Promise):
        return True
    # An hour that the clocks repeat equals no time in another zone, and a NaN equals nothing.
    return isinstance(original, type(loaded)) and (original == loaded or str(original) == str(loaded))


def _dump_other(value: Any) -> Any:
    if isinstance(value, Model):
        model = value.__class__
        if value.pk is None or value._state.adding:
            raise UnusableRow(f"holds a {model.__name__} that has not been saved")
        if router.db_for_write(model, instance=value) != router.db_for_write(model):
            raise UnusableRow(f"holds a {model.__name__} from the database {value._state.db!r}; pass its key")
        return value.pk
    if isinstance(value, date | time):  # A subclass, such as a test's frozen clock gives.
        return value.isoformat()
    return values.as_builtin(value)


def _require(name: str, data: Any, kinds: type | tuple[type, ...], expected: str) -> Any:
    if not isinstance(data, kinds):
        raise Mismatch(f"{name} must be {expected}, not {describe(type(data))}.")
    return data


def _load_union(name: str, members: tuple[Any, ...], data: Any, get_row: GetRow) -> Any:
    if data is None and NoneType in members:
        return None
    members = tuple(member for member in members if member is not NoneType)
    if len(members) == 1:
        return load(name, members[0], data, get_row)

    def turn(member: Any) -> int:
        # `UUID` before `str`, which would take anything. A Decimal is stored as text, so a number is not one.
        if bare(member) is Decimal and not isinstance(data, str):
            return 2
        return 0 if needs_conversion(member) else 1

    for member in sorted(members, key=turn):
        try:
            return load(name, member, data, get_row)
        except Mismatch:
            continue
    raise Mismatch(f"{name} must be {' | '.join(describe(member) for member in members)}.")


def _load_key(name: str, model: type[Model], data: Any) -> Any:
    field: Any = model._meta.pk
    try:
        if data is None or isinstance(data, bool | float | dict):
            raise TypeError
        if isinstance(data, list | tuple):  # A composite key.
            return tuple(part.to_python(each) for part, each in zip(field.fields, data, strict=True))
        return field.to_python(data)
    except (ValidationError, TypeError, ValueError, AttributeError):
        raise Mismatch(f"{name} must be the key of a {model.__name__}.") from None


def _load_dict_key(name: str, annotation: Any, key: str, get_row: GetRow) -> Any:
    try:
        return load(f"a key of {name}", annotation, key, get_row)
    except Mismatch:
        if not key.removeprefix("-").isdecimal() or len(key) > values.MAX_TEXT:
            raise
        return load(f"a key of {name}", annotation, int(key), get_row)


def _load_record(name: str, kind: Any, fields: dict[str, Any], data: Any, get_row: GetRow) -> Any:
    """A dataclass, a TypedDict or a named tuple."""
    if is_subclass(kind, tuple) and len(_require(name, data, (list, tuple), "a list")) <= len(fields):
        data = dict(zip(fields, data, strict=False))
    unknown = (
        _require(name, data, dict, f"an object with the fields of {kind.__name__}").keys() - fields.keys()
    )
    if unknown and not typing.is_typeddict(kind):
        raise Mismatch(f"{name} has the field {values.shown(min(unknown))}, which {kind.__name__} does not.")
    if missing := getattr(kind, "__required_keys__", set()) - data.keys():
        raise Mismatch(f"{name} lacks the field {min(missing)!r}.")
    loaded = {key: load(f"{name}.{key}", fields.get(key, Any), item, get_row) for key, item in data.items()}
    later = {key: loaded.pop(key) for key in list(loaded) if not _is_passed_to_init(kind, key)}
    try:
        record = kind(**loaded)
    except (TypeError, ValueError) as error:
        raise Mismatch(f"{name} is not a valid {kind.__name__}: {error}.") from None
    for key, item in later.items():
        object.__setattr__(record, key, item)
    return record


def _is_passed_to_init(kind: Any, key: str) -> bool:
    return not dataclasses.is_dataclass(kind) or kind.__dataclass_fields__[key].init


def _all_same(originals: abc.Collection[Any], loaded: abc.Collection[Any]) -> bool:
    return len(originals) == len(loaded) and all(map(_is_same, originals, loaded))
