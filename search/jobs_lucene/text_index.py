"""Fields whose text is among the packed entries of a side table; see `search.entries`."""

from typing import Any

from django.db import models

from jobs_lucene.conditions import Condition, Packed
from jobs_lucene.entries import DOCUMENT_MARKERS, END, path_marker
from jobs_lucene.fields import Field
from jobs_lucene.patterns import ANY, Pattern, Value
from jobs_lucene.sql import SORTED_CHARACTERS, Like, Sql, between, text_order


def _match(like: str, marker: str, pattern: Pattern, *, exact: bool) -> Packed:
    python, postgresql = (f"{marker}{pattern.regex(backtracks=way)}{END}" for way in (True, False))
    return Packed(Like(like, python, None if exact else postgresql).on)


class Entry(Field):
    """Matches the whole of any value that follows `marker`."""

    def __init__(self, marker: str, help: str = "", *, sort: Any = None) -> None:
        super().__init__(help, sort=sort)
        self.marker = marker

    def is_set(self) -> Condition:
        return Packed(Like(f"%{self.marker}%", self.marker).on)

    def match(self, value: Value) -> Condition:
        pattern = value.pattern
        # LIKE's wildcards may run on into the next entry, which does no harm only at the very end.
        exact = Pattern(pattern.text.rstrip(ANY)).is_literal
        return _match(f"%{self.marker}{pattern.like}{END}%", self.marker, pattern, exact=exact)


class IndexedEntry(Entry):
    """An entry whose `key` PostgreSQL holds in an index, which beats trigrams at finding a whole value."""

    def key(self, text: Any) -> Sql:
        return text_order(between(text, self.marker, END))

    def match(self, value: Value) -> Condition:
        pattern, plain = value.pattern, super().match(value)
        if not pattern.is_literal or len(pattern.text) >= SORTED_CHARACTERS:
            return plain
        assert isinstance(plain, Packed)
        equal, asked = "{0} IS NOT NULL AND {0} = {1}", models.Value(pattern.text)
        return Packed(lambda text: Sql(equal, self.key(text), asked, plain.test(text), sqlite="{2}"))


class Inside(Field):
    """Matches anywhere inside one of the entries between `start` and `end`, which have these `markers`."""

    def __init__(self, start: str, end: str, markers: str, help: str = "", *, sort: Any = None) -> None:
        super().__init__(help, sort=sort)
        self.start = f"%{start}" if start else ""
        self.end = end
        self.markers = f"[{markers}]"

    def is_set(self) -> Condition:
        return Packed(Like(f"{self.start}_%{self.end}%", self.markers).on)

    def match(self, value: Value) -> Condition:
        pattern = value.pattern.anywhere()
        exact = Pattern(pattern.text.strip(ANY)).is_literal
        return _match(f"{self.start}{pattern.like}{self.end}%", self.markers, pattern, exact=exact)


class Tags(Inside):
    """A word matches inside any tag; a phrase matches a whole one."""

    def __init__(self, start: str, end: str, marker: str, help: str = "", *, sort: Any = None) -> None:
        super().__init__(start, end, marker, help, sort=sort)
        self.whole = Entry(marker)

    def match(self, value: Value) -> Condition:
        return self.whole.match(value) if value.quoted else super().match(value)


class Document(Inside):
    """Matches inside any key or value of a JSON document; with a path, the whole of a value there."""

    def __init__(self, start: str, end: str, help: str = "", *, sort: Any = None) -> None:
        super().__init__(start, end, DOCUMENT_MARKERS, help, sort=sort)

    def at(self, path: str) -> Field | None:
        return PathEntry(path_marker(path)) if path else None


class PathEntry(Entry):
    signed = True
