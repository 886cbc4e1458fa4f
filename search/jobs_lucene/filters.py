"""Conditions as ORM filters, in the two shapes that suit the two ways of finding rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.db.models import Func, Model, Q, Value

from jobs_lucene.conditions import (
    EVERYTHING,
    NOTHING,
    AllOf,
    AnyOf,
    Condition,
    OneOf,
    Packed,
    Where,
    all_of,
    any_of,
    conjuncts,
    leaves,
)
from jobs_lucene.sql import TEXT, Joined, Sql

_MOST_UNITED = 8


@dataclass(frozen=True, slots=True)
class Filters:
    """For `model`, whose `key` names a row of `side`, which holds packed entries in `column`."""

    model: type[Model]
    key: str
    side: type[Model]
    column: str

    def row_by_row(self, condition: Condition) -> Q:
        """Looks up the text of each row in turn: for testing a few rows that are already in order."""
        return Q() if condition == EVERYTHING else Q(self._test(condition))

    def as_a_set(self, condition: Condition, *, unite: bool = True) -> Q:
        """Starts from the index of the text: for finding or counting every match."""
        parts = _with_text_merged(AllOf(conjuncts(condition)))
        return Q(_combine(EVERYTHING, parts, lambda part: self._conjunct(part, unite))) if parts else Q()

    def first_keys(
        self, condition: Condition, most: int, descending: bool, within: int | None = None, after: Any = None
    ) -> Sql:
        """A subquery for the first keys, as `side_key`, that meet a condition which `needs_text`.

        With `within`, only that many rows are looked at, starting `after` a key if one is given.
        """
        order = f"ORDER BY {{id}} {'DESC' if descending else 'ASC'}"
        onward = f"WHERE {{id}} {'<' if descending else '>'} {{2}}" if after else ""
        rows = f"(SELECT * FROM {{side}} {onward} {order} LIMIT {within}) side" if within else "{side}"
        template = f"SELECT {{id}} AS side_key FROM {rows} WHERE {{1}} {order} LIMIT {most}"
        return self._on_side(template, condition, Value(after))

    def count_texts(self, condition: Condition) -> Sql:
        """A subquery for how many rows of the side table meet a condition which `needs_text`."""
        return self._on_side("SELECT COUNT(*) FROM {side} WHERE {1}", condition)

    def _test(self, condition: Condition) -> Any:
        if condition == NOTHING:
            return Q(pk__in=[])
        match condition:
            case Where():
                return condition.q
            case OneOf():
                return condition.to_q(condition.values)
            case AllOf() | AnyOf() if not _is_packed(condition):
                return _combine(condition, _with_text_merged(condition), self._test)
        otherwise = str(_holds_without_text(condition))
        return self._on_side(
            "COALESCE((SELECT {1} FROM {side} WHERE {id} = {0}), " + otherwise + ")", condition
        )

    def _conjunct(self, part: Condition, unite: bool) -> Any:
        if needs_text(part):
            return self._on_side("{0} IN (SELECT {id} FROM {side} WHERE {1})", part)
        if _is_packed(part):
            return self._on_side("NOT EXISTS (SELECT 1 FROM {side} WHERE {id} = {0} AND {1})", ~part)
        if unite and isinstance(part, AnyOf) and has_text(part):
            # No index serves an OR across two tables, but each side of a UNION has its own.
            plain = any_of(option for option in part.parts if not has_text(option))
            options = [option for option in _with_text_merged(part) if has_text(option)]
            if len(options) < _MOST_UNITED:
                first, *rest = (
                    self.model.objects.filter(self.as_a_set(option, unite=False)).values("pk")
                    for option in [*options, plain]
                )
                return Q(pk__in=first.union(*rest, all=True))
        return self._test(part)

    def _on_side(self, template: str, condition: Condition, *more: Any) -> Sql:
        """One subquery for any number of text terms, which lets the database combine them in the index."""
        meta: Any = self.side._meta
        text = Sql(f'side."{self.column}"', output=TEXT)

        def test(part: Condition) -> Func:
            if isinstance(part, Packed):
                return Sql("NOT {0}", part.test(text)) if part.negated else part.test(text)
            assert isinstance(part, AllOf | AnyOf)
            return _combine(part, list(part.parts), test)

        sql = template.replace("{side}", f'"{meta.db_table}" side').replace(
            "{id}", f'side."{meta.pk.column}"'
        )
        return Sql(sql, self.key, test(condition), *more)


def has_text(condition: Condition) -> bool:
    return any(isinstance(leaf, Packed) for leaf in leaves(condition))


def needs_text(condition: Condition) -> bool:
    """Whether it is only about text, and so met only by rows that the side table lists."""
    return _is_packed(condition) and not _holds_without_text(condition)


def _is_packed(condition: Condition) -> bool:
    return {type(leaf) for leaf in leaves(condition)} == {Packed}


def _holds_without_text(condition: Condition) -> bool:
    if isinstance(condition, AllOf | AnyOf):
        return (all if isinstance(condition, AllOf) else any)(map(_holds_without_text, condition.parts))
    return isinstance(condition, Packed) and condition.negated


def _with_text_merged(junction: AllOf | AnyOf) -> list[Condition]:
    """The parts, with all that are only about text as one, and last because it costs most."""
    parts = [part for part in junction.parts if not _is_packed(part)]
    if text := [part for part in junction.parts if _is_packed(part)]:
        parts.append(all_of(text) if isinstance(junction, AllOf) else any_of(text))
    return parts


def _depth(condition: Condition) -> int:
    return 1 + max(map(_depth, condition.parts), default=0) if isinstance(condition, AllOf | AnyOf) else 0


def _combine(junction: AllOf | AnyOf, parts: list[Condition], test: Callable[[Condition], Any]) -> Any:
    # A parenthesis takes least of SQLite's parser stack when nothing comes before it.
    tests = [test(part) for part in sorted(parts, key=lambda part: -(_depth(part) // 3))]
    return tests[0] if len(tests) == 1 else Joined("AND" if isinstance(junction, AllOf) else "OR", tests)
