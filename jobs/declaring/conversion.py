"""Python values as plain JSON, and back again by their annotations.

msgspec converts each single value. Containers are walked here, because msgspec takes no union of two types
that JSON spells alike, such as `date | datetime`, and reads no rows.
"""

import dataclasses
import typing
from collections.abc import Collection, Sequence
from datetime import date, time
from decimal import Decimal
from enum import Enum
from types import NoneType
from typing import Any, Literal, Union

import msgspec
from django.core.exceptions import ObjectDoesNotExist, ValidationError
from django.db.models import Model
from django.utils.functional import Promise

from jobs.core import values
from jobs.declaring import rows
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
    is_named_tuple,
    is_subclass,
    mentions,
    needs_conversion,
    parts,
)
from jobs.declaring.rows import GetRows, UnusableRow
from jobs.errors import InvalidInput


class Mismatch(InvalidInput):
    """JSON that does not fit its annotation."""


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


def can_dump(value: Any) -> bool:
    """Whether the right annotation would let the value be stored."""
    try:
        values.json_text("it", dump("it", value))
    except InvalidInput as error:
        return isinstance(error, UnusableRow)
    return True


def load(name: str, annotation: Any, data: Any, get_rows: GetRows) -> Any:
    """JSON data as the annotated type. An annotation that is not understood takes any data as it is."""
    kind, inner = parts(annotation)
    if kind is Union:
        return _load_union(name, inner, data, get_rows)
    if kind is Literal or kind in PLAIN or is_subclass(kind, SCALARS):
        try:
            loaded = msgspec.convert(data, annotation if kind in PLAIN else bare(annotation))
        except (msgspec.ValidationError, TypeError) as error:
            # msgspec may quote the value, which may be a secret.
            problem = str(error).replace(repr(data), "").strip().replace("`", "")
            if is_subclass(kind, Enum):
                problem = f"one of {values.shown([member.value for member in kind])}"
            raise Mismatch(f"{name} must be {describe(annotation)} ({problem}).") from None
        return data if kind in PLAIN else loaded
    if is_model(kind):
        return _load_rows(name, kind, [data], get_rows)[0]
    if (fields := fields_of(kind, inner)) or dataclasses.is_dataclass(kind):
        return _load_record(name, kind, fields, data, get_rows)
    if kind in MAPPINGS:
        return _load_dict(name, inner, _require(name, data, dict, "an object"), get_rows)
    if kind in LISTS or kind in SETS or kind is tuple:
        return _load_collection(name, kind, inner, _require(name, data, (list, tuple), "a list"), get_rows)
    return data


def why_it_changes(name: str, annotation: Any, value: Any, data: Any) -> str | None:
    """Why `value`, dumped as `data`, would not come back as it is; None if it would."""
    try:
        loaded = load(name, annotation, data, rows.unread)
    except Mismatch as error:
        return str(error)
    return None if is_same(value, loaded) else f"{name} would not come back as the same type."


def with_field_names(name: str, annotation: Any, data: Any) -> Any:
    """Data that fits the annotation, with each named tuple as an object: secrets are found by name."""
    if not mentions(annotation, is_named_tuple):
        return data
    loaded = load(name, annotation, data, rows.unread)
    named = dump(name, _as_objects(loaded))
    # In a union, another member may take the same object.
    return data if why_it_changes(name, annotation, loaded, named) else named


def _as_objects(value: Any) -> Any:
    if is_named_tuple(type(value)):
        value = value._asdict()
    elif dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: _as_objects(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_as_objects(inner) for inner in value]
    return value


def is_same(original: Any, loaded: Any) -> bool:
    """Whether a value has come back with its type. A tuple may come back as a list, as JSON always has it."""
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
            is_same(getattr(original, name), getattr(loaded, name)) for name in names
        )
    if isinstance(loaded, str) and isinstance(original, Promise):
        return True
    # An hour that the clocks repeat equals no time in another zone, and a NaN equals nothing.
    return isinstance(original, type(loaded)) and (original == loaded or str(original) == str(loaded))


def _dump_other(value: Any) -> Any:
    if isinstance(value, Model):
        return rows.key_of(value)
    if isinstance(value, date | time):  # A subclass, such as a test's frozen clock gives.
        return value.isoformat()
    return values.as_builtin(value)


def _require(name: str, data: Any, kinds: type | tuple[type, ...], expected: str) -> Any:
    if not isinstance(data, kinds):
        raise Mismatch(f"{name} must be {expected}, not {describe(type(data))}.")
    return data


