"""Completions for the search bar. Their cost does not grow with the history."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from jobs.errors import InvalidInput
from jobs.models import Job
from jobs.models.text import NAMES
from jobs.searching.fields import JOBS
from jobs.searching.query import parse_jobs
from jobs.stats import counts
from jobs_lucene import completion
from jobs_lucene.completion import Completion
from jobs_lucene.fields import Context, Field
from jobs_lucene.tokens import MOST_BYTES
from jobs_lucene.values import Value, as_value, quote

RECENT_JOBS = 500
# The index of the text needs three letters.
SHORTEST_SEARCHED, SEARCHED_JOBS, SEARCH_SECONDS = 3, 50, 0.25


def complete(text: str, caret: int | None = None) -> list[Completion]:
    if len(text) > MOST_BYTES:
        return []
    caret = len(text) if caret is None else max(0, min(caret, len(text)))
    return completion.complete(text, caret, JOBS.fields, partial(_values, Context(datetime.now(UTC))))


def _values(context: Context, name: str, field: Field, typed: str) -> Iterable[str]:
    if name in ("queue", "handler"):
        return field.suggestions(context)
    if name == "error_kind":
        return [quote(group.error_kind) for group in counts.failure_groups()]
    if name == "error":
        return [
            as_value(group.error_kind.partition(":")[0])
            for group in counts.failure_groups()
            if group.error_kind
        ]
    if name == "tags":
        # Only a quoted tag is matched whole.
        return map(quote, _used(name, typed))
    if name in ("label", "concurrency_key", *NAMES):
        return [*map(as_value, _used(name, typed)), "null", "*"]
    return [*field.suggestions(context), *(["null", "*"] if field.nullable else [])]


def _used(column: str, typed: str) -> list[str]:
    """The values on recent jobs, commonest first, then those on older jobs that start with what is typed."""
    values = list(Job.objects.order_by("-created", "-id").values_list(column, flat=True)[:RECENT_JOBS])
    if len(typed) >= SHORTEST_SEARCHED and len(values) == RECENT_JOBS:
        start = "".join(character if character.isalnum() else f"\\{character}" for character in typed)
        with suppress(InvalidInput):
            starting = parse_jobs("").having(column, Value(f"{start}*"))
            page = starting.page("created", size=SEARCHED_JOBS, seconds=SEARCH_SECONDS)
            values += Job.objects.filter(id__in=page.ids).values_list(column, flat=True)
    if column == "tags":
        values = [tag for tags in values for tag in tags or ()]
    return [value for value, _ in Counter(filter(None, values)).most_common()]
