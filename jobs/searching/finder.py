"""Finds one page of matches, in a time that depends little on how many rows there are.

Walking an index in the order asked for is quick if matches are common among the first rows; gathering
every match and sorting is quick if they are few. The database chooses from statistics, which know
nothing of where in the order the matches lie, and a wrong choice reads the whole table. So each way
is tried here on a budget, and what one finds steers the next.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Q, Value

from jobs.db import scans
from jobs.db.sql import run
from jobs.models import Job
from jobs.searching import groups, text_finder
from jobs.searching.fields import JOBS, Table
from jobs.searching.groups import Groups
from jobs.searching.order import Key, Order, Row
from jobs.searching.statements import select
from jobs_lucene.conditions import EVERYTHING, NOTHING, Condition, Where, conjuncts, split
from jobs_lucene.filters import has_text, needs_text
from jobs_lucene.sql import Joined, Operand, Sql, Statement

# Budgets in rows whose text is looked up or that are gathered, for a page of 100.
SAMPLE, MODEST, LARGE = 400, 10_000, 100_000
# How many times quicker it is to walk past a row when its own columns decide.
CHEAPER_WITHOUT_TEXT = 8
_UNLIMITED = 2**62


class _Walk(NamedTuple):
    rows: list[Row]
    # Whether walking further would have added nothing.
    complete: bool
    # The share of matches in the second half of the budget.
    density: float


@dataclass
class Finder:
    table: Table
    condition: Condition
    order: Order
    size: int
    offset: int = 0
    # The part of the table to look in, which the order's index can go straight to.
    scope: Q = field(default_factory=Q)

    @property
    def needed(self) -> int:
        return self.offset + self.size

    def find(self) -> list[Row]:
        """For an order that an index holds."""
        if self.condition == NOTHING:
            return []
        if self.condition == EVERYTHING:
            return self.sort_all()
        if self._groups.only_running or any(
            isinstance(p, Where) and p.few for p in conjuncts(self.condition)
        ):
            return self._gather(_UNLIMITED)[0]
        rows = self._by_text()
        return self._on_a_budget() if rows is None else rows

    def sort_all(self) -> list[Row]:
        """Leave the way to the database, for when there is nothing to choose."""
        return [] if self.condition == NOTHING else self.order.rows(self._page(*self._matches))

    def find_if_common(self) -> list[Row] | None:
        """Only by walking, and only if matches turn up soon."""
        sample, complete, _ = self._sample
        if complete:
            return sample[self.offset :]
        if self._rows_to_walk > 2 * self._modest * self._speed:
            return None
        rows, complete, _ = self._walk(self._in_scope, 3 * self._modest * self._speed, self.offset, self.size)
        return rows if complete else None

    @cached_property
    def _groups(self) -> Groups:
        return Groups(self.condition if self.table is JOBS else EVERYTHING)

    @property
    def _modest(self) -> int:
        return max(2 * self.needed, int(MODEST * (self.needed / 100) ** 0.5))

    @property
    def _speed(self) -> int:
        return 1 if has_text(self.condition) else CHEAPER_WITHOUT_TEXT

    def _by_text(self) -> list[Row] | None:
        """Take the first jobs by id that have the text, reading the side table alone, which is quick.

        Ids follow the time of creation, so these are nearly the first in order as well. The jobs that
        are out of step, such as old ones that were retried, are then looked for among the rest.
        """
        text, rest = split(self.condition, needs_text)
        applies = self.table is JOBS and self.order.name in JOBS.indexed and not self.scope
        if not applies or text == EVERYTHING or self.needed > MODEST:
            return None
        rows, last_id = text_finder.first_by_id(text, rest, self.order, self.needed)
        if last_id:
            if len(rows) < self.needed:
                return None
            more = self._out_of_step(rows[self.needed - 1].key, last_id)
            if more is None:
                return None
            rows = self.order.sorted(rows + more) if more else rows
        return rows[self.offset : self.needed]

    def _out_of_step(self, key: Key, id: UUID) -> list[Row] | None:
        """The first matches that come no later than `key`, although their ids come later than `id`."""
        test = "{0} >= {1} AND {2} < {3}" if self.order.descending else "{0} <= {1} AND {2} > {3}"
        # Most often there is no such job at all, which a prepared statement tells soonest.
        where = test.format(self.order.key, "%s", "id", "%s")
        any_job = f"SELECT 1 FROM {Job._meta.db_table} WHERE {where} ORDER BY {self.order.key} LIMIT 1"
        if not run(any_job, [key, id], prepare=True):
            return []
        jobs = Q(Sql(test, self.order.key, Value(key), "id", Value(id)))
        rows, complete, _ = self._walk(self._walking(jobs), MODEST, 0, self.needed)
        return rows if complete else None

    def _on_a_budget(self) -> list[Row]:
        sample, complete, _ = self._sample
        if complete:
            return sample[self.offset :]
        if heads := self._first_of_each_group():
            return self.order.rows(self._page(*heads))
        ways = [self.find_if_common, self._sort_if_few]
        # An index is sure to find a queue's rows, so a long walk need not be tried first.
        if self._names_groups and self._rows_to_walk > self._modest:
            ways.reverse()
        for way in ways:
            if (rows := way()) is not None:
                return rows
        far = max(LARGE, 3 * self._modest) * self._speed
        rows, complete, _ = self._walk(self._in_scope, far, self.offset, self.size)
        return rows if complete else self._gather(_UNLIMITED)[0]

    @cached_property
    def _sample(self) -> _Walk:
        return self._walk(self._in_scope, SAMPLE * self._speed, 0, self.needed)

    @property
    def _rows_to_walk(self) -> float:
        """For a full page, if matches go on as they did at the end of the sample."""
        return self.needed / self._sample.density if self._sample.density else math.inf

    @cached_property
    def _in_scope(self) -> Statement:
        return self._walking(self.scope)

    @property
    def _names_groups(self) -> bool:
        """Whether it asks only for queues, states and handlers, and perhaps a range of the sort field."""
        parts = [part for part in conjuncts(self.condition) if not self._is_in_index(part)]
        return bool(parts) and all(map(groups.names_a_group, parts))

    def _sort_if_few(self) -> list[Row] | None:
        rows, complete = self._gather(self._modest)
        return rows if complete else None

    def _is_in_index(self, part: Condition) -> bool:
        return isinstance(part, Where) and part.column is not None and part.column == self.order.key

    def _walking(self, within: Q) -> Statement:
        """The rows that the index cannot skip by itself, in order, each with whether it matches."""
        ranges, tested = map(self.table.filters.row_by_row, split(self.condition, self._is_in_index))
        states = self._groups.by_state(self.order.name)
        walked = Q(ranges, within, *(states if len(states) == 1 else ()))
        sql, params = self._select(walked, hit=Joined("OR", [tested]))
        return Statement(f"{sql} {self.order.sql}", params)

    def _walk(self, walking: Statement, most: int, offset: int, size: int) -> _Walk:
        """A page out of the first `most` rows."""
        # The outer queries keep the order of the inner, and stop it as soon as the page is full.
        # A walk that spends its budget ends with a row that says so. Without the OFFSET, SQLite would
        # sort all the work items.
        found = run(
            f"SELECT sort_key, row_id, hit, number FROM (SELECT *, ROW_NUMBER() OVER () AS number "
            f"FROM ({walking.sql} LIMIT {most} OFFSET 0) walked) numbered "
            f"WHERE hit OR number = {most} LIMIT {size} OFFSET {offset}",
            walking.params,
        )
        rows = self.order.rows(row for row in found if row[2])
        ran_out_of_rows = found[-1][3] < most if found else not offset
        late = sum(1 for _, _, hit, number in found if hit and number > most / 2)
        return _Walk(rows, len(rows) == size or ran_out_of_rows, late / (most / 2))

    def _first_of_each_group(self) -> Statement | None:
        """If only queues, states and handlers are asked for, an index may hold each group in order."""
        if not self._names_groups or self.table is not JOBS:
            return None
        matching = Q(self.table.filters.row_by_row(self.condition), self.scope)
        first = f"{self.order.sql} LIMIT {self.needed}"
        if self._groups.asked.keys() == {"state"} and (states := self._groups.by_state(self.order.name)):
            parts = [self._select(state & matching) for state in states]
            heads = " UNION ALL ".join(f"SELECT * FROM ({sql} {first}) head" for sql, _ in parts)
            return Statement(heads, tuple(param for _, params in parts for param in params))
        if self.order.name != "created":
            return None
        table, rows = Job._meta.db_table, self._select(matching)
        return scans.first_of_each(table, groups.COLUMNS, self._groups.each(), rows, first)

    @cached_property
    def _matches(self) -> Statement:
        return self._select(Q(self.table.every_match(self.condition), self.scope))

    def _gather(self, most: int) -> tuple[list[Row], bool]:
        """A page out of `most` matches taken in any order, and whether those were all there are."""
        sql, params = self._matches
        count, sql = ("0", sql) if most == _UNLIMITED else ("COUNT(*) OVER ()", scans.with_limit_hidden(sql))
        found = self._page(f"SELECT sort_key, row_id, {count} FROM ({sql} LIMIT {most}) gathered", params)
        return self.order.rows(found), not found or found[0][2] < most

    def _select(self, where: Q, **extra: Operand) -> Statement:
        return select(self.table.filters.rows, {"sort_key": self.order.key, "row_id": "id", **extra}, where)

    def _page(self, sql: str, params: tuple[Any, ...]) -> list[tuple[Any, ...]]:
        statement = f"{sql} {self.order.sql} LIMIT {self.size} OFFSET {self.offset}"
        return run(statement, params, prepare=not params and not self.offset)