def _load_union(name: str, members: tuple[Any, ...], data: Any, get_rows: GetRows) -> Any:
    if data is None and NoneType in members:
        return None
    members = tuple(member for member in members if member is not NoneType)
    if len(members) == 1:
        return load(name, members[0], data, get_rows)

    def turn(member: Any) -> int:
        # `UUID` before `str`, which would take anything. A Decimal is stored as text, so a number is not one.
        if bare(member) is Decimal and not isinstance(data, str):
            return 2
        return 0 if needs_conversion(member) else 1

    for member in sorted(members, key=turn):
        try:
            return load(name, member, data, get_rows)
        except Mismatch:
            continue
    raise Mismatch(f"{name} must be {' | '.join(describe(member) for member in members)}.")


def _load_rows(name: str, model: type[Model], data: Sequence[Any], get_rows: GetRows) -> list[Model]:
    keys = [rows.parse_key(model, each) for each in data]
    if None in keys:
        raise Mismatch(f"{name} must be the key of a {model.__name__}.")
    return get_rows(model, keys)


def _load_collection(
    name: str, kind: Any, inner: Sequence[Any], data: Sequence[Any], get_rows: GetRows
) -> Any:
    if kind is tuple and inner and inner[-1] is not ...:
        if len(inner) != len(data):
            raise Mismatch(f"{name} must have {len(inner)} entries, not {len(data):,}.")
        return tuple(load(f"{name}[{n}]", inner[n], item, get_rows) for n, item in enumerate(data))
    each: Any = inner[0] if inner else Any
    if is_model(each):
        loaded = _load_rows(f"{name}[...]", each, data, get_rows)
    else:
        loaded = [load(f"{name}[{n}]", each, item, get_rows) for n, item in enumerate(data)]
    if kind in LISTS:
        return loaded
    try:
        return kind(loaded) if kind in (tuple, frozenset) else set(loaded)
    except TypeError:
        raise Mismatch(f"{name} holds a value that cannot be in a set.") from None


def _load_dict(name: str, inner: Sequence[Any], data: dict[str, Any], get_rows: GetRows) -> dict[Any, Any]:
    key_type, item_type = inner if len(inner) == 2 else (Any, Any)
    keys = [_load_dict_key(name, key_type, key, get_rows) for key in data]
    items = [load(f"{name}[{values.shown(key)}]", item_type, item, get_rows) for key, item in data.items()]
    return dict(zip(keys, items, strict=True))


def _load_dict_key(name: str, annotation: Any, key: str, get_rows: GetRows) -> Any:
    try:
        return load(f"a key of {name}", annotation, key, get_rows)
    except Mismatch:
        if not key.removeprefix("-").isdecimal() or len(key) > values.MAX_TEXT:
            raise
        return load(f"a key of {name}", annotation, int(key), get_rows)


def _load_record(name: str, kind: Any, fields: dict[str, Any], data: Any, get_rows: GetRows) -> Any:
    """A dataclass, a TypedDict or a named tuple."""
    if is_named_tuple(kind) and isinstance(data, list | tuple) and len(data) <= len(fields):
        data = dict(zip(fields, data, strict=False))
    _require(name, data, dict, f"an object with the fields of {kind.__name__}")
    unknown = data.keys() - fields.keys()
    if unknown and not typing.is_typeddict(kind):
        raise Mismatch(f"{name} has the field {values.shown(min(unknown))}, which {kind.__name__} does not.")
    # A TypedDict cannot see NotRequired in an annotation that is still text.
    absent = getattr(kind, "__required_keys__", set()) - data.keys()
    if missing := [key for key in absent if typing.get_origin(fields[key]) is not typing.NotRequired]:
        raise Mismatch(f"{name} lacks the field {min(missing)!r}.")
    loaded = {key: load(f"{name}.{key}", fields.get(key, Any), item, get_rows) for key, item in data.items()}
    later = {key: loaded.pop(key) for key in list(loaded) if not _is_passed_to_init(kind, key)}
    try:
        record = kind(**loaded)
    except (TypeError, ValueError, AssertionError, ValidationError, ObjectDoesNotExist) as error:
        raise Mismatch(f"{name} is not a valid {kind.__name__}: {error}.") from None
    for key, item in later.items():
        object.__setattr__(record, key, item)
    return record


def _is_passed_to_init(kind: Any, key: str) -> bool:
    return not dataclasses.is_dataclass(kind) or kind.__dataclass_fields__[key].init


def _all_same(originals: Collection[Any], loaded: Collection[Any]) -> bool:
    return len(originals) == len(loaded) and all(map(is_same, originals, loaded))
