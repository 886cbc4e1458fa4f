"""What every field can be asked, and the table of them that drives a search."""

import difflib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from jobs_lucene.conditions import EVERYTHING, Condition, any_of
from jobs_lucene.errors import BadValue, shown
from jobs_lucene.patterns import Pattern
from jobs_lucene.sql import Operand
from jobs_lucene.values import Value

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Range:
    """A range or comparison as typed. An open end is None."""

    low: str | None
    high: str | None
    include_low: bool = True
    include_high: bool = True


class Context:
    """What all the terms of one query share: the time, in the zone of its dates, and what was looked up."""

    def __init__(self, now: datetime) -> None:
        self.now = now
        self._found: dict[Callable[[], Any], Any] = {}

    def once(self, look_up: Callable[[], T]) -> T:
        if look_up not in self._found:
            self._found[look_up] = look_up()
        return self._found[look_up]


class Field:
    kind = "text"
    # Whether a leading minus belongs to the value, rather than negating it.
    signed = False
    # Whether its values are often pasted, so that any backslash in one may be text.
    pasted = False

    def __init__(self, help: str = "", *, sort: Operand = "pk", nullable: bool = True) -> None:
        self.help = help
        self.sort = sort
        self.nullable = nullable

    def is_set(self) -> Condition:
        return EVERYTHING

    def fits(self, pattern: Pattern, value: Value) -> Condition:
        """The condition for one of the patterns that a value may stand for."""
        raise NotImplementedError

    def match(self, value: Value, context: Context) -> Condition:
        return any_of(self.fits(pattern, value) for pattern in value.patterns(pasted=self.pasted))

    def resolve(self, asked: Value | Range, context: Context) -> tuple[Condition, str | None]:
        """The condition, and how the value was read if that is not how it was typed."""
        if isinstance(asked, Range):
            raise BadValue(
                "This field is text, which takes no range", "Use a wildcard, or put the text in quotes."
            )
        if asked.means_set:
            return self.is_set(), None
        return ~self.is_set() if asked.means_unset else self.match(asked, context), None

    def at(self, path: str) -> "Field | None":
        """The field that is written `name.path`."""
        return None

    def suggestions(self, context: Context) -> Iterable[str]:
        """Values to offer while someone types, as query text."""
        return ()


class Fields:
    """The fields by name, the one that a bare term searches, and the one that a bare range is on."""

    def __init__(self, named: Mapping[str, Field], *, default: Field, range_on: str) -> None:
        self.named = named
        self.default = default
        self.range_on = range_on

    def find(self, name: str) -> Field | None:
        head, dot, path = name.partition(".")
        field = self.named.get(head.lower())
        return field.at(path) if field and dot else field

    def unknown(self, name: str) -> BadValue:
        nearest = difflib.get_close_matches(name[:100].lower(), self.named, n=1)
        nearest = nearest or [known for known in self.named if name.lower() in known]
        advice = f"Did you mean {nearest[0]}?" if nearest else f"The fields are {', '.join(self.named)}."
        return BadValue(f"There is no field {shown(name)}", f"{advice} Text with a colon goes in quotes.")
