"""What could come next in a query that is still being typed."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice

from jobs_lucene.fields import Field, Fields
from jobs_lucene.text import fold
from jobs_lucene.tokens import Place, last_place
from jobs_lucene.values import unescape

MOST = 12

_REST_OF_WORD = re.compile(r"""[^\s():"”]*[:"”]?""")


@dataclass(frozen=True, slots=True)
class Completion:
    """`text` is the whole new query, and `caret` where the cursor goes in it."""

    label: str
    detail: str
    text: str
    caret: int


def complete(
    text: str, caret: int, fields: Fields, values: Callable[[str, Field, str], Iterable[str]]
) -> list[Completion]:
    """`values(name, field, typed)` gives query text for a field's values; those that fit are offered."""
    place = last_place(text[:caret], fields)
    typed = fold(unescape(text[place.start : caret].lstrip('"“”„')))
    field = fields.find(place.field) if place.field else None
    if place.field and field:
        offers = dict.fromkeys(values(place.field.lower(), field, typed), place.field.lower())
    else:
        offers = {f"{name}:": field.help for name, field in fields.named.items()}
    fitting = [offer for offer in offers if typed in fold(offer)]
    fitting.sort(key=lambda offer: not fold(offer).lstrip('"').startswith(typed))
    rest = _REST_OF_WORD.match(text, caret) if place.start < caret else None
    after = text[rest.end() if rest else caret :]
    completions = []
    for offer in islice(fitting, MOST):
        space = " " if field and not after.startswith((" ", ")")) else ""
        before = text[: place.start] + _joiner(text, place) + offer + space
        completions.append(Completion(offer, offers[offer], before + after, len(before)))
    return completions


def _joiner(text: str, place: Place) -> str:
    if not place.after_term:
        return ""
    # The values in a field's group are most often alternatives.
    return " " * (not text[place.start - 1].isspace()) + ("OR " if place.group else "AND ")
