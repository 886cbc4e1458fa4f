"""Finds a page of jobs in an order that no single index holds, by taking the table a part at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from django.db.models import Q

from jobs.searching import sort_parts
from jobs.searching.finder import Finder
from jobs.searching.groups import names_a_group
from jobs.searching.order import Order, Row
from jobs.searching.sort_parts import ById, Indexed, Part, Tied
from jobs_lucene.conditions import EVERYTHING, NOTHING, all_of, conjuncts

# Each part takes a few statements. For a search of more than groups, it may read every match again.
MOST_PARTS, MOST_PARTS_OF_A_SEARCH = 24, 3


def find(finder: Finder, last: Row | None) -> list[Row]:
    """The page that follows `last`."""
    whole = replace(finder, scope=finder.order.after(last))
    series = sort_parts.of(finder.order, finder.needed, last)
    if not series or finder.condition == NOTHING:
        return whole.sort_all()
    if finder.condition != EVERYTHING and (few := whole.sort_if_few()) is not None:
        return few
    most = MOST_PARTS if all(map(names_a_group, conjuncts(finder.condition))) else MOST_PARTS_OF_A_SEARCH
    merged: list[Row] = []
    for parts in series:
        rows: list[Row] = []
        for number, part in enumerate(_remaining(parts, finder, last)):
            if number == most:
                return whole.sort_all()
            rows += _first(part, replace(finder, offset=0, size=finder.needed - len(rows)), last)
            if len(rows) == finder.needed:
                break
        merged += rows
    return finder.order.sorted(merged)[finder.offset : finder.needed]


def _remaining(parts: Iterable[Part], finder: Finder, last: Row | None) -> Iterator[Part]:
    """Leaves out the parts that plainly hold no match, or come before `last`."""
    for part in parts:
        passed = last is not None and last.key is None and isinstance(part, Indexed)
        if last and isinstance(part, Tied):
            passed = finder.order.sorted([last, Row(part.key, last.id)])[0] != last
        if not passed and all_of([finder.condition, part.jobs]) != NOTHING:
            yield part


def _first(part: Part, finder: Finder, last: Row | None) -> list[Row]:
    finder = replace(finder, condition=all_of([finder.condition, part.jobs]))
    order, by_id = finder.order, Order("job_id", "id", "id", finder.order.descending)
    match part:
        case Indexed():
            order = replace(order, key=part.key, may_be_unset=False)
            return replace(finder, order=order, scope=part.index & order.after(last)).find()
        case Tied():
            after = by_id.after(Row(last.id, last.id)) if last and last.key == part.key else Q()
            return [Row(part.key, row.id) for row in replace(finder, order=by_id, scope=after).find()]
        case ById():
            rows = replace(finder, order=by_id, scope=order.after(last)).find()
            return [Row(str(row.id), row.id) for row in rows]
    return replace(finder, scope=order.after(last)).sort_all()
