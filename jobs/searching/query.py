"""A parsed search, and the ways to run it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo
from typing import Any, NamedTuple, Self
from uuid import UUID

from django.db.models import Q, QuerySet

from jobs.errors import InvalidInput
from jobs.searching import facets, sorting, totals
from jobs.searching.errors import as_bad_query
from jobs.searching.facets import FACET_FIELDS, Facets
from jobs.searching.fields import JOBS, WORK_ITEMS, Table
from jobs.searching.finder import Finder
from jobs.searching.limit import time_limit
from jobs.searching.order import Order, Row
from jobs_lucene import editing
from jobs_lucene.columns import Choice, Name
from jobs_lucene.conditions import Condition, Where, all_of
from jobs_lucene.errors import BadValue
from jobs_lucene.fields import Context
from jobs_lucene.ordered import Date
from jobs_lucene.parsing import Parsed, parse
from jobs_lucene.values import Value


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

    def did_you_mean(self) -> str | None:
        """If the text names a handler or queue that no job has, the text with the nearest one instead."""
        return editing.correct_names(self.text, self.table.fields, self.context)

    def require_unambiguous(self) -> None:
        """Raise BadQuery unless the text is clear enough to act on all of its matches."""
        with as_bad_query():
            self.parsed.require_unambiguous()

    def narrow(self, queue: str | None = None, states: Iterable[str] | None = None) -> Self:
        queues, state = self.table.fields.named["queue"], self.table.fields.named["state"]
        assert isinstance(queues, Name) and isinstance(state, Choice)
        query = self if queue is None else self._and(queues.among([queue]))
        return query if states is None else query._and(state.among(states))

    def having(self, field: str, value: str | Value) -> Self:
        """Narrow it as the term `field:"value"` would."""
        asked = Value.exactly(value) if isinstance(value, str) else value
        try:
            return self._and(self.table.fields.named[field].resolve(asked, self.context)[0])
        except BadValue as bad:
            raise InvalidInput(f"{field}: {bad.problem}. {bad.advice}") from None

    def during(self, field: str, start: datetime | None = None, end: datetime | None = None) -> Self:
        """Narrow it as the term `field:[start TO end}` would."""
        times = self.table.fields.named[field]
        assert isinstance(times, Date)
        return self._and(times.within(start, end, include_high=end is None))

    def filter(self, q: Q) -> Self:
        return self._and(Where(q)) if q else self

    def _and(self, condition: Condition) -> Self:
        return replace(self, condition=all_of([self.condition, condition]))

    @property
    def q(self) -> Q:
        return self.table.filters.as_a_set(self.condition)

    def queryset(self) -> QuerySet[Any]:
        """Every match, in no order and under no time limit."""
        return self.table.filters.rows.filter(self.q)

    def count(self) -> int:
        with time_limit():
            return totals.count(self.table, self.condition)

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
        last, count = order.read_cursor(cursor) if cursor else None, None
        with time_limit(seconds):
            # One row more tells whether another page follows.
            rows = self._rows(Finder(self.table, self.condition, order, size + 1, offset), last)
            if total:
                saw_all = len(rows) <= size and not cursor and (rows or not offset)
                count = offset + len(rows) if saw_all else totals.count(self.table, self.condition)
        following = order.cursor(rows[size - 1]) if len(rows) > size > 0 else None
        return Page([row.id for row in rows[:size]], count, following)

    def matching_ids(self, size: int = 5_000) -> Iterator[list[UUID]]:
        """The ids of all matches, oldest first, in lists that each take one search under the time limit.

        No transaction stays open in between. Rows created after the first search are left out.
        """
        with time_limit():
            newest = self.table.filters.rows.order_by("-created").values_list("created", flat=True).first()
        created, cursor = self.table.fields.named["created"], None
        assert isinstance(created, Date)
        existing = self._and(created.within(None, newest))
        while newest:
            ids, _, cursor = existing.page("created", descending=False, size=size, cursor=cursor)
            if ids:
                yield ids
            if not cursor:
                return

    def facets(self, fields: Iterable[str] = FACET_FIELDS, top: int = 10, over: str = "created") -> Facets:
        """What the matching jobs have in common, and when they were created or updated."""
        assert self.table is JOBS
        return facets.of(self.condition, fields, top, over, self.context.now)

    def _rows(self, finder: Finder, last: Row | None) -> list[Row]:
        indexed = finder.order.name in self.table.indexed
        if self.table is JOBS and not indexed:
            return sorting.find(finder, last)
        finder.scope = finder.order.after(last)
        return finder.find() if indexed else finder.sort_all()


def parse_jobs(text: str, now: datetime | None = None, zone: tzinfo = UTC) -> Query:
    """Raises BadQuery. Relative dates count from `now`, and dates with no offset are in `zone`."""
    return _parse(JOBS, text, now, zone)


def parse_work_items(text: str, now: datetime | None = None, zone: tzinfo = UTC) -> Query:
    return _parse(WORK_ITEMS, text, now, zone)


def refine(text: str, field: str, value: str | None) -> str:
    """A search of jobs, narrowed to those whose field has this very value."""
    with as_bad_query():
        return editing.add_term(text, JOBS.fields, field, value)


def refine_span(text: str, field: str, start: datetime, end: datetime, zone: tzinfo = UTC) -> str:
    """A search of jobs, narrowed to the times from `start` until `end` in place of any that it had."""
    with as_bad_query():
        return editing.set_span(text, JOBS.fields, field, start, end, zone)


def _parse(table: Table, text: str, now: datetime | None, zone: tzinfo) -> Query:
    context = Context((now or datetime.now(UTC)).astimezone(zone))
    with as_bad_query():
        parsed = parse(text, table.fields, context)
    return Query(table, parsed, parsed.condition, context)
