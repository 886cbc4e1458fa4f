"""For each sort field of jobs, parts of the table that cover it and are quick to put in order.

A series lists its parts in the order of the sort. Where there are several series, they are merged.
"""

import string
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any, TypeAlias

from django.db.models import F, Q
from django.db.models.lookups import GreaterThanOrEqual, LessThanOrEqual

from jobs.models import Job, WorkItem
from jobs.models.job import is_running
from jobs.searching.fields import JOBS
from jobs.searching.kinds import JobName
from jobs.searching.order import Key, Order, Row, is_unset
from jobs_lucene.columns import Choice, Exact, Id, Name, Text
from jobs_lucene.conditions import EVERYTHING, Condition, Where
from jobs_lucene.ordered import Ordered
from jobs_lucene.sql import SORTED_CHARACTERS, Operand, text_order
from jobs_lucene.text_index import Entry, Inside

# Jobs that take less are left out of the index of durations, which would slow a worker that runs many.
SLOW_MILLISECONDS = 100
# How many of the first rows in a related order are taken to hold a page, for each row of it.
NEARBY_PER_NEEDED = 10
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


@dataclass(frozen=True, slots=True)
class Tied:
    """Jobs that share one key, and so go by id."""

    jobs: Condition
    key: Key


@dataclass(frozen=True, slots=True)
class Indexed:
    """The `jobs` among those that a partial `index` holds in the order of `key`, which is set in each."""

    index: Q
    key: Operand
    jobs: Condition = EVERYTHING


@dataclass(frozen=True, slots=True)
class ById:
    """Jobs whose key is their id, as text."""

    jobs: Condition


@dataclass(frozen=True, slots=True)
class Unordered:
    """Jobs to be sorted: a few, or as a last resort all the others."""

    jobs: Condition


Part: TypeAlias = Tied | Indexed | ById | Unordered


def of(order: Order, needed: int, last: Row | None) -> list[Iterable[Part]]:
    """No series, if there is no better way than to sort them all."""
    field, key, step = JOBS.fields.named[order.name], order.key, -1 if order.descending else 1
    unset = Tied(Where(is_unset(key)), None)
    match order.name:
        case "priority":
            low, high = (Indexed(Q((f"priority__{side}", 0)), key) for side in ("lt", "gt"))
            return [_parts(low, Tied(Where(Q(priority=0)), 0), high)[::step]]
        case "document_count":
            none = Tied(Where(Q(document_count__lte=0)), 0)
            return [_parts(none, Indexed(Q(document_count__gt=0), key))[::step]]
        case "attempts":
            idle, name = ~is_running(), "stored_attempts"
            usual = (Tied(Where(Q((name, count)) & idle), count) for count in (0, 1))
            retried = Indexed(Q(stored_attempts__gt=1), name, Where(idle))
            return [_parts(*usual, retried)[::step], [Unordered(Where(is_running()))]]
        case "preferred_start_time":
            undelayed = Q(preferred_start_time=F("created"))
            return [[Indexed(~undelayed, key)], [Indexed(Q(), "created", Where(undelayed))]]
        case "duration" if order.descending:
            slow = Q(GreaterThanOrEqual(key, SLOW_MILLISECONDS))
            return [[Indexed(slow, key), Unordered(Where(~slow | is_unset(key)))]]
        case "started" | "finished" if isinstance(field, Ordered):
            return [_near_the_last_change(field, order, needed, last)]
        case "work_item_id":
            return [_near_the_first_items(order, needed, last)]
        case "rq_job_id":
            return [[Unordered(field.is_set()), unset]]
        case "query_from" | "query_to" | "max_documents":
            return [[Indexed(is_unset(key, False), key), unset]]
    match field:
        case Choice() | Name():
            return [_each_value(field, order)]
        case JobName():
            named = Indexed(_has_entry(own := text_order(field.own)), own)
            return [[named], [ById(Where(is_unset(own)))]]
        case Entry() | Inside():
            return [[Indexed(_has_entry(key), key), unset]]
        case Exact() | Text() | Id():
            return [[Indexed(is_unset(field.column, False) & is_unset(key, False), key), unset]]
    return []


def _parts(*parts: Part) -> list[Part]:
    return list(parts)


def _has_entry(key: Operand) -> Q:
    return is_unset(key, False) & Q(search_text__text__isnull=False)


def _each_value(field: Choice | Name, order: Order) -> Iterator[Part]:
    def key(value: str) -> str:
        return value[:SORTED_CHARACTERS].translate(_ASCII_LOWER)

    values = field.possible if isinstance(field, Choice) else field.known()
    for shared, alike in groupby(sorted(values, key=key, reverse=order.descending), key):
        yield Tied(field.among(list(alike)), shared)


def _near_the_last_change(
    field: Ordered[datetime], order: Order, needed: int, last: Row | None
) -> Iterator[Part]:
    """Most jobs start and end about when they last change, and a block index finds a short span of those."""
    start = last.key if last and isinstance(last.key, datetime) else None
    bound = _some_way_on(Job.objects, "updated", order, needed, start)
    if bound is None:
        yield Unordered(EVERYTHING)
        return
    yield Unordered(field.within(*(start, bound)[:: -1 if order.descending else 1]))
    yield _beyond(order, bound)


def _near_the_first_items(order: Order, needed: int, last: Row | None) -> Iterator[Part]:
    start = last.key if last else None
    bound = _some_way_on(WorkItem.objects, "id", order, needed, start)
    if bound is None:
        yield Unordered(EVERYTHING)
        return
    low, high = (start, bound)[:: -1 if order.descending else 1]
    items = WorkItem.objects.filter(**{test: id for test, id in (("id__gte", low), ("id__lte", high)) if id})
    yield Unordered(Where(Q(id__in=items.values("job_id")) & _up_to(order, bound)))
    yield _beyond(order, bound)


def _some_way_on(rows: Any, column: str, order: Order, needed: int, start: Key) -> Any:
    """The value of an indexed column, several pages on from `start`."""
    onward = rows.filter((f"{column}__{'lt' if order.descending else 'gt'}", start)) if start else rows
    values = onward.order_by("-" * order.descending + column).values_list(column, flat=True)
    return next(iter(values[NEARBY_PER_NEEDED * needed :][:1]), None)


def _up_to(order: Order, bound: Key) -> Q:
    test = GreaterThanOrEqual if order.descending else LessThanOrEqual
    return Q(test(F(order.key) if isinstance(order.key, str) else order.key, bound))


def _beyond(order: Order, bound: Key) -> Unordered:
    return Unordered(Where(~_up_to(order, bound) | is_unset(order.key)))
