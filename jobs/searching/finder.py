"""Finds one page of matches, in a time that depends little on how many rows there are.

Walking an index in the order asked for is quick if matches are common among the first rows; gathering
every match and sorting is quick if they are few. The database chooses from statistics, which know
nothing of where in the order the matches lie, and a wrong choice reads the whole table. So each way
is tried here on a budget, and what one finds steers the next.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from django.db.models import F, Q
from django.db.models.expressions import RawSQL

from jobs.db.sql import on_postgres, run
from jobs.searching.order import Order
from jobs.searching.statements import Statement, select, standing_alone
from jobs_lucene.conditions import EVERYTHING, NOTHING, Condition, Where, all_of, conjuncts
from jobs_lucene.filters import Filters, has_text, needs_text
from jobs_lucene.sql import BOOLEAN, Joined

# Budgets in rows whose text is looked up or that are gathered, for a page of 100.
SAMPLE, MODEST, LARGE = 400, 10_000, 100_000
# How many times quicker it is to walk past a row when its own columns decide.
CHEAPER_WITHOUT_TEXT = 8
# Budgets in rows of the side table alone, which are cheaper still.
TEXT_SAMPLE, TEXT_WALK = 2_000, 40_000
# Asking for this many keeps the planner from walking after a rare word that its statistics happen to hold.
RARE_TEXT = 400
MOST_RUNS = 24
LONGEST_PREPARED = 2_000
_UNLIMITED = 2**62

# A sort key and an id.
Row = tuple[Any, Any]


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
        """Given whether an index holds the order, and whether few rows can match."""
        if self.condition == NOTHING:
            return []
        if not indexed or self.condition == EVERYTHING:
            return self.sort_all()
        if few:
            return self._gather(_UNLIMITED)[0]
        rows = self._by_text() if self.filters.key == "id" and not self.after else None
        return self._on_a_budget() if rows is None else rows

    def sort_all(self) -> list[Row]:
        """Leave the way to the database, for when there is nothing to choose."""
        return self._page(*self._matches)

    @property
    def _needed(self) -> int:
        return self.offset + self.size

    def _by_text(self) -> list[Row] | None:
        """Take the first jobs by id that have the text, reading the side table alone, which is quick.

        Ids follow the time of creation, so these are nearly the first in order as well. The jobs that
        are out of step, such as old ones that were retried, are then looked for among the rest.
        """
        text = all_of(filter(needs_text, conjuncts(self.condition)))
        if text == EVERYTHING or self._needed > MODEST:
            return None
        rest = all_of(part for part in conjuncts(self.condition) if not needs_text(part))
        found, are_all = self._first_having(text, rest, self._needed * (9 if rest == EVERYTHING else 24) // 8)
        rows = sorted((row for row in found if row[0] is not None), reverse=self.order.descending)
        if not are_all:
            if len(rows) < self._needed:
                return None
            more = self._among(self.order.out_of_step(rows[self._needed - 1][0], self._last_id(found)))
            if more is None:
                return None
            rows = sorted(rows + more, reverse=self.order.descending)
        return rows[self.offset : self._needed]

    def _first_having(self, text: Condition, rest: Condition, most: int) -> tuple[list[Row], bool]:
        """At least `most` jobs with the text, or else all; one that fails the `rest` has no sort key."""
        others = self._select(self.filters.row_by_row(rest))

        def first(most: int, within: int | None = None, after: Any = None) -> list[Row]:
            keys = self.filters.first_keys(text, most, self.order.descending, within, after)
            sql, params = standing_alone(self.filters.model, keys)
            statement = (
                f"SELECT sort_key, side_key FROM {sql} having_text "
                f"LEFT JOIN ({others.sql}) matching ON row_id = side_key"
            )
            # The sample is walked whatever the words are, so one plan serves them all.
            reusable = within == TEXT_SAMPLE and len(statement) < LONGEST_PREPARED
            return run(statement, params + others.params, prepare=reusable)

        if on_postgres():
            found = first(most, TEXT_SAMPLE)
            to_walk = most * TEXT_SAMPLE // len(found) if found else _UNLIMITED
            if len(found) < most and to_walk <= TEXT_WALK * (most / 100) ** 0.5:
                found += first(most - len(found), 2 * to_walk, after=self._last_id(found))
            if len(found) == most:
                return found, False
            most = max(most, RARE_TEXT)
        found = first(most)
        return found, len(found) < most

    def _last_id(self, rows: list[Row]) -> Any:
        return (min if self.order.descending else max)(id for _, id in rows)

    def _among(self, few: Statement) -> list[Row] | None:
        """The first matches among the rows that pass a test, which most often none does."""
        table = self.filters.model._meta.db_table
        any_row = f"SELECT 1 FROM {table} WHERE {few.sql} ORDER BY {self.order.field.sort} LIMIT 1"
        if not run(any_row, few.params, prepare=True):
            return []
        rows, complete = self._walk(self._walking(Q(RawSQL(*few, BOOLEAN))), MODEST, 0, self._needed)
        return rows if complete else None

    def _on_a_budget(self) -> list[Row]:
        walking = self._walking(self.after)
        speed = 1 if has_text(self.condition) else CHEAPER_WITHOUT_TEXT
        sample, complete = self._walk(walking, SAMPLE * speed, 0, self._needed)
        if complete:
            return sample[self.offset :]
        if self.runs_suffice and 0 < len(self.runs) <= MOST_RUNS:
            return self._merge_runs()
        modest = max(2 * self._needed, int(MODEST * (self._needed / 100) ** 0.5))
        if self._needed * SAMPLE <= len(sample) * 2 * modest:
            rows, complete = self._walk(walking, 3 * modest * speed, self.offset, self.size)
        if not complete:
            rows, complete = self._gather(modest)
        if not complete:
            rows, complete = self._walk(walking, max(LARGE, 3 * modest) * speed, self.offset, self.size)
        return rows if complete else self._gather(_UNLIMITED)[0]

    def _is_in_index(self, part: Condition) -> bool:
        return isinstance(part, Where) and part.column == self.order.field.sort

    def _walking(self, within: Q) -> Statement:
        """The rows that the index cannot skip by itself, in order, each with whether it matches."""
        ranges = all_of(filter(self._is_in_index, conjuncts(self.condition)))
        tested = all_of(part for part in conjuncts(self.condition) if not self._is_in_index(part))
        walked = Q(self.filters.row_by_row(ranges), within, *(self.runs if len(self.runs) == 1 else ()))
        sql, params = self._select(walked, hit=Joined("OR", [self.filters.row_by_row(tested)]))
        return Statement(f"{sql} {self.order.sql}", params)

    def _walk(self, walking: Statement, most: int, offset: int, size: int) -> tuple[list[Row], bool]:
        """A page out of the first `most` rows, and whether walking further would have added nothing."""
        # The outer queries keep the order of the inner, and stop it as soon as the page is full.
        # A walk that spends its budget ends with a row that says so.
        found = run(
            f"SELECT sort_key, row_id, hit, number FROM (SELECT *, ROW_NUMBER() OVER () AS number "
            f"FROM ({walking.sql} LIMIT {most}) walked) numbered "
            f"WHERE hit OR number = {most} LIMIT {size} OFFSET {offset}",
            walking.params,
        )
        rows = [(key, id) for key, id, hit, _ in found if hit]
        ran_out_of_rows = found[-1][3] < most if found else not offset
        return rows, len(rows) == size or ran_out_of_rows

    @cached_property
    def _matches(self) -> Statement:
        return self._select(Q(self.filters.as_a_set(self.condition), self.after, self.hint))

    def _gather(self, most: int) -> tuple[list[Row], bool]:
        """A page out of `most` matches taken in any order, and whether those were all there are."""
        sql, params = self._matches
        if most != _UNLIMITED and on_postgres():
            # Hides the limit from the planner, which would gamble on reaching it early.
            sql = f"WITH matches AS MATERIALIZED ({sql}) SELECT * FROM matches"
        count = "0" if most == _UNLIMITED else "COUNT(*) OVER ()"
        found = self._page(f"SELECT sort_key, row_id, {count} FROM ({sql} LIMIT {most}) gathered", params)
        return [row[:2] for row in found], not found or found[0][2] < most

    def _merge_runs(self) -> list[Row]:
        matching = Q(self.filters.row_by_row(self.condition), self.after)
        runs = [self._select(part & matching) for part in self.runs]
        heads = (f"SELECT * FROM ({sql} {self.order.sql} LIMIT {self._needed}) head" for sql, _ in runs)
        return self._page(" UNION ALL ".join(heads), tuple(param for _, params in runs for param in params))

    def _select(self, where: Q, **extra: Any) -> Statement:
        return select(self.filters.model, {"sort_key": self.order.key, "row_id": F("id"), **extra}, where)

    def _page(self, sql: str, params: tuple[Any, ...]) -> list[Any]:
        statement = f"{sql} {self.order.sql} LIMIT {self.size} OFFSET {self.offset}"
        return run(statement, params, prepare=not params and not self.offset)
