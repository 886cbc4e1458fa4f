"""Conditions as ORM filters, in the two shapes that suit the two ways of finding rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar
from uuid import UUID

from django.db.models import Manager, Model, Q

from jobs_lucene.conditions import (
    EVERYTHING,
    NOTHING,
    AllOf,
    AnyOf,
    Condition,
    InText,
    OneOf,
    Where,
    all_of,
    any_of,
    conjuncts,
    leaves,
)
from jobs_lucene.sql import Joined, Operand, Sql, Statement, Written, join, may_hold

_MOST_UNITED = 8
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Filters:
    """For `rows`, whose `key` names a row of `side`, which holds the searchable text in `column`."""

    rows: "Manager[Any]"
    key: str
    side: type[Model]
    column: str

    def row_by_row(self, condition: Condition) -> Q:
        """Looks up the text of each row in turn: for testing a few rows that are already in order."""
        return Q() if condition == EVERYTHING else Q(self._test(condition))

    def as_a_set(self, condition: Condition, *, unite: bool = True) -> Q:
        """Starts from the index of the text: for finding or counting every match."""
        parts = _with_text_merged(AllOf(conjuncts(condition)))
        tests = _deepest_first(parts, lambda part: self._conjunct(part, unite))
        return Q(Joined("AND", tests)) if parts else Q()

    def first_keys(
        self,
        condition: Condition,
        vendor: str,
        most: int,
        descending: bool,
        within: int | None = None,
        after: UUID | None = None,
    ) -> Statement:
        """The first keys, as `side_key`, that meet a condition which `needs_text`.

        With `within`, only that many rows are looked at, starting `after` a key if one is given.
        """
        order = f"ORDER BY {self._id} {'DESC' if descending else 'ASC'}"
        rows = Statement(self._table)
        if within:
            onward = f"WHERE {self._id} {'<' if descending else '>'} %s" if after else ""
            walked = f"(SELECT * FROM {self._table} {onward} {order} LIMIT {within}) side"
            rows = Statement(walked, (after,) if after else ())
        elif pair := _only_two_letters(condition):
            candidates, params = may_hold(pair).on_column(self._text, vendor)
            rows = Statement(f"(SELECT * FROM {self._table} WHERE {candidates} LIMIT {2**62}) side", params)
        test = self._text_test(condition, vendor)
        sql = f"SELECT {self._id} AS side_key FROM {rows.sql} WHERE {test.sql} {order} LIMIT {most}"
        return Statement(sql, rows.params + test.params)

    def count_texts(self, condition: Condition, vendor: str) -> Statement:
        """How many rows of the side table meet a condition which `needs_text`."""
        test, params = self._text_test(condition, vendor)
        return Statement(f"SELECT COUNT(*) FROM {self._table} WHERE {test}", params)

    @property
    def _table(self) -> str:
        return f'"{self.side._meta.db_table}" side'

    @property
    def _id(self) -> str:
        return f'side."{self.side._meta.pk.column}"'

    @property
    def _text(self) -> str:
        return f'side."{self.column}"'

    def _test(self, condition: Condition) -> Operand:
        if condition == NOTHING:
            return Q(pk__in=[])
        match condition:
            case Where() | OneOf():
                return condition.q
            case AllOf() | AnyOf() if not _is_only_text(condition):
                return Joined(_operator(condition), _deepest_first(_with_text_merged(condition), self._test))
        otherwise = str(_holds_without_text(condition))
        return self._on_side(
            "COALESCE((SELECT {1} FROM {side} WHERE {id} = {0}), " + otherwise + ")", condition
        )

    def _conjunct(self, part: Condition, unite: bool) -> Operand:
        if needs_text(part):
            return self._on_side("{0} IN (SELECT {id} FROM {side} WHERE {1})", part)
        if _is_only_text(part):
            return self._on_side("NOT EXISTS (SELECT 1 FROM {side} WHERE {id} = {0} AND {1})", ~part)
        if unite and isinstance(part, AnyOf) and has_text(part):
            # No index serves an OR across two tables, but each side of a UNION has its own.
            plain = any_of(option for option in part.parts if not has_text(option))
            options = [option for option in _with_text_merged(part) if has_text(option)]
            if len(options) < _MOST_UNITED:
                first, *rest = (
                    self.rows.filter(self.as_a_set(option, unite=False)).values("pk")
                    for option in [*options, plain]
                )
                return Q(pk__in=first.union(*rest, all=True))
        return self._test(part)

    def _on_side(self, template: str, condition: Condition) -> Sql:
        """One subquery for any number of text terms, which lets the database combine them in the index."""
        sql = template.replace("{side}", self._table).replace("{id}", self._id)
        return Sql(sql, self.key, Written(partial(self._text_test, condition)))

    def _text_test(self, condition: Condition, vendor: str) -> Statement:
        if isinstance(condition, InText):
            sql, params = condition.test.on_column(self._text, vendor)
            return Statement(f"NOT {sql}" if condition.negated else sql, params)
        assert isinstance(condition, AllOf | AnyOf)
        tests = _deepest_first(list(condition.parts), lambda part: self._text_test(part, vendor))
        return join(_operator(condition), tests)


def has_text(condition: Condition) -> bool:
    return any(isinstance(leaf, InText) for leaf in leaves(condition))


def needs_text(condition: Condition) -> bool:
    """Whether it is only about text, and so met only by rows that the side table lists."""
    return _is_only_text(condition) and not _holds_without_text(condition)


def _is_only_text(condition: Condition) -> bool:
    return {type(leaf) for leaf in leaves(condition)} == {InText}


def _holds_without_text(condition: Condition) -> bool:
    if isinstance(condition, AllOf | AnyOf):
        return (all if isinstance(condition, AllOf) else any)(map(_holds_without_text, condition.parts))
    return isinstance(condition, InText) and condition.negated


def _with_text_merged(junction: AllOf | AnyOf) -> list[Condition]:
    """The parts, with all that are only about text as one, and last because it costs most."""
    parts = [part for part in junction.parts if not _is_only_text(part)]
    if text := [part for part in junction.parts if _is_only_text(part)]:
        parts.append(all_of(text) if isinstance(junction, AllOf) else any_of(text))
    return parts


def _depth(condition: Condition) -> int:
    return 1 + max(map(_depth, condition.parts), default=0) if isinstance(condition, AllOf | AnyOf) else 0


def _only_two_letters(condition: Condition) -> str | None:
    """Two letters that each match holds, if the condition has nothing longer to look up."""
    needed = [part.inside if isinstance(part, InText) else "" for part in conjuncts(condition)]
    pairs = all(len(text) == 2 and text.isascii() and text.isalnum() for text in needed)
    return needed[0] if pairs else None


def _operator(junction: AllOf | AnyOf) -> str:
    return "AND" if isinstance(junction, AllOf) else "OR"


def _deepest_first(parts: list[Condition], test: Callable[[Condition], T]) -> list[T]:
    # A parenthesis takes least of SQLite's parser stack when nothing comes before it.
    return [test(part) for part in sorted(parts, key=lambda part: -(_depth(part) // 3))]
