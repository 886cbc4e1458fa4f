"""Hides secrets: a job's secret arguments wherever they are quoted, and any that their form gives away."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate

from jobs.masking import forms, known
from jobs.masking.kinds import error_kind
from jobs.masking.names import secret_positions
from jobs.masking.payloads import Call, document, json_document, positional, secrets_of, text
from jobs.masking.spans import MASK, cover

__all__ = [
    "MASK",
    "document",
    "error_kind",
    "hide_in_each",
    "hide_secrets",
    "json_document",
    "positional",
    "secret_positions",
    "text",
]


def hide_secrets(error: str, calls: Iterable[Call]) -> str:
    """What a viewer may read of an error, or of any other text that these calls' handler wrote."""
    return cover(error, [*forms.find(error), *known.find(error, _secrets(calls))])


def hide_in_each(texts: Sequence[str], calls: Iterable[Call]) -> list[str]:
    """The same for many short texts, with one pass over the arguments."""
    starts = list(accumulate((len(each) + 1 for each in texts), initial=0))
    spans = [list(forms.find(each)) for each in texts]
    for start, end in known.find("\0".join(texts), _secrets(calls)):
        index = bisect_right(starts, start) - 1
        spans[index].append((start - starts[index], end - starts[index]))
    return list(map(cover, texts, spans))


def _secrets(calls: Iterable[Call]) -> set[str]:
    return {secret for call in calls for secret in secrets_of(call)}
