"""What the listed jobs have in common: when they were created, and their commonest values."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from jobs.admin import chart, wording
from jobs.admin.filters import Filters
from jobs.errors import InvalidInput
from jobs.searching import SearchTimeout
from jobs.searching.facets import Bucket, FacetValue

TEMPLATE = "jobs/explorer/parts/breakdown.html"
TITLES = {"handler": "Handler", "queue": "Queue", "state": "State", "label": "Label", "error_kind": "Error"}
VALUES_SHOWN = 5


class Value(NamedTuple):
    text: str
    jobs: int
    share: str
    address: str


class Span(NamedTuple):
    position: int
    label: str
    path: str
    start: str
    end: str
    # None if no job is in it.
    address: str | None


class Histogram(NamedTuple):
    spans: list[Span]
    unit: str
    top: int
    times: list[str]


def breakdown(request: HttpRequest) -> HttpResponse:
    """Asked for apart from the rows, which never wait for it."""
    filters = Filters.of(request.GET)
    try:
        facets = filters.query().facets(list(TITLES), top=VALUES_SHOWN)
    except (InvalidInput, SearchTimeout) as error:
        return render(request, TEMPLATE, {"problem": str(error)})
    address = f"?{filters.encoded()}"
    context = {
        "total": facets.total,
        "exact": facets.exact,
        "address": address,
        "histogram": _histogram(facets.histogram, address, facets.exact) if facets.histogram else None,
        "facets": [
            (field, title, [_value(field, value, facets.total, address) for value in facets.values[field]])
            for field, title in TITLES.items()
            if facets.values.get(field)
        ],
    }
    return render(request, TEMPLATE, context)


def _value(field: str, value: FacetValue, total: int, address: str) -> Value:
    text = wording.exact_status(value.value) if field == "state" else value.value
    share = f"{value.count / max(1, total):.3f}"
    return Value(text, value.count, share, f"{address}&{urlencode({'field': field, 'value': value.value})}")


def _histogram(buckets: Sequence[Bucket], address: str, exact: bool) -> Histogram:
    # The commonest width: a day with a clock change, or a month, may differ.
    width = sorted(bucket.end - bucket.start for bucket in buckets)[len(buckets) // 2]
    labels = chart.time_labels([bucket.start for bucket in buckets], _time_format(buckets, width))
    top = chart.round_up(max(bucket.count for bucket in buckets))
    spans = []
    for position, (bucket, label) in enumerate(zip(buckets, labels, strict=True)):
        bounds = {"from": bucket.start.isoformat(), "to": bucket.end.isoformat()}
        text = f"{label}: {'' if exact else 'about '}{bucket.count:,}"
        path = chart.column(position, chart.height(bucket.count, top))
        link = f"{address}&{urlencode(bounds)}" if bucket.count else None
        spans.append(Span(position, text, path, bounds["from"], bounds["to"], link))
    shown = dict.fromkeys((0, len(labels) // 2, len(labels) - 1))
    return Histogram(spans, wording.span(width), top, [labels[index] for index in shown])


def _time_format(buckets: Sequence[Bucket], width: timedelta) -> str:
    if width >= timedelta(hours=23):
        return "%Y-%m-%d"
    time = "%H:%M" if width >= timedelta(minutes=1) else "%H:%M:%S"
    return time if wording.Clock().is_today(buckets[0].start) else f"%Y-%m-%d {time}"
