"""Values as they are typed, and the wildcard patterns that they stand for."""

import re
from dataclasses import dataclass
from typing import Self

from jobs_lucene.errors import BadValue
from jobs_lucene.text import fold

# Folded text has no control characters, so a pattern can use two as its wildcards.
ANY, ONE = "\x00", "\x01"
# Stands for one character of a value, and so never for a marker between values.
CHARACTER = "[^\x01-\x1f]"
# Longer ones overwhelm PostgreSQL's compiler of regular expressions.
LONGEST_WITH_WILDCARDS = 1024

_PIECE = re.compile(r"(\*+|\?)|((?:[^\\*?]|\\.)+)", re.DOTALL)
_TO_LIKE = str.maketrans({ANY: "%", ONE: "_", "%": r"\%", "_": r"\_", "\\": "\\\\"})
_REGEX_SYNTAX = re.compile(r"[\\^$.|?*+()\[\]{}]")


def unescape(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text, flags=re.DOTALL)


def quote(value: str) -> str:
    """`value` as query text in which nothing has a special meaning."""
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'


@dataclass(frozen=True, slots=True)
class Pattern:
    """Folded text, in which ANY stands for any run of characters and ONE for a single one."""

    text: str

    @property
    def is_literal(self) -> bool:
        return ANY not in self.text and ONE not in self.text

    @property
    def like(self) -> str:
        return self.text.translate(_TO_LIKE)

    def anywhere(self) -> Self:
        return type(self)(ANY + self.text.strip(ANY) + ANY)

    def regex(self, *, backtracks: bool) -> str:
        """A regular expression to anchor at both ends.

        An engine that backtracks, as Python's does, needs atomic groups, or many `*` take for ever.
        """
        first, *rest = _REGEX_SYNTAX.sub(r"\\\g<0>", self.text).replace(ONE, CHARACTER).split(ANY)
        if not rest:
            return first
        *middle, last = rest
        inner = "(?>{}*?{})" if backtracks else "{}*{}"
        return first + "".join(inner.format(CHARACTER, part) for part in middle) + f"{CHARACTER}*{last}"

    def matches(self, text: str) -> bool:
        if self.is_literal:
            return fold(text) == self.text
        return bool(re.fullmatch(self.regex(backtracks=True), fold(text)))


@dataclass(frozen=True, slots=True)
class Value:
    """A word or a quoted phrase, with its quotes and escapes as typed."""

    source: str
    quoted: bool = False

    @property
    def text(self) -> str:
        return unescape(self.source[1:-1] if self.quoted else self.source)

    @property
    def means_set(self) -> bool:
        return not self.quoted and not self.source.strip("*")

    @property
    def means_unset(self) -> bool:
        return not self.text if self.quoted else self.source.lower() == "null"

    @property
    def pattern(self) -> Pattern:
        if self.quoted:
            return Pattern(fold(self.text))
        pieces = _PIECE.findall(self.source)
        wildcards = {"*": ANY, "?": ONE}
        pattern = Pattern(
            "".join(wildcards[wild[0]] if wild else fold(unescape(text)) for wild, text in pieces)
        )
        if len(self.source) > LONGEST_WITH_WILDCARDS and not pattern.is_literal:
            raise BadValue(
                f"A value with wildcards is limited to {LONGEST_WITH_WILDCARDS:,} characters",
                "Shorten it, or put it in quotes.",
            )
        return pattern
