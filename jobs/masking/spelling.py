"""Undoes the ways in which one value can be spelled: escapes, quoting, letter case, base64 and hex."""

import binascii
import html
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from urllib.parse import unquote

from jobs.masking.spans import Span

Rule = tuple[re.Pattern[str], Callable[[re.Match[str]], str]]

_ESCAPE = re.compile(
    r"""(?P<bytes>(?:(?:%|\\++x)[0-9a-fA-F]{2})++) | (?P<utf16>(?:\\++u[0-9a-fA-F]{4})++)
      | \\++U(?P<utf32>[0-9a-fA-F]{8}) | (?P<entity>&\#?\w{2,8};) | \\++(?P<space>[nrtNRT])?""",
    re.VERBOSE,
)
_HEX_PAIR = re.compile("[0-9a-fA-F]{2}")
_ENCODED = re.compile(r"(?:[A-Za-z0-9+/_-]|%2[BF]){6,}+(?:=|%3D){0,2}")
_HEX = re.compile("[0-9a-fA-F]{8,}")
_UUID = re.compile("[0-9a-f]{8}(?:-[0-9a-f]{4}){4}[0-9a-f]{8}")
_BASE64 = re.compile("(?=.{8})(?:[A-Za-z0-9+/]{4}){1,2000}+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")
_URL_SAFE = str.maketrans("-_", "+/")


def _unescape(found: re.Match[str]) -> str:
    if found["entity"]:
        return html.unescape(found[0])
    if not (digits := "".join(_HEX_PAIR.findall(found[0]))):
        return " " if found["space"] else ""
    data = bytes.fromhex(digits)
    if not found["bytes"]:
        return data.decode("utf-16-be" if found["utf16"] else "utf-32-be", "replace")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("latin-1")


def _fold(found: re.Match[str]) -> str:
    letters = unicodedata.normalize("NFKD", found[0].upper().casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter)).lower()


# Quoting for a shell or for SQL adds quotes, and a form writes a space as a plus sign.
LITERAL: Sequence[Rule] = (
    (re.compile(r"[^\x00-\x7f]"), _fold),
    (re.compile(r"""[\s"'+]{2,}|[^\S ]|["'+]"""), lambda found: " "),
)
# Escapes nest, as in the repr of JSON that holds a URL.
UNESCAPED: Sequence[Rule] = (*[(_ESCAPE, _unescape)] * 4, *LITERAL)


def stored_as(text: str) -> Iterator[str]:
    """What a handler may have received for this JSON text, which is also how bytes and UUIDs are stored."""
    yield text
    if _UUID.fullmatch(text):
        yield text.replace("-", "")
    elif _BASE64.fullmatch(text):
        data = binascii.a2b_base64(text)
        yield from (repr(data)[2:-1], data.hex())


def has_escapes(text: str) -> bool:
    return _ESCAPE.search(text) is not None


def normalise(text: str, rules: Sequence[Rule]) -> str:
    for pattern, replace in rules:
        text = pattern.sub(replace, text)
    return text.lower()


def origins(text: str, rules: Sequence[Rule]) -> list[Span]:
    """For each character of `normalise(text, rules)`, the part of the text that it came from."""
    spans = [(index, index + 1) for index in range(len(text))]
    for pattern, replace in rules:
        after: list[Span] = []
        position = 0
        for found in pattern.finditer(text):
            after += spans[position : found.start()]
            position = found.end()
            after += [(spans[found.start()][0], spans[position - 1][1])] * len(replace(found))
        text, spans = pattern.sub(replace, text), after + spans[position:]
    return spans


def decodings(text: str) -> Iterator[tuple[Span, str]]:
    """What each word would say if it were base64 or hex, wherever in the word the encoding began."""
    for found in _ENCODED.finditer(text):
        word = unquote(found[0]).rstrip("=")
        standard = word.translate(_URL_SAFE)
        readings = [binascii.a2b_base64(_padded(standard[skip:])) for skip in range(4)]
        for digits in _HEX.findall(word):
            readings += (bytes.fromhex("".join(_HEX_PAIR.findall(digits, skip))) for skip in range(2))
        yield found.span(), b"\0".join(readings).decode(errors="replace").replace("\ufffd", "\0")


def _padded(base64: str) -> str:
    return (base64[:-1] if len(base64) % 4 == 1 else base64) + "=="
