"""A handler's arguments on their way to JSON and back.

A job records which of its arguments were converted, and only those are converted back. So a handler gets
what its caller passed even if its annotations say something else.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from inspect import Parameter
from typing import Any

import msgspec

from jobs import masking
from jobs.core import values
from jobs.core.specs import Call
from jobs.declaring import annotations, conversion, rows
from jobs.declaring.signatures import POSITIONAL, Accepted, accepted_by, result_type
from jobs.errors import InvalidInput, PermanentError

# The key that lists the converted arguments: in a job's metadata, or in the kwargs of a child work item.
TYPED = "jobs.typed"
# An argument's position or keyword.
Place = int | str


class Parameters:
    """What one handler takes. It is worked out on first use, when the annotations' names all exist."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self._name = name
        self._function = function
        self._fitting_shapes: set[tuple[object, ...]] = set()

    @cached_property
    def accepted(self) -> Accepted:
        return accepted_by(self._function)

    @cached_property
    def secret_positions(self) -> list[int]:
        positions = masking.secret_positions(self.accepted.signature)
        if self.accepted.is_certain or not positions:
            return positions
        # A wrapper may supply leading arguments, which moves a secret forward.
        return [~0] if min(positions) < 0 else list(range(max(positions) + 1))

    @cached_property
    def has_models(self) -> bool:
        return any(annotations.mentions(each, annotations.is_model) for each in self._types.values())

    @cached_property
    def result_type(self) -> Any:
        return result_type(self._function)

    @cached_property
    def _types(self) -> dict[str, Any]:
        types = {}
        for name, parameter in self.accepted.signature.parameters.items():
            annotation = annotations.resolve(parameter.annotation, self.accepted.namespace)
            types[name] = annotations.optional(annotation) if parameter.default is None else annotation
        return types

    @cached_property
    def _converted(self) -> set[str]:
        return {name for name, annotation in self._types.items() if annotations.needs_conversion(annotation)}

    def is_method_of(self, owner: type) -> bool:
        """Whether it was defined in this class with a parameter that an instance would fill."""
        scope = self._function.__qualname__.rpartition(".")[0]
        is_inside = any(base.__qualname__ == scope for base in owner.__mro__)
        takes_one = any(each.kind in POSITIONAL for each in self.accepted.signature.parameters.values())
        return is_inside and takes_one and not isinstance(self._function, staticmethod)

    def encode(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Call, Sequence[Place]]:
        """Check a call from Python. Returns it as JSON, and the places of the converted arguments."""
        self._require_fit(args, kwargs)
        if not args and not kwargs:
            return (None, None), ()
        if not self._converted:
            try:
                return as_call(args, kwargs), ()
            except InvalidInput:
                pass  # What follows finds the argument to blame.
        dumped = {place: self._dump(place, value) for place, value in _by_place(args, kwargs).items()}
        call = _call_of({place: data for place, (data, _) in dumped.items()})
        return call, [place for place, (_, is_typed) in dumped.items() if is_typed]

    def encode_child(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        """A child work item shares its job's metadata, so it lists its converted arguments itself."""
        (positional, named), typed = self.encode(args, kwargs)
        if typed:
            named = values.json_text("kwargs", {**msgspec.json.decode(named or "{}"), TYPED: typed})
        return positional, named

    def check_json(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Call, Sequence[Place]]:
        """As `encode`, for arguments that are JSON already. Each must fit its annotation."""
        fits = self._require_fit(args, kwargs)
        call, given, typed = as_call(args, kwargs), _by_place(args, kwargs), []
        # A call that does not fit is left to its wrapper, and which annotation applies is unknown.
        for place, data in given.items() if fits else ():
            name = self._parameter_at(place)
            conversion.load(self._label(name), self._types.get(name, Any), data, rows.unread)
            if name in self._converted:
                given[place] = conversion.with_field_names(self._label(name), self._types[name], data)
                typed.append(place)
        return _call_of(given) if typed else call, typed

    def convert(self, args: list[Any], kwargs: dict[str, Any], typed: Collection[Place]) -> None:
        """Turn the stored arguments at these places back into what was passed."""
        for place, data in _by_place(args, kwargs).items():
            if place in typed:
                name = self._parameter_at(place)
                try:
                    value = conversion.load(f"argument {name}", self._types.get(name, Any), data, rows.read)
                except rows.UnusableRow as error:
                    raise PermanentError(f"argument {name}: {error}") from None
                except conversion.Mismatch as error:
                    raise PermanentError(f"The stored job no longer fits its handler: {error}") from None
                if isinstance(place, int):
                    args[place] = value
                else:
                    kwargs[place] = value

    def _dump(self, place: Place, value: Any) -> tuple[Any, bool]:
        """An argument as JSON data, and whether its annotation is needed to bring it back."""
        name = self._parameter_at(place)
        label, problem = self._label(name), None
        if name in self._converted:
            data = conversion.dump(label, value)
            values.json_text(label, data)
            if (problem := conversion.why_it_changes(label, self._types[name], value, data)) is None:
                return conversion.with_field_names(label, self._types[name], data), True
        try:
            values.json_text(label, value)
        except InvalidInput as error:
            if not conversion.can_dump(value):
                raise
            raise InvalidInput(f"{problem or error} {self._advice(name, value)}") from None
        return value, False

    def _advice(self, name: str, value: Any) -> str:
        needed = annotations.annotation_for(value)
        parameter = self.accepted.signature.parameters.get(name)
        if self._types.get(name) is Any and parameter and isinstance(parameter.annotation, str):
            return f"Annotate it as `{name}: {needed}`, with that type imported when the module runs."
        if needed == annotations.describe(self._types.get(name, Any)):
            return "Correct the annotations of its fields."
        return f"Annotate it as `{name}: {needed}` to get it back as that."

    def _label(self, name: str) -> str:
        return f"{self._name}: argument {name}"

    def _parameter_at(self, place: Place) -> str:
        parameters = self.accepted.signature.parameters
        if isinstance(place, int):
            positional = [name for name, each in parameters.items() if each.kind in POSITIONAL]
            if place < len(positional):
                return positional[place]
        elif place in parameters and parameters[place].kind in (POSITIONAL[1], Parameter.KEYWORD_ONLY):
            return place
        rest = Parameter.VAR_POSITIONAL if isinstance(place, int) else Parameter.VAR_KEYWORD
        return next((name for name, each in parameters.items() if each.kind is rest), str(place))

    def _require_fit(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
        """Refuse a call that is sure to fail. False means that only a wrapper could make it fit."""
        if not isinstance(args, tuple | list):
            raise InvalidInput(f"Each job's arguments must be a tuple, such as ({values.shown(args)},).")
        if (shape := (len(args), *kwargs)) in self._fitting_shapes:
            return True
        if TYPED in kwargs:
            raise InvalidInput(f"{self._name}: the keyword {TYPED!r} is reserved.")
        try:
            self.accepted.signature.bind(*args, **kwargs)
        except TypeError as error:
            if self.accepted.is_certain:
                raise InvalidInput(f"{self._name}: {error}.") from None
            return False
        if len(self._fitting_shapes) < 100:
            self._fitting_shapes.add(shape)
        return True


def as_call(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
    positional = values.json_text("args", list(args)) if args else None
    named = values.json_text("kwargs", kwargs) if kwargs else None
    if positional and named:
        values.require_size("args with kwargs", len(positional.encode()) + len(named.encode()))
    return positional, named


def _call_of(by_place: Mapping[Place, Any]) -> Call:
    args = [data for place, data in by_place.items() if isinstance(place, int)]
    return as_call(args, {place: data for place, data in by_place.items() if isinstance(place, str)})


def _by_place(args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[Place, Any]:
    return dict([*enumerate(args), *kwargs.items()])
