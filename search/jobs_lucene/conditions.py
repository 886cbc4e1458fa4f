"""What a query asks for, in a form that can be examined before it becomes an ORM filter.

Negation is pushed down to the leaves, and every leaf is true or false, never SQL's NULL.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Self, TypeAlias

from django.db.models import Q

from jobs_lucene.sql import Sql

# Among the values of a OneOf, stands for all that are not known yet, so that a negation takes them in.
OTHERS = ""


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
    """`name` has one of `values`, out of all the `possible` ones."""

    name: str
    values: frozenset[str]
    possible: frozenset[str]
    to_q: Callable[[frozenset[str]], Q] = field(compare=False)

    def __invert__(self) -> "Condition":
        return self.with_values(self.possible - self.values)

    def admits(self, value: str) -> bool:
        return (value if value in self.possible else OTHERS) in self.values

    def with_values(self, values: frozenset[str]) -> "Condition":
        if not values:
            return NOTHING
        return EVERYTHING if values == self.possible else replace(self, values=values)


@dataclass(frozen=True, slots=True)
class Packed:
    """A match in the side table of packed entries, where a row with no text has no row.

    `test` takes the text and gives the SQL that examines it.
    """

    test: Callable[[Sql], Sql]
    negated: bool = False

    def __invert__(self) -> Self:
        return replace(self, negated=not self.negated)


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


Leaf: TypeAlias = Where | OneOf | Packed
Condition: TypeAlias = Leaf | AllOf | AnyOf
EVERYTHING = AllOf(())
NOTHING = AnyOf(())


def all_of(parts: Iterable[Condition]) -> Condition:
    return _join(AllOf, parts, frozenset.intersection, NOTHING)


def any_of(parts: Iterable[Condition]) -> Condition:
    return _join(AnyOf, parts, frozenset.union, EVERYTHING)


def conjuncts(condition: Condition) -> tuple[Condition, ...]:
    return condition.parts if isinstance(condition, AllOf) else (condition,)


def leaves(condition: Condition) -> Iterator[Leaf]:
    if isinstance(condition, AllOf | AnyOf):
        for part in condition.parts:
            yield from leaves(part)
    else:
        yield condition


def _join(
    kind: type[AllOf] | type[AnyOf],
    parts: Iterable[Condition],
    merge: Callable[[frozenset[str], frozenset[str]], frozenset[str]],
    decisive: Condition,
) -> Condition:
    """Flatten, merge the choices of one field, and drop what is constant."""
    choices: dict[str, OneOf] = {}
    others: list[Condition] = []
    for part in parts:
        for item in part.parts if isinstance(part, kind) else (part,):
            if isinstance(item, OneOf):
                earlier = choices.get(item.name, item)
                choices[item.name] = replace(item, values=merge(earlier.values, item.values))
            else:
                others.append(item)
    joined = [choice.with_values(choice.values) for choice in choices.values()] + others
    if decisive in joined:
        return decisive
    return joined[0] if len(joined) == 1 else kind(tuple(joined))
