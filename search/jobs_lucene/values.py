"""Values as they are typed, and the patterns that each may stand for."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from jobs_lucene import punctuation
from jobs_lucene.errors import BadValue
from jobs_lucene.patterns import ANY, ONE, Pattern
from jobs_lucene.text import fold

# Longer ones overwhelm PostgreSQL's compiler of regular expressions.
LONGEST_WITH_WILDCARDS = 1024

_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_PIECE = re.compile(r"(\*+|\?)|((?:[^\\*?]|\\.)+)", re.DOTALL)
_WILDCARDS = re.compile(r"(\*+|\?)")
_PLAIN = re.compile(r"\w[\w.-]*")
_RESERVED = ("AND", "OR", "NOT", "TO", "NULL")


def unescape(text: str) -> str:
    return _ESCAPE.sub(r"\1", text)


def quote(value: str) -> str:
    """`value` as query text in which nothing has a special meaning."""
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'


def as_value(text: str) -> str:
    """`text` as a value in a query, in quotes only if it needs them."""
    return text if _PLAIN.fullmatch(text) and text.upper() not in _RESERVED else quote(text)


@dataclass(frozen=True, slots=True)
class Value:
    """A word, or what stands between a phrase's quotes, with its backslashes as typed."""

    typed: str
    quoted: bool = False

    @classmethod
    def exactly(cls, text: str) -> Self:
        return cls(quote(text)[1:-1], quoted=True)

    @property
    def source(self) -> str:
        return f'"{self.typed}"' if self.quoted else self.typed

    @property
    def text(self) -> str:
        return self._as_pasted if self.quoted and self._looks_pasted else unescape(self.typed)

    @property
    def means_set(self) -> bool:
        return not self.quoted and not self.typed.strip("*")

    @property
    def means_unset(self) -> bool:
        return not self.typed if self.quoted else self.typed.lower() == "null"

    def patterns(self, *, pasted: bool = False, folded: bool = True) -> list[Pattern]:
        """What it may mean, the most likely first. With `pasted`, every backslash may also be text."""
        readings = [[self.text]] if self.quoted else [self._unescaped_pieces()]
        if self.quoted and set(_ESCAPE.findall(self.typed)) - set('\\"'):
            readings.append([self._as_pasted])
        if self.quoted and pasted:
            readings.append([self.typed])
        if not self.quoted and self._looks_pasted:
            readings.append(_WILDCARDS.split(self.typed))
        patterns = [pattern for pieces in readings for pattern in _patterns(pieces, fold if folded else str)]
        if len(self.typed) > LONGEST_WITH_WILDCARDS and not all(pattern.is_literal for pattern in patterns):
            raise BadValue(
                f"A value with wildcards is limited to {LONGEST_WITH_WILDCARDS:,} characters",
                "Shorten it, or put it in quotes.",
            )
        return list(dict.fromkeys(patterns))

    @property
    def _looks_pasted(self) -> bool:
        """No letter or digit needs an escape, so a backslash before one comes from a path or the like."""
        return any(map(str.isalnum, _ESCAPE.findall(self.typed)))

    @property
    def _as_pasted(self) -> str:
        return _ESCAPE.sub(lambda escape: '"' if escape[1] == '"' else escape[0], self.typed)

    def _unescaped_pieces(self) -> list[str]:
        pieces = [""]
        for wildcard, text in _PIECE.findall(self.typed):
            pieces += [wildcard, ""] if wildcard else [pieces.pop() + unescape(text)]
        return pieces


def _patterns(pieces: list[str], form: Callable[[str], str]) -> list[Pattern]:
    """From texts that alternate with wildcards: a pattern for each way to read their punctuation."""
    wildcards = {"*": ANY, "?": ONE}
    patterns: list[Pattern] = []
    for spell in punctuation.SPELLINGS[: 1 if "".join(pieces).isascii() else None]:
        text = "".join(wildcards[p[0]] if number % 2 else form(spell(p)) for number, p in enumerate(pieces))
        # Invisible characters alone must not come to match everything.
        if text.strip(ANY) or not patterns:
            patterns.append(Pattern(text))
    return patterns
