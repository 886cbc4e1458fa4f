"""Values from jobs, cut to a size that no browser chokes on."""

import json
import re
from typing import Any, NamedTuple

from django.utils.html import escape, format_html
from django.utils.safestring import SafeString

LIMIT = 10_000
FIRST_LINE = 400
_TOKEN = re.compile(
    r'(?P<name>"(?:[^"\\]|\\.)*"(?=:))|(?P<string>"(?:[^"\\]|\\.)*"?)|(?P<atom>[-+.\w]+)|[^-+."\w]+'
)
# A frame and the lines indented under it. Inside an exception group the margin has bars.
_FRAME = re.compile(r'^(?P<margin>[ |]*)File "(?P<path>.*)", line .*\n(?:(?P=margin)  .*\n)*', re.MULTILINE)
_LIBRARY = re.compile(r"(?:site|dist)-packages/|/lib/python3|^<frozen")


class Excerpt(NamedTuple):
    text: str
    cut: bool


def of_document(masked: Any, limit: int = LIMIT) -> Excerpt:
    """Indented and coloured. It stops early, because indenting multiplies the size of a nested value."""
    text = ""
    for piece in json.JSONEncoder(indent=2, ensure_ascii=False).iterencode(masked):
        if len(text := text + piece) > limit:
            break
    return Excerpt(SafeString(_TOKEN.sub(_coloured, text[:limit])), len(text) > limit)


def of_text(masked: str) -> Excerpt:
    """Its start, and more of its end, which is where a log or a traceback says what went wrong."""
    if len(masked) <= LIMIT:
        return Excerpt(masked.rstrip("\n"), False)
    start, end = masked[: LIMIT // 4], masked[LIMIT // 4 - LIMIT :].rstrip("\n")
    return Excerpt(f"{start}\n[… {len(masked) - LIMIT:,} characters left out …]\n{end}", True)


def first_line(error: str | None) -> str:
    return (error or "")[:FIRST_LINE].strip().partition("\n")[0]


def application_frames(traceback: str) -> str | None:
    """The traceback without the frames of libraries, or None if that leaves all of them or none."""
    shorter = _FRAME.sub(lambda frame: "" if _LIBRARY.search(frame["path"]) else frame[0], traceback)
    return shorter if shorter != traceback and _FRAME.search(shorter) else None


def _coloured(token: re.Match[str]) -> str:
    if token.lastgroup is None:
        return escape(token[0])
    return format_html('<span class="{}">{}</span>', token.lastgroup, token[0])
