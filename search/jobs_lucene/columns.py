"""Fields whose text is in a column of the model itself."""

import difflib
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from uuid import UUID

from django.db.models import Q

from jobs_lucene.conditions import EVERYTHING, NOTHING, Condition, OneOf, Where, any_of
from jobs_lucene.errors import BadValue, shown
from jobs_lucene.fields import Context, Field
from jobs_lucene.patterns import ANY, ONE, Pattern
from jobs_lucene.sql import (
    Operand,
    TextTest,
    indexed_equals,
    like,
    like_in_any_case,
    regex,
    text_order,
    uuid_text,
)
from jobs_lucene.text import fold
from jobs_lucene.values import Value, as_value

_UUID = re.compile(r"[0-9a-f]{8}(-?)[0-9a-f]{4}(?:\1[0-9a-f]{4}){2}\1[0-9a-f]{12}")
_LOWEST, _HIGHEST = str(UUID(int=0)), str(UUID(int=2**128 - 1))
_TELLING_DIGITS = 4
_LONGEST_COMPARED = 255


def _like(pattern: Pattern) -> TextTest:
    return like(pattern.like, f"^{pattern.regex(backtracks=True)}$")


class Text(Field):
    """A column that holds folded text."""

    def __init__(self, column: str, help: str = "", *, anywhere: bool = False) -> None:
        super().__init__(help, sort=text_order(column))
        self.column = column
        self.anywhere = self.pasted = anywhere

    def is_set(self) -> Condition:
        return Where(self._not_null() & ~Q((self.column, "")))

    def fits(self, pattern: Pattern, value: Value) -> Condition:
        pattern = pattern.anywhere() if self.anywhere else pattern
        return Where(self._not_null() & Q(_like(pattern).on(self.column)))

    def _not_null(self) -> Q:
        return Q((f"{self.column}__isnull", False))


class Unfolded(Field):
    """Matches anywhere inside a text that has no folded copy, in any letter case."""

    def __init__(self, text: Operand, is_set: Q, help: str = "") -> None:
        super().__init__(help, sort=text_order(text))
        self.text, self._is_set = text, is_set

    def is_set(self) -> Condition:
        return Where(self._is_set)

    def match(self, value: Value, context: Context) -> Condition:
        return any_of(self.fits(pattern, value) for pattern in value.patterns(pasted=True, folded=False))

    def fits(self, pattern: Pattern, value: Value) -> Condition:
        inside = pattern.anywhere()
        test = like_in_any_case(inside.like, "^" + inside.regex(backtracks=True, character="."))
        return Where(self._is_set & Q(test.on(self.text)))


class Exact(Text):
    """A column that is compared as it is, letter case and all."""

    def match(self, value: Value, context: Context) -> Condition:
        return any_of(self.fits(pattern, value) for pattern in value.patterns(folded=False))

    def fits(self, pattern: Pattern, value: Value) -> Condition:
        if value.quoted or pattern.is_literal:
            return Where(self._not_null() & Q(indexed_equals(self.column, pattern.text)))
        test = regex(*(rf"(?s)^{pattern.regex(backtracks=way, character='.')}\Z" for way in (True, False)))
        return Where(self._not_null() & Q(test.on(self.column)))


class Id(Field):
    kind = "id"

    def __init__(self, column: str, help: str = "", *, nullable: bool = False) -> None:
        super().__init__(help, sort=column, nullable=nullable)
        self.column = column

    def is_set(self) -> Condition:
        return Where(Q((f"{self.column}__isnull", False))) if self.nullable else EVERYTHING

    def fits(self, pattern: Pattern, value: Value) -> Condition:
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
        # An id's last digits are random, unlike its first.
        few = len(re.split(f"[{ANY}{ONE}]", pattern.text)[-1]) >= _TELLING_DIGITS
        return Where(in_range & Q(_like(pattern).on(uuid_text(self.column))), few=few)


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
        sort: Operand,
    ) -> None:
        super().__init__(help, sort=text_order(sort), nullable=False)
        self.name, self.words, self.to_q = name, words, to_q
        self.possible = frozenset(value for values in words.values() for value in values)

    def match(self, value: Value, context: Context) -> Condition:
        words = _matching(value, self.words)
        if not words:
            raise BadValue(
                f"{shown(value.text)} is not a choice here", f"Use one of {', '.join(self.words)}."
            )
        # A wildcard is about the values themselves, unless it fits only their other names.
        return self.among([word for word in words if word in self.possible] or words)

    def among(self, words: Iterable[str]) -> Condition:
        values = frozenset(value for word in words for value in self.words[word])
        return OneOf(self.name, values, self.to_q, self.possible).simplified()

    def suggestions(self, context: Context) -> Iterable[str]:
        return self.words


class Name(Field):
    """A column with so few values that `known` can list them, and the matching can be done here."""

    def __init__(self, column: str, known: Callable[[], Collection[str]], help: str = "") -> None:
        super().__init__(help, sort=text_order(column), nullable=False)
        self.column = column
        self.known = known

    def match(self, value: Value, context: Context) -> Condition:
        # The name as typed is included, since a row may take it after the names were listed.
        return self.among(_matching(value, [*context.once(self.known), value.text]))

    def among(self, names: Iterable[str]) -> Condition:
        return OneOf(self.column, frozenset(names), self._to_q).simplified()

    def nearest(self, value: Value, context: Context) -> str | None:
        """For a value that fits no known name, the one that was most likely meant."""
        known, [pattern, *_] = sorted(context.once(self.known)), value.patterns()
        if not pattern.is_literal or value.means_unset or _matching(value, known):
            return None
        # A dotted name is often given by its end alone.
        names = {fold(name).rpartition(".")[2]: name for name in known} | {fold(name): name for name in known}
        typed = pattern.text[:_LONGEST_COMPARED]
        close = difflib.get_close_matches(typed, names, n=1, cutoff=0.7)
        close = close or difflib.get_close_matches(typed.rpartition(".")[2], names, n=1, cutoff=0.7)
        close = close or sorted((name for name in names if typed in name), key=len)
        return names[close[0]] if close else None

    def suggestions(self, context: Context) -> Iterable[str]:
        return map(as_value, sorted(context.once(self.known)))

    def _to_q(self, names: frozenset[str]) -> Q:
        return Q((f"{self.column}__in", sorted(names)))


def _matching(value: Value, names: Iterable[str]) -> list[str]:
    patterns = value.patterns()
    return [name for name in names if any(pattern.matches(name) for pattern in patterns)]
