"""What a search's matches have in common, from a number of rows that does not grow with the history.

Few matches are all read. Many are estimated from a sample, which is the same until the jobs change.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from django.db.models import Q

from jobs.core import values
from jobs.db import scans
from jobs.db.sql import run
from jobs.errors import InvalidInput
from jobs.models import Job
from jobs.models.job import live_fields
from jobs.searching import histogram
from jobs.searching.errors import SearchTimeout
from jobs.searching.fields import JOBS
from jobs.searching.histogram import Bucket
from jobs.searching.limit import time_limit
from jobs.searching.statements import select
from jobs_lucene.conditions import Condition, Where, all_of, conjuncts
from jobs_lucene.filters import has_text
from jobs_lucene.sql import Operand, Sql, Statement
from jobs_lucene.text import fold

FACET_FIELDS = ("handler", "queue", "state", "label", "error_kind")
TIMES = ("created", "updated")
# How many rows are read: all the matches, or a sample of the jobs.
MOST_ROWS = 10_000
# A span of time with fewer jobs than this is sampled by itself, through its index.
MOST_IN_SPAN = 150_000
# A sample with fewer matches than this is taken again, so many times larger.
ENOUGH_MATCHES, LARGER = 1_000, 4
# Reading all of a few matches can mean reading every job, if no index finds them.
EXACT_SECONDS = 0.1
# Fewer sampled rows than this in each bucket would draw the sample's shape, not that of the jobs.
SAMPLED_PER_BUCKET, FEWEST_BUCKETS = 25, 12
_TABLE = Job._meta.db_table


class FacetValue(NamedTuple):
    value: str
    count: int  # type: ignore[assignment]


class Facets(NamedTuple):
    total: int
    # False if the counts are estimates.
    exact: bool
    values: dict[str, list[FacetValue]]
    histogram: list[Bucket]


class _Sample(NamedTuple):
    rows: list[tuple[Any, ...]]
    # How many matches each row stands for.
    weight: int


def of(condition: Condition, fields: Iterable[str], top: int, over: str, now: datetime) -> Facets:
    names = list(dict.fromkeys(fields))
    for name in names:
        if name not in FACET_FIELDS:
            raise InvalidInput(f"{values.shown(name)} has no facet. Use any of {', '.join(FACET_FIELDS)}.")
    if over not in TIMES:
        raise InvalidInput(f"A histogram is over {' or '.join(TIMES)}, not {values.shown(over)}.")
    columns: dict[str, Operand] = {name: live_fields()[name] if name == "state" else name for name in names}
    rows, weight = _Sampler(condition, {"moment": over, **columns}).take()
    buckets = histogram.MOST_BUCKETS
    if weight > 1:
        buckets = min(buckets, max(FEWEST_BUCKETS, len(rows) // SAMPLED_PER_BUCKET))
    return Facets(
        total=len(rows) * weight,
        exact=weight == 1,
        values={
            name: _commonest(name, Counter(row[place] for row in rows), top, weight)
            for place, name in enumerate(names, start=1)
        },
        histogram=histogram.of([scans.in_utc(row[0]) for row in rows], weight, now.tzinfo or UTC, buckets),
    )


def _commonest(name: str, found: Counter[str | None], top: int, weight: int) -> list[FacetValue]:
    """Spellings that a search for one of them would find alike count as one, shown as the commonest."""
    alike: dict[str, Counter[str]] = defaultdict(Counter)
    for value, jobs in found.items():
        if value:
            alike[value if name == "error_kind" else fold(value)][value] = jobs
    merged = [
        FacetValue(min(spellings, key=lambda value: (-spellings[value], value)), spellings.total() * weight)
        for spellings in alike.values()
    ]
    return sorted(merged, key=lambda facet: (-facet.count, facet.value))[:top]


@dataclass(frozen=True)
class _Sampler:
    condition: Condition
    columns: dict[str, Operand]

    def take(self) -> _Sample:
        # Looking up a job's text costs more than all the rest.
        size = MOST_ROWS // 2 if has_text(self.condition) else MOST_ROWS
        with time_limit():
            span, jobs = self._span()
            sample = self._spread(span, jobs, size if jobs is None or jobs > MOST_ROWS else MOST_ROWS)
        if sample.weight > 1 and len(sample.rows) * sample.weight <= MOST_ROWS:
            with suppress(SearchTimeout), time_limit(EXACT_SECONDS):
                if len(rows := self._matches(MOST_ROWS + 1)) <= MOST_ROWS:
                    return _Sample(rows, 1)
        if sample.weight > 1 and len(sample.rows) < ENOUGH_MATCHES:
            with time_limit():
                return self._spread(span, jobs, size * LARGER)
        return sample

    def _span(self) -> tuple[Q, int | None]:
        """A span of time that holds every match, or else all time; and its jobs, if they are not many."""
        for column in TIMES:
            ranges = [p for p in conjuncts(self.condition) if isinstance(p, Where) and p.column == column]
            within = JOBS.filters.row_by_row(all_of(ranges))
            if ranges and (jobs := _count(within, column, MOST_IN_SPAN)) <= MOST_IN_SPAN:
                return within, jobs
        jobs = _count(Q(), TIMES[0], MOST_ROWS)
        return Q(), jobs if jobs <= MOST_ROWS else None

    def _spread(self, span: Q, jobs: int | None, size: int) -> _Sample:
        """The matches among about `size` of the span's jobs."""
        matching = JOBS.filters.row_by_row(self.condition)
        if jobs is None:
            source, weight = scans.sample(_TABLE, size)
        else:
            weight = max(1, math.ceil(jobs / size))
            sql, params = select(Job.objects, {}, Q(span, Sql(scans.one_in(_TABLE, weight))))
            source = Statement(scans.by_itself(sql), params)
        return _Sample(run(*select(Job.objects, self.columns, matching, source)), weight)

    def _matches(self, most: int) -> list[tuple[Any, ...]]:
        sql, params = select(Job.objects, self.columns, JOBS.every_match(self.condition))
        return run(f"{scans.with_limit_hidden(sql)} LIMIT {most}", params)


def _count(within: Q, column: str, most: int) -> int:
    """Through the column's index, and no further than one past `most`."""
    sql, params = select(Job.objects, {"moment": column}, within)
    return run(f"SELECT COUNT(*) FROM ({sql} ORDER BY moment LIMIT {most + 1}) counted", params)[0][0]
