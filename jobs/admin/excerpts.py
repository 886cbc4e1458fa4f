"""Values from jobs, cut to a size that no browser chokes on."""

import json
import re
from typing import Any, NamedTuple

from django.utils.html import escape, format_html
from django.utils.safestring import SafeString

from jobs import masking

LIMIT = 10_000
_TOKEN = re.compile(
    r'(?P<name>"(?:[^"\\]|\\.)*"(?=:))|(?P<string>"(?:[^"\\]|\\.)*"?)|(?P<atom>[-+.\w]+)|[^-+."\w]+'
)
# A frame and the lines indented under it. Inside an exception group the margin has bars.
_FRAME = re.compile(r'^(?P<margin>[ |]*)File "(?P<path>.*)", line .*\n(?:(?P=margin)  .*\n)*', re.MULTILINE)
_LIBRARY = re.compile(r"(?:site|dist)-packages/|/lib/python3|^<frozen")


class Excerpt(NamedTuple):
    text: str
    cut: bool


def of_document(masked: Any) -> Excerpt:
    """Indented and coloured. It stops early, because indenting multiplies the size of a nested value."""
    text = ""
    for piece in json.JSONEncoder(indent=2, ensure_ascii=False).iterencode(masked):
        if len(text := text + piece) > LIMIT:
            break
    return Excerpt(SafeString(_TOKEN.sub(_coloured, text[:LIMIT])), len(text) > LIMIT)


def of_text(text: str) -> Excerpt:
    """Its end, which is where a log or a traceback says what went wrong."""
    return Excerpt(masking.text(text)[-LIMIT:].rstrip("\n"), len(text) > LIMIT)


def first_line(error: str) -> str:
    return masking.text(error[:400].strip().partition("\n")[0])


def application_frames(traceback: str) -> str | None:
    """The traceback without the frames of libraries, or None if that leaves all of them or none."""
    shorter = _FRAME.sub(lambda frame: "" if _LIBRARY.search(frame["path"]) else frame[0], traceback)
    return shorter if shorter != traceback and _FRAME.search(shorter) else None


def _coloured(token: re.Match[str]) -> str:
    if token.lastgroup is None:
        return escape(token[0])
    return format_html('<span class="{}">{}</span>', token.lastgroup, token[0])
