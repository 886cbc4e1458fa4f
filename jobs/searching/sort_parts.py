"""For each sort field of jobs, parts of the table that cover it and are quick to put in order.

A series lists its parts in the order of the sort. Where there are several series, they are merged.
None stands for the remaining jobs, where there is no better way than to sort them.
"""

import string
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any, TypeAlias

from django.db.models import F, Manager, Q, Value
from django.db.models.lookups import GreaterThanOrEqual, LessThanOrEqual

from jobs.models import Job, WorkItem
from jobs.models.job import is_running
from jobs.searching.fields import JOBS
from jobs.searching.kinds import JobName, StartTime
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
    """The `jobs` among those that an `index` finds: each has a `key`, and they are in its order or few."""

    index: Q
    key: Operand
    jobs: Condition = EVERYTHING


@dataclass(frozen=True, slots=True)
class ById:
    """Jobs whose key is their id, as text."""

    jobs: Condition


Part: TypeAlias = Tied | Indexed | ById
Series: TypeAlias = Iterable[Part | None]


def of(order: Order, needed: int, last: Row | None) -> list[Series]:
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
            return [_parts(*usual, retried)[::step], [Indexed(is_running(), key)]]
        case "preferred_start_time":
            undelayed = StartTime.UNDELAYED
            return [[Indexed(~undelayed, key)], [Indexed(Q(), "created", Where(undelayed))]]
        case "duration" if order.descending:
            return [[Indexed(Q(GreaterThanOrEqual(key, SLOW_MILLISECONDS)), key), None]]
        case "started" | "finished" if isinstance(field, Ordered):
            return [_near_the_last_change(field, order, needed, last)]
        case "work_item_id":
            return [_near_the_first_items(order, needed, last)]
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
    return [[None]]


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


def _near_the_last_change(field: Ordered[datetime], order: Order, needed: int, last: Row | None) -> Series:
    """Most jobs start and end about when they last change, and a block index finds a short span of those."""
    if span := _some_way_on(Job.objects, "updated", order, needed, last):
        yield Indexed(JOBS.filters.row_by_row(field.within(*span)), order.key)
    yield None


def _near_the_first_items(order: Order, needed: int, last: Row | None) -> Series:
    """A job goes by the lowest of its work items' ids, which the index of those ids finds."""
    if span := _some_way_on(WorkItem.objects, "id", order, needed, last):
        ends = [
            (test, id) for test, id in zip((GreaterThanOrEqual, LessThanOrEqual), span, strict=True) if id
        ]
        items = WorkItem.objects.filter(*(test(F("id"), Value(id)) for test, id in ends))
        yield Indexed(
            Q(*(test(order.key, Value(id)) for test, id in ends), id__in=items.values("job_id")), order.key
        )
    yield None


def _some_way_on(
    rows: "Manager[Any]", column: str, order: Order, needed: int, last: Row | None
) -> tuple[Any, Any] | None:
    """The low and high ends of several pages of an indexed column, from `last` on; None if it has fewer."""
    start = last.key if last else None
    onward = rows.filter(Q((f"{column}__{'lt' if order.descending else 'gt'}", start)) if start else Q())
    values = onward.order_by("-" * order.descending + column).values_list(column, flat=True)
    for end in values[NEARBY_PER_NEEDED * needed :][:1]:
        return (end, start) if order.descending else (start, end)
    return None
