"""Wildcard patterns over folded text."""

import re
from dataclasses import dataclass
from typing import Self

from jobs_lucene.text import fold

# Folded text has no control characters, so a pattern can use two as its wildcards.
ANY, ONE = "\x00", "\x01"
# Stands for one character of a value, and so never for a marker between values.
CHARACTER = "[^\x01-\x1f]"

_TO_LIKE = str.maketrans({ANY: "%", ONE: "_", "%": r"\%", "_": r"\_", "\\": "\\\\"})
_REGEX_SYNTAX = re.compile(r"[\\^$.|?*+()\[\]{}]")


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

    def regex(self, *, backtracks: bool, character: str = CHARACTER) -> str:
        """A regular expression to anchor at both ends.

        An engine that backtracks, as Python's does, needs atomic groups, or many `*` take for ever.
        """
        first, *rest = _REGEX_SYNTAX.sub(r"\\\g<0>", self.text).replace(ONE, character).split(ANY)
        if not rest:
            return first
        *middle, last = rest
        inner = "(?>{}*?{})" if backtracks else "{}*{}"
        return first + "".join(inner.format(character, part) for part in middle) + f"{character}*{last}"

    def matches(self, text: str) -> bool:
        if self.is_literal:
            return fold(text) == self.text
        return bool(re.fullmatch(self.regex(backtracks=True), fold(text)))
