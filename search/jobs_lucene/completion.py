"""What could come next in a query that is still being typed."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice

from jobs_lucene.fields import Field, Fields
from jobs_lucene.patterns import quote, unescape
from jobs_lucene.text import fold
from jobs_lucene.tokens import FIELD, PHRASE

MOST = 12

_PIECE = re.compile(
    rf"""(?P<space>\s+) | (?P<open>\() | (?P<close>\))
        | (?P<operator>(?:AND|OR|NOT)(?=[\s(]) | && | \|\| | [!+-])
        | (?P<value>(?-x:{PHRASE.pattern}) | [\[{{][^\]}}]*[\]}}])
        | (?P<partial>["“”„\[{{].* | (?:[^\s()\\]|\\.?)+)""",
    re.VERBOSE | re.DOTALL,
)
_REST_OF_WORD = re.compile(r"""[^\s():"”]*[:"”]?""")
_PLAIN = re.compile(r"\w[\w.-]*")


@dataclass(frozen=True, slots=True)
class Completion:
    """`text` is the whole new query, and `caret` where the cursor goes in it."""

    label: str
    detail: str
    text: str
    caret: int


@dataclass(frozen=True, slots=True)
class _Place:
    """The word at the caret: where it starts, whose value it is, and what must join it to the last term."""

    start: int
    name: str | None
    joiner: str


def as_value(text: str) -> str:
    """`text` as a value in a query, in quotes only if it needs them."""
    reserved = text.upper() in ("AND", "OR", "NOT", "TO", "NULL")
    return text if _PLAIN.fullmatch(text) and not reserved else quote(text)


def complete(
    text: str, caret: int, fields: Fields, values: Callable[[str, Field, str], Iterable[str]]
) -> list[Completion]:
    """`values(name, field, typed)` gives query text for a field's values; those that fit are kept."""
    place = _locate(text[:caret], fields)
    typed = fold(unescape(text[place.start : caret].lstrip('"“”„')))
    field = fields.find(place.name) if place.name else None
    if place.name and field:
        offers = dict.fromkeys(values(place.name.lower(), field, typed), place.name.lower())
    else:
        offers = {f"{name}:": field.help for name, field in fields.named.items()}
    fitting = [offer for offer in offers if typed in fold(offer)]
    fitting.sort(key=lambda offer: not fold(offer).lstrip('"').startswith(typed))
    rest = _REST_OF_WORD.match(text, caret) if place.start < caret else None
    after = text[rest.end() if rest else caret :]
    completions = []
    for offer in islice(fitting, MOST):
        space = " " if field and not after.startswith((" ", ")")) else ""
        before = text[: place.start] + place.joiner + offer + space
        completions.append(Completion(offer, offers[offer], before + after, len(before)))
    return completions


def _locate(text: str, fields: Fields) -> _Place:
    groups: list[str | None] = [None]
    pending = None
    after_term = False
    position = 0
    while position < len(text):
        named = None if pending else FIELD.match(text, position)
        if named and fields.find(named[1]):
            pending, after_term, position = named[1], False, named.end()
            continue
        piece = _PIECE.match(text, position)
        assert piece
        if piece["partial"] and piece.end() == len(text):
            break
        position = piece.end()
        if piece["open"]:
            groups.append(pending or groups[-1])
        elif piece["close"] and len(groups) > 1:
            groups.pop()
        if piece["operator"]:
            after_term = False
        elif not piece["space"]:
            pending, after_term = None, not piece["open"]
    # The values in a field's group are most often alternatives.
    joiner = ("OR " if groups[-1] else "AND ") if after_term else ""
    space = " " if joiner and not text[position - 1].isspace() else ""
    return _Place(position, pending or groups[-1], space + joiner)
