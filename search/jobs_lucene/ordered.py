"""Fields that take ranges: numbers, lengths of time and dates."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from fractions import Fraction
from typing import Any, Generic, TypeVar

from django.db.models import Q
from django.db.models.lookups import (
    GreaterThan,
    GreaterThanOrEqual,
    IsNull,
    LessThan,
    LessThanOrEqual,
    Lookup,
)

from jobs_lucene import dates, punctuation
from jobs_lucene.conditions import EVERYTHING, Condition, Where
from jobs_lucene.errors import BadValue, shown
from jobs_lucene.fields import Context, Field, Range
from jobs_lucene.sql import Operand
from jobs_lucene.values import Value

Point = TypeVar("Point", int, datetime)


class Ordered(Field, Generic[Point]):
    """Each value stands for a span, such as a whole day, which a range takes in or leaves out whole."""

    signed = True

    def __init__(self, column: Operand, help: str = "", *, nullable: bool = False) -> None:
        super().__init__(help, sort=column, nullable=nullable)
        self.column = column

    def span(self, text: str, now: datetime) -> tuple[Point, Point]:
        raise NotImplementedError

    def whole(self, text: str, now: datetime) -> Range:
        """The range that a lone value stands for."""
        return Range(text, text)

    def read(self, asked: Range, low: Point | None, high: Point | None, now: datetime) -> str | None:
        return None

    def is_set(self) -> Condition:
        return Where(self._test(IsNull, False)) if self.nullable else EVERYTHING

    def resolve(self, asked: Value | Range, context: Context) -> tuple[Condition, str | None]:
        now = context.now
        if isinstance(asked, Value):
            if asked.means_set or asked.means_unset:
                return super().resolve(asked, context)
            asked = self.whole(punctuation.plain(asked.text), now)
        ends = asked.low, asked.high
        lows, highs = (None if end is None else self.span(punctuation.plain(end), now) for end in ends)
        if lows and highs and lows[0] > highs[1]:
            raise BadValue(
                "The range runs backwards",
                f"Put the smaller or earlier end first: [{shown(f'{asked.high} TO {asked.low}')}].",
            )
        low = lows[0 if asked.include_low else 1] if lows else None
        high = highs[1 if asked.include_high else 0] if highs else None
        if low is None and high is None:
            return self.is_set(), None
        condition = self.within(low, high, include_low=asked.include_low, include_high=asked.include_high)
        return condition, self.read(asked, low, high, now)

    def within(
        self, low: Point | None, high: Point | None, *, include_low: bool = True, include_high: bool = True
    ) -> Condition:
        tests = [self._test(IsNull, False)] if self.nullable else []
        if low is not None:
            tests.append(self._test(GreaterThanOrEqual if include_low else GreaterThan, low))
        if high is not None:
            tests.append(self._test(LessThanOrEqual if include_high else LessThan, high))
        return Where(Q(*tests), column=self.column if isinstance(self.column, str) else None)

    def _test(self, lookup: "type[Lookup[Any]]", value: Point | bool) -> Q:
        if isinstance(self.column, str):
            return Q((f"{self.column}__{lookup.lookup_name}", value))
        return Q(lookup(self.column, value))


class Number(Ordered[int]):
    kind = "number"

    def __init__(
        self,
        column: Operand,
        help: str = "",
        *,
        nullable: bool = False,
        words: Mapping[str, tuple[int, int]] | None = None,
    ) -> None:
        """`words` name spans of numbers."""
        super().__init__(column, help, nullable=nullable)
        self.words = words or {}

    def span(self, text: str, now: datetime) -> tuple[int, int]:
        if text.lower() in self.words:
            return self.words[text.lower()]
        if re.fullmatch(r"[+-]?[0-9]{1,19}", text) and abs(int(text)) < 2**63:
            return int(text), int(text)
        words = f", or one of {', '.join(self.words)}" if self.words else ""
        raise BadValue(
            f"Cannot read {shown(text)} as a whole number",
            f"Write up to 18 digits, a comparison such as >=10, a range such as [10 TO 20]{words}.",
        )

    def suggestions(self, context: Context) -> Iterable[str]:
        return self.words or ("0", ">0")


class Duration(Ordered[int]):
    """A length of time, which the column gives in milliseconds."""

    kind = "number"
    UNITS = {"ms": 1, "s": 1_000, "mi": 60_000, "min": 60_000, "h": 3_600_000, "d": 86_400_000}

    def span(self, text: str, now: datetime) -> tuple[int, int]:
        found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?([a-z]+)|0", text.lower())
        if not found or (found[2] and found[2] not in self.UNITS):
            raise BadValue(
                f"Cannot read {shown(text)} as a length of time",
                "Write a number and one of the units ms, s, mi, h and d, as in >=1.5s or [200ms TO 5mi].",
            )
        length = int(Fraction(found[1]) * self.UNITS[found[2]]) if found[2] else 0
        return length, length

    def whole(self, text: str, now: datetime) -> Range:
        self.span(text, now)
        raise BadValue("Hardly anything takes exactly that long", f"Write a comparison: >={shown(text)}.")

    def suggestions(self, context: Context) -> Iterable[str]:
        return ">1s", ">10s", ">1mi", ">1h", "<100ms"


class Date(Ordered[datetime]):
    kind = "date"

    def span(self, text: str, now: datetime) -> tuple[datetime, datetime]:
        return dates.span(text, now)

    def whole(self, text: str, now: datetime) -> Range:
        if text.lower() in dates.NAMED_DAYS:
            return Range(f"{text} midnight", f"{text} eod")
        instant, _ = dates.span(text, now)
        if dates.is_written(text):
            return Range(text, text)
        ends = f"{text} TO now" if instant < now else f"now TO {text}" if instant > now else "* TO now"
        raise BadValue(
            f"{shown(text)} is a single instant, which would match nothing",
            f"Write a range: [{shown(ends)}].",
        )

    def read(self, asked: Range, low: datetime | None, high: datetime | None, now: datetime) -> str:
        first, last = (
            dates.write(end, now.tzinfo) + dates.months_in_words(typed) if end and typed else "*"
            for end, typed in ((low, asked.low), (high, asked.high))
        )
        return f"{'[' if asked.include_low else '{'}{first} TO {last}{']' if asked.include_high else '}'}"

    def suggestions(self, context: Context) -> Iterable[str]:
        return (
            "[-1h TO now]",
            "[-1d TO now]",
            "[-1w TO now]",
            "today",
            "yesterday",
            "[sow TO eow]",
            "[fom TO eom]",
            "[fom-1m TO eom-1m]",
        )
