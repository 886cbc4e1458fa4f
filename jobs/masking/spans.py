"""Replaces parts of a text with the mask."""

from collections.abc import Iterable

MASK = "••••••"
Span = tuple[int, int]


def cover(text: str, spans: Iterable[Span]) -> str:
    """Spans that touch or overlap get one mask, whose length says nothing of theirs."""
    parts: list[str] = []
    shown_from = 0
    for start, end in sorted(spans):
        if start > shown_from or not parts:
            parts += text[shown_from:start], MASK
        shown_from = max(shown_from, end)
    return "".join(parts) + text[shown_from:]
