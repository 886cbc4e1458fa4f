"""Fields whose text is among the entries of a side table; see `jobs_lucene.entries`."""

from jobs_lucene.conditions import Condition, InText
from jobs_lucene.entries import DOCUMENT_MARKERS, END, path_marker
from jobs_lucene.fields import Field
from jobs_lucene.patterns import ANY, Pattern
from jobs_lucene.sql import SORTED_CHARACTERS, Operand, like, sort_key_is
from jobs_lucene.values import Value


def _match(like_pattern: str, marker: str, pattern: Pattern, *, exact: bool, inside: str = "") -> InText:
    python, postgresql = (f"{marker}{pattern.regex(backtracks=way)}{END}" for way in (True, False))
    test = like(like_pattern, python, None if exact else postgresql)
    return InText(test, inside=inside)


class Entry(Field):
    """Matches the whole of any value that follows `marker`."""

    def __init__(self, marker: str, help: str = "", *, sort: Operand = "pk") -> None:
        super().__init__(help, sort=sort)
        self.marker = marker

    def is_set(self) -> Condition:
        return InText(like(f"%{self.marker}%", self.marker))

    def fits(self, pattern: Pattern, value: Value) -> Condition:
        # LIKE's wildcards may run on into the next entry, which does no harm only at the very end.
        exact = Pattern(pattern.text.rstrip(ANY)).is_literal
        return _match(f"%{self.marker}{pattern.like}{END}%", self.marker, pattern, exact=exact)


class IndexedEntry(Entry):
    """An entry whose sort key PostgreSQL holds in an index, which beats trigrams at finding a whole value."""

    def fits(self, pattern: Pattern, value: Value) -> Condition:
        plain = super().fits(pattern, value)
        if not pattern.is_literal or len(pattern.text) >= SORTED_CHARACTERS:
            return plain
        assert isinstance(plain, InText)
        return InText(sort_key_is(self.marker, END, pattern.text, otherwise=plain.test))


class Inside(Field):
    """Matches anywhere inside one of the entries between `start` and `end`, which have these `markers`."""

    def __init__(self, start: str, end: str, markers: str, help: str = "", *, sort: Operand = "pk") -> None:
        super().__init__(help, sort=sort)
        self.start = f"%{start}" if start else ""
        self.end = end
        self.markers = f"[{markers}]"

    def is_set(self) -> Condition:
        return InText(like(f"{self.start}_%{self.end}%", self.markers))

    def fits(self, pattern: Pattern, value: Value) -> Condition:
        pattern = pattern.anywhere()
        core, whole = Pattern(pattern.text.strip(ANY)), f"{self.start}{pattern.like}{self.end}%"
        return _match(whole, self.markers, pattern, exact=core.is_literal, inside=core.text * core.is_literal)


class Tags(Inside):
    """A word matches inside any tag; a phrase matches a whole one."""

    def __init__(self, start: str, end: str, marker: str, help: str = "", *, sort: Operand = "pk") -> None:
        super().__init__(start, end, marker, help, sort=sort)
        self.whole = Entry(marker)

    def fits(self, pattern: Pattern, value: Value) -> Condition:
        return self.whole.fits(pattern, value) if value.quoted else super().fits(pattern, value)


class Document(Inside):
    """Matches inside any key or value of a JSON document; with a path, the whole of a value there."""

    pasted = True

    def __init__(self, start: str, end: str, help: str = "", *, sort: Operand = "pk") -> None:
        super().__init__(start, end, DOCUMENT_MARKERS, help, sort=sort)

    def at(self, path: str) -> Field | None:
        return PathEntry(path_marker(path)) if path else None


class PathEntry(Entry):
    signed = True
