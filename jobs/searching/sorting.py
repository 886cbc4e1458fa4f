"""Finds a page of jobs in an order that no single index holds, by taking the table a part at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from django.db.models import Q

from jobs.searching import sort_parts
from jobs.searching.finder import Finder
from jobs.searching.groups import names_a_group
from jobs.searching.order import Order, Row
from jobs.searching.sort_parts import ById, Indexed, Part, Tied
from jobs_lucene.conditions import EVERYTHING, NOTHING, all_of, conjuncts

# Each part takes a few statements.
MOST_PARTS = 24


def find(finder: Finder, last: Row | None) -> list[Row]:
    """The page that follows `last`."""
    merged: list[Row] = []
    # A search needs more of the first jobs to fill its page.
    needed = finder.needed * (1 if finder.condition == EVERYTHING else 4)
    for parts in sort_parts.of(finder.order, needed, last):
        rows = _first_of_series(_remaining(parts, finder, last), finder, last)
        if rows is None:
            return replace(finder, scope=finder.order.after(last)).sort_all()
        merged += rows
    return finder.order.sorted(merged)[finder.offset : finder.needed]


def _first_of_series(parts: Iterable[Part | None], finder: Finder, last: Row | None) -> list[Row] | None:
    """None if it is quicker to sort every match."""
    # For any other search, finding the matches in one part costs as much as finding them all.
    only_groups = all(map(names_a_group, conjuncts(finder.condition)))
    search = Finder.find if only_groups else Finder.find_if_common
    rows: list[Row] = []
    for number, part in enumerate(parts):
        if part is None or number == MOST_PARTS:
            return None
        found = _first(part, replace(finder, offset=0, size=finder.needed - len(rows)), last, search)
        if found is None:
            return None
        rows += found
        if len(rows) == finder.needed:
            break
    return rows


def _remaining(parts: Iterable[Part | None], finder: Finder, last: Row | None) -> Iterator[Part | None]:
    """Leaves out the parts that plainly hold no match, or come before `last`."""
    for part in parts:
        passed = last is not None and last.key is None and isinstance(part, Indexed)
        if last and isinstance(part, Tied):
            passed = finder.order.sorted([last, Row(part.key, last.id)])[0] != last
        if part is None or (not passed and all_of([finder.condition, part.jobs]) != NOTHING):
            yield part


def _first(
    part: Part, finder: Finder, last: Row | None, search: Callable[[Finder], list[Row] | None]
) -> list[Row] | None:
    finder = replace(finder, condition=all_of([finder.condition, part.jobs]))
    if isinstance(part, Indexed):
        order = replace(finder.order, key=part.key, may_be_unset=False)
        return search(replace(finder, order=order, scope=part.index & order.after(last)))
    by_id = Order("job_id", "id", "id", finder.order.descending)
    if isinstance(part, ById):
        rows = search(replace(finder, order=by_id, scope=finder.order.after(last)))
        return rows and [Row(str(row.id), row.id) for row in rows]
    after = by_id.after(Row(last.id, last.id)) if last and last.key == part.key else Q()
    rows = search(replace(finder, order=by_id, scope=after))
    return rows and [Row(part.key, row.id) for row in rows]
