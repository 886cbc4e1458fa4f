"""Finds one page of matches, in a time that depends little on how many rows there are.

There are two ways. Walking an index in the order asked for is quick if matches are common among the
first rows; gathering every match and sorting is quick if they are few. The database chooses from
statistics, which know nothing of where in the order the matches lie, and a wrong choice reads the
whole table. So each way is tried here on a budget, and what one finds steers the next.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import Case, F, Q, When

from jobs.searching.order import Order
from search.conditions import EVERYTHING, NOTHING, Condition, Where, all_of, conjuncts
from search.filters import Filters, has_text
from search.sql import BOOLEAN

# Budgets in rows whose text is looked up or that are gathered, for a page of 100.
SAMPLE, MODEST, LARGE = 400, 10_000, 100_000
# How many times quicker it is to walk past a row when its own columns decide.
CHEAPER_WITHOUT_TEXT = 8
MOST_RUNS = 24
_UNLIMITED = 2**62

Row = tuple[Any, Any]
Statement = tuple[str, Sequence[Any]]


@dataclass
class Finder:
    filters: Filters
    condition: Condition
    order: Order
    after: Q
    offset: int
    size: int
    # Parts of the table that hold all the matches, each with an index in this order.
    runs: list[Q] = field(default_factory=list)
    # Whether nearly every row of the runs matches.
    runs_suffice: bool = False
    hint: Q = field(default_factory=Q)

    def find(self, *, indexed: bool, few: bool) -> list[Row]:
        """The id and sort key of each row, given whether an index holds the order and few rows can match."""
        if self.condition == NOTHING:
            return []
        try:
            if not indexed:
                sql, params = self._matches
                return self._page(f"{sql} {self.order.sql()}", params)
            return self._gather(_UNLIMITED)[0] if few else self._find()
        except EmptyResultSet:
            return []

    def _find(self) -> list[Row]:
        if self._tested == EVERYTHING:
            return self._page(*self._in_order(self._walked))
        needed = self.offset + self.size
        speed = 1 if has_text(self._tested) else CHEAPER_WITHOUT_TEXT
        sample = self._walk(SAMPLE * speed, 0, needed)
        if len(sample) == needed:
            return sample[self.offset :]
        if self.runs_suffice and 0 < len(self.runs) <= MOST_RUNS:
            return self._merge_runs()
        modest = max(2 * needed, int(MODEST * (needed / 100) ** 0.5))
        if needed * SAMPLE <= len(sample) * 2 * modest:
            rows = self._walk(3 * modest * speed, self.offset, self.size)
            if len(rows) == self.size:
                return rows
        rows, complete = self._gather(modest)
        if complete:
            return rows
        rows = self._walk(max(LARGE, 3 * modest) * speed, self.offset, self.size)
        return rows if len(rows) == self.size else self._gather(_UNLIMITED)[0]

    def _is_in_index(self, part: Condition) -> bool:
        return isinstance(part, Where) and part.column == self.order.field.sort

    @cached_property
    def _walked(self) -> Q:
        """What the index that is walked can skip by itself."""
        ranges = all_of(filter(self._is_in_index, conjuncts(self.condition)))
        return Q(self.filters.row_by_row(ranges), self.after, *(self.runs if len(self.runs) == 1 else ()))

    @cached_property
    def _tested(self) -> Condition:
        return all_of(part for part in conjuncts(self.condition) if not self._is_in_index(part))

    @cached_property
    def _walking(self) -> Statement:
        hit = Case(
            When(self.filters.row_by_row(self._tested), then=True), default=False, output_field=BOOLEAN
        )
        return self._in_order(self._walked, hit=hit)

    @cached_property
    def _matches(self) -> Statement:
        return self._select(Q(self.filters.as_a_set(self.condition), self.after, self.hint))

    def _walk(self, rows: int, offset: int, size: int) -> list[Row]:
        sql, params = self._walking
        # The outer query keeps the order of the inner, and stops it as soon as the page is full.
        walk = f"SELECT row_id, sort_key FROM ({sql} LIMIT {rows}) walked WHERE hit"
        return _fetch(f"{walk} LIMIT {size} OFFSET {offset}", params)

    def _gather(self, most: int) -> tuple[list[Row], bool]:
        """A page out of the first `most` matches in any order, and whether those were all there are."""
        sql, params = self._matches
        count = "0" if most == _UNLIMITED else "COUNT(*) OVER ()"
        gathered = f"SELECT row_id, sort_key, {count} FROM ({sql} LIMIT {most}) gathered"
        rows: list[Any] = self._page(f"{gathered} {self.order.sql()}", params)
        return [row[:2] for row in rows], not rows or rows[0][2] < most

    def _merge_runs(self) -> list[Row]:
        matching = Q(self.filters.row_by_row(self.condition), self.after)
        runs = [self._in_order(run & matching) for run in self.runs]
        heads = " UNION ALL ".join(
            f"SELECT * FROM ({sql} LIMIT {self.offset + self.size}) run" for sql, _ in runs
        )
        return self._page(f"{heads} {self.order.sql()}", [param for _, params in runs for param in params])

    def _select(self, where: Q, **extra: Any) -> Statement:
        rows = self.filters.model._base_manager.filter(where).values(
            row_id=F("id"), sort_key=self.order.key, **extra
        )
        return rows.query.get_compiler(connection=connection).as_sql()

    def _in_order(self, where: Q, **extra: Any) -> Statement:
        sql, params = self._select(where, **extra)
        return f"{sql} {self.order.sql()}", params

    def _page(self, sql: str, params: Sequence[Any]) -> list[Row]:
        return _fetch(f"{sql} LIMIT {self.size} OFFSET {self.offset}", params)


def _fetch(sql: str, params: Sequence[Any]) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(sql, params)
        return cursor.fetchall()
