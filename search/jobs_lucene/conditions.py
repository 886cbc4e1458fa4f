"""What a query asks for, in a form that can be examined before it becomes an ORM filter.

Negation is pushed down to the leaves, and every leaf is true or false, never SQL's NULL.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Self, TypeAlias

from django.db.models import Q

from jobs_lucene.sql import TextTest


@dataclass(frozen=True, slots=True)
class Where:
    """A filter on the model. `column` is named if it is a plain range, `few` if few rows can match."""

    q: Q
    column: str | None = None
    few: bool = False

    def __invert__(self) -> "Where":
        return Where(~self.q)


@dataclass(frozen=True, slots=True)
class OneOf:
    """`name` has one of `values`, or if `negated` any other.

    Where all the `possible` values are known, a negation lists the rest instead.
    """

    name: str
    values: frozenset[str]
    to_q: Callable[[frozenset[str]], Q] = field(compare=False)
    possible: frozenset[str] | None = None
    negated: bool = False

    def __invert__(self) -> "Condition":
        return self._complement().simplified()

    def __and__(self, other: Self) -> Self:
        if self.negated and other.negated:
            return replace(self, values=self.values | other.values)
        listed, rest = (other, self) if self.negated else (self, other)
        return replace(listed, values=frozenset(filter(rest.admits, listed.values)))

    def __or__(self, other: Self) -> Self:
        return (self._complement() & other._complement())._complement()

    @property
    def q(self) -> Q:
        return ~self.to_q(self.values) if self.negated else self.to_q(self.values)

    def admits(self, value: str) -> bool:
        return (value in self.values) != self.negated

    def simplified(self) -> "Condition":
        if not self.values:
            return EVERYTHING if self.negated else NOTHING
        return EVERYTHING if self.values == self.possible else self

    def _complement(self) -> Self:
        if self.possible is None:
            return replace(self, negated=not self.negated)
        return replace(self, values=self.possible - self.values)


@dataclass(frozen=True, slots=True)
class InText:
    """A match in the side table of searchable text, where a row with no text has no row.

    `inside` is text that every match contains, if that is known.
    """

    test: TextTest
    negated: bool = False
    inside: str = field(default="", compare=False)

    def __invert__(self) -> Self:
        return replace(self, negated=not self.negated, inside="")


@dataclass(frozen=True, slots=True)
class AllOf:
    parts: tuple["Condition", ...]

    def __invert__(self) -> "Condition":
        return any_of(~part for part in self.parts)


@dataclass(frozen=True, slots=True)
class AnyOf:
    parts: tuple["Condition", ...]

    def __invert__(self) -> "Condition":
        return all_of(~part for part in self.parts)


Leaf: TypeAlias = Where | OneOf | InText
Condition: TypeAlias = Leaf | AllOf | AnyOf
EVERYTHING = AllOf(())
NOTHING = AnyOf(())


def all_of(parts: Iterable[Condition]) -> Condition:
    return _join(AllOf, parts, operator.and_, NOTHING)


def any_of(parts: Iterable[Condition]) -> Condition:
    return _join(AnyOf, parts, operator.or_, EVERYTHING)


def conjuncts(condition: Condition) -> tuple[Condition, ...]:
    return condition.parts if isinstance(condition, AllOf) else (condition,)


def split(condition: Condition, chosen: Callable[[Condition], bool]) -> tuple[Condition, Condition]:
    """The parts of an AND that are `chosen`, and the rest."""
    parts = conjuncts(condition)
    return all_of(filter(chosen, parts)), all_of(part for part in parts if not chosen(part))


def leaves(condition: Condition) -> Iterator[Leaf]:
    if isinstance(condition, AllOf | AnyOf):
        for part in condition.parts:
            yield from leaves(part)
    else:
        yield condition


def _join(
    kind: type[AllOf] | type[AnyOf],
    parts: Iterable[Condition],
    merge: Callable[[OneOf, OneOf], OneOf],
    decisive: Condition,
) -> Condition:
    """Flatten, merge the choices of one field, and drop what is constant."""
    choices: dict[str, OneOf] = {}
    others: list[Condition] = []
    for part in parts:
        for item in part.parts if isinstance(part, kind) else (part,):
            if isinstance(item, OneOf):
                choices[item.name] = merge(choices[item.name], item) if item.name in choices else item
            else:
                others.append(item)
    joined = [choice.simplified() for choice in choices.values()] + others
    if decisive in joined:
        return decisive
    return joined[0] if len(joined) == 1 else kind(tuple(joined))
