"""Fields whose text is in a column of the model itself."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any
from uuid import UUID

from django.db.models import Q

from jobs_lucene.conditions import EVERYTHING, NOTHING, OTHERS, Condition, OneOf, Where
from jobs_lucene.errors import BadValue, shown
from jobs_lucene.fields import Context, Field, Range
from jobs_lucene.patterns import ANY, ONE, Pattern, Value
from jobs_lucene.sql import Like, text_order, uuid_text

_UUID = re.compile(r"[0-9a-f]{8}(-?)[0-9a-f]{4}(?:\1[0-9a-f]{4}){2}\1[0-9a-f]{12}")
_LOWEST, _HIGHEST = str(UUID(int=0)), str(UUID(int=2**128 - 1))


def _like(pattern: Pattern) -> Like:
    return Like(pattern.like, f"^{pattern.regex(backtracks=True)}$")


class Text(Field):
    """A column that holds folded text."""

    def __init__(self, column: str, help: str = "", *, anywhere: bool = False) -> None:
        super().__init__(help, sort=text_order(column))
        self.column = column
        self.anywhere = anywhere

    def is_set(self) -> Condition:
        return Where(self._not_null() & ~Q((self.column, "")))

    def match(self, value: Value) -> Condition:
        pattern = value.pattern.anywhere() if self.anywhere else value.pattern
        return Where(self._not_null() & Q(_like(pattern).on(self.column)))

    def _not_null(self) -> Q:
        return Q((f"{self.column}__isnull", False))


class Exact(Text):
    """A column that is compared as it is, letter case and all."""

    def match(self, value: Value) -> Condition:
        if not value.pattern.is_literal:
            raise BadValue("This field takes no wildcards", "Put the whole value in quotes.")
        return Where(self._not_null() & Q((self.column, value.text)))


class Id(Field):
    kind = "id"

    def __init__(self, column: str, help: str = "", *, nullable: bool = False) -> None:
        super().__init__(help, sort=column, nullable=nullable)
        self.column = column

    def is_set(self) -> Condition:
        return Where(Q((f"{self.column}__isnull", False))) if self.nullable else EVERYTHING

    def match(self, value: Value) -> Condition:
        pattern = value.pattern
        if _UUID.fullmatch(pattern.text):
            return Where(Q((self.column, UUID(pattern.text))), few=True)
        if pattern.is_literal or not re.fullmatch(f"[0-9a-f{ANY}{ONE}-]+", pattern.text):
            return NOTHING
        # The digits before the first wildcard are a range of the index.
        start = re.split(f"[{ANY}{ONE}]", pattern.text)[0]
        ends = [start + end[len(start) :] for end in (_LOWEST, _HIGHEST)]
        if not _UUID.fullmatch(ends[0]):
            return NOTHING
        low, high = map(UUID, ends)
        tests = [("isnull", False), ("gte", low), ("lte", high)]
        in_range = Q(*((f"{self.column}__{lookup}", operand) for lookup, operand in tests))
        return Where(in_range & Q(_like(pattern).on(uuid_text(self.column))))


class Choice(Field):
    """One of a fixed set of values. `words` maps each thing that may be typed to those that it means."""

    kind = "choice"

    def __init__(
        self,
        name: str,
        words: Mapping[str, Collection[str]],
        to_q: Callable[[frozenset[str]], Q],
        help: str = "",
        *,
        sort: Any,
    ) -> None:
        super().__init__(help, sort=text_order(sort), nullable=False)
        self.words = words
        possible = frozenset(value for values in words.values() for value in values)
        self.all = OneOf(name, possible, possible, to_q)

    def match(self, value: Value) -> Condition:
        pattern = value.pattern
        words = [word for word in self.words if pattern.matches(word)]
        if not words:
            raise BadValue(
                f"{shown(value.text)} is not a choice here", f"Use one of {', '.join(self.words)}."
            )
        # A wildcard is about the values themselves, unless it fits only their other names.
        words = [word for word in words if word in self.all.possible] or words
        return self.all.with_values(frozenset(value for word in words for value in self.words[word]))

    def suggestions(self, context: Context) -> Iterable[str]:
        return self.words


class Name(Field):
    """A column with so few values that `known` can list them, and the matching can be done here."""

    def __init__(self, column: str, known: Callable[[Context], Iterable[str]], help: str = "") -> None:
        super().__init__(help, sort=text_order(column), nullable=False)
        self.column = column
        self.known = known

    def resolve(self, asked: Value | Range, context: Context) -> tuple[Condition, str | None]:
        if isinstance(asked, Range) or asked.means_set or asked.means_unset:
            return super().resolve(asked, context)
        return self.among(filter(asked.pattern.matches, self.known(context)), context), None

    def among(self, names: Iterable[str], context: Context) -> Condition:
        known = frozenset(self.known(context))

        def to_q(values: frozenset[str]) -> Q:
            if OTHERS in values:
                return ~Q((f"{self.column}__in", sorted(known - values)))
            return Q((f"{self.column}__in", sorted(values)))

        choice = OneOf(self.column, frozenset(), known | {OTHERS}, to_q)
        return choice.with_values(known.intersection(names))

    def suggestions(self, context: Context) -> Iterable[str]:
        return sorted(self.known(context))
