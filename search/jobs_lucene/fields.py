"""What every field can be asked, and the table of them that drives a search."""

import difflib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from jobs_lucene.conditions import EVERYTHING, Condition
from jobs_lucene.errors import BadValue, shown
from jobs_lucene.patterns import Value

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Range:
    """A range or comparison as typed. An open end is None."""

    low: str | None
    high: str | None
    include_low: bool = True
    include_high: bool = True


class Context:
    """What all the terms of one query share: the time, and whatever was looked up for them."""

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

    def __init__(self, help: str = "", *, sort: Any = None, nullable: bool = True) -> None:
        """`sort` is the ORM name or expression to order by."""
        self.help = help
        self.sort = sort
        self.nullable = nullable

    def is_set(self) -> Condition:
        return EVERYTHING

    def match(self, value: Value) -> Condition:
        raise NotImplementedError

    def resolve(self, asked: Value | Range, context: Context) -> tuple[Condition, str | None]:
        """The condition, and how the value was read if that is not how it was typed."""
        if isinstance(asked, Range):
            raise BadValue(
                "This field is text, which takes no range", "Use a wildcard, or put the text in quotes."
            )
        if asked.means_set:
            return self.is_set(), None
        return ~self.is_set() if asked.means_unset else self.match(asked), None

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
