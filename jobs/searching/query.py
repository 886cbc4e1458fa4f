"""A parsed search, and the ways to run it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple, Self
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone

from jobs.db.sql import run
from jobs.models import Job
from jobs.searching.errors import as_bad_query
from jobs.searching.estimates import Kept, Stored, is_counted
from jobs.searching.fields import JOBS, WORK_ITEMS, Table
from jobs.searching.finder import Finder, Row
from jobs.searching.limit import time_limit
from jobs.searching.order import Order
from jobs.searching.statements import standing_alone
from jobs.stats import counts
from jobs_lucene.columns import Choice, Name
from jobs_lucene.conditions import EVERYTHING, Condition, Packed, Where, all_of, any_of, conjuncts
from jobs_lucene.editing import add_term
from jobs_lucene.fields import Context
from jobs_lucene.filters import needs_text
from jobs_lucene.parsing import Parsed, parse

# How many rows can be walked past in the time that it takes to gather one.
WALKED_PER_GATHERED = 4
# How many of the newest jobs are taken to hold a page of those that ran last, for each row of it.
RECENT_PER_NEEDED = 10


class Page(NamedTuple):
    ids: list[UUID]
    total: int | None
    # The cursor of the following page, if there is one.
    next: str | None


@dataclass(frozen=True, slots=True)
class Query:
    table: Table
    parsed: Parsed
    condition: Condition
    context: Context

    @property
    def text(self) -> str:
        return self.parsed.text

    @property
    def reading(self) -> str:
        """How the text was read: with parentheses, and with its dates resolved."""
        return self.parsed.reading

    @property
    def all_anded(self) -> str | None:
        """If a space was read as OR, the text that asks for all of the terms instead."""
        return self.parsed.all_anded

    def require_unambiguous(self) -> None:
        """Raise BadQuery unless the text is clear enough to act on all of its matches."""
        with as_bad_query():
            self.parsed.require_unambiguous()

    def narrow(self, queue: str | None = None, states: Iterable[str] | None = None) -> Self:
        queues, state = self.table.fields.named["queue"], self.table.fields.named["state"]
        assert isinstance(queues, Name) and isinstance(state, Choice)
        parts = [self.condition]
        if queue is not None:
            parts.append(queues.among([queue], self.context))
        if states is not None:
            parts.append(
                state.all.with_values(frozenset(meant for word in states for meant in state.words[word]))
            )
        return replace(self, condition=all_of(parts))

    def filter(self, q: Q) -> Self:
        return replace(self, condition=all_of([self.condition, Where(q)])) if q else self

    @property
    def q(self) -> Q:
        return self.table.filters.as_a_set(self.condition)

    def queryset(self) -> QuerySet[Any]:
        """Every match, in no order and under no time limit."""
        return self.table.filters.model.objects.filter(self.q)

    def count(self) -> int:
        stored = counts.stored() if self.table is JOBS else None
        with time_limit():
            return self._count(self.condition, stored)

    def page(
        self,
        sort: str = "updated",
        descending: bool = True,
        size: int = 100,
        offset: int = 0,
        cursor: str | None = None,
        total: bool = False,
        seconds: float | None = None,
    ) -> Page:
        order = Order.of(self.table, sort, descending)
        after = order.after(cursor) if cursor else Q()
        counts_help = self.table is JOBS and (total or any(map(is_counted, conjuncts(self.condition))))
        stored = counts.stored() if counts_help else None
        # One row more tells whether another page follows.
        finder = Finder(self.table.filters, self.condition, order, after, offset, size + 1)
        with time_limit(seconds):
            rows = self._rows(finder, stored)
            saw_all = len(rows) <= size and not cursor and (rows or not offset)
            count = (
                None if not total else offset + len(rows) if saw_all else self._count(self.condition, stored)
            )
        ids = [id if isinstance(id, UUID) else UUID(id) for _, id in rows[:size]]
        return Page(
            ids, count, order.cursor(ids[-1], rows[size - 1][0]) if ids and len(rows) > size else None
        )

    def _rows(self, finder: Finder, stored: Stored | None) -> list[Row]:
        if (head := self._head(finder)) and len(rows := head.sort_all()) == finder.size:
            return rows
        few = any(isinstance(part, Where) and part.few for part in conjuncts(self.condition))
        if stored is not None and (kept := Kept(self.condition, stored)).asked:
            if not kept.groups:
                return []
            finder.hint, finder.runs = kept.index_hint(), kept.runs(finder.order.name)
            jobs = kept.groups.total()
            to_walk = (finder.offset + finder.size) * stored.total() / jobs
            few = few or kept.only_running or (len(finder.runs) != 1 and jobs * WALKED_PER_GATHERED < to_walk)
            finder.runs_suffice = kept.asks_nothing_else and "handler" not in kept.asked
        return finder.find(indexed=finder.order.name in self.table.indexed, few=few)

    def _head(self, finder: Finder) -> Finder | None:
        """The same search among the few jobs that come first, if a partial or block index finds those."""
        order = finder.order
        if self.table is not JOBS:
            return None
        if self.condition == EVERYTHING and (first := order.first_jobs):
            return replace(finder, hint=first, order=replace(order, may_be_unset=False))
        if order.name in ("started", "finished") and order.descending:
            depth = RECENT_PER_NEEDED * (finder.offset + finder.size)
            if since := Job.objects.order_by("-updated").values_list("updated", flat=True)[depth : depth + 1]:
                lately = parse_jobs(f"{order.name}:>={since[0].isoformat(timespec='microseconds')}")
                return replace(finder, hint=lately.q)
        return None

    def _count(self, condition: Condition, stored: Stored | None) -> int:
        matches = replace(self, condition=condition).queryset()
        if stored is None:
            return matches.count()
        kept = Kept(condition, stored)
        if (total := kept.total()) is not None:
            return total
        if needs_text(condition):
            sql, params = standing_alone(Job, self.table.filters.count_texts(condition))
            return run(f"SELECT {sql}", params)[0][0]
        parts = conjuncts(condition)
        excluded = [part for part in parts if isinstance(part, Packed) and part.negated]
        if excluded and len(excluded) + len(kept.asked) == len(parts):
            # An index finds the jobs that have a text, but not those that lack it.
            counted = all_of(filter(is_counted, parts))
            having = all_of([counted, any_of(~part for part in excluded)])
            return max(0, self._count(counted, stored) - self._count(having, stored))
        return matches.filter(kept.index_hint() if kept.asked else Q()).count()


def parse_jobs(text: str, now: datetime | None = None) -> Query:
    """Raises BadQuery. Relative dates count from `now`."""
    return _parse(JOBS, text, now)


def parse_work_items(text: str, now: datetime | None = None) -> Query:
    return _parse(WORK_ITEMS, text, now)


def refine(text: str, field: str, value: str | None) -> str:
    """A search of jobs, narrowed to those whose field has this very value."""
    with as_bad_query():
        return add_term(text, JOBS.fields, field, value)


def _parse(table: Table, text: str, now: datetime | None) -> Query:
    context = Context(now or timezone.now())
    with as_bad_query():
        parsed = parse(text, table.fields, context)
    return Query(table, parsed, parsed.condition, context)
