"""The punctuation that phones, word processors and East Asian keyboards put in place of what was typed."""

import string
import unicodedata
from collections.abc import Callable

SINGLE_QUOTES = "‘’‚‛‹›′ʼ´"
DOUBLE_QUOTES = "“”„‟«»″「」『』"
DASHES = "‐‑‒–—―−"
_SPACES = "\xa0\u2002\u2003\u2007\u2009\u200a\u202f\u3000"
_INVISIBLE = "\xad\u200b\u200e\u200f\u202a\u202b\u202c\u2060\u2066\u2067\u2068\u2069\ufeff"
FULL_WIDTH = {chr(ord(plain) + 0xFEE0): plain for plain in string.punctuation}

_PLAIN = str.maketrans(
    dict.fromkeys(SINGLE_QUOTES, "'")
    | dict.fromkeys(DOUBLE_QUOTES, '"')
    | dict.fromkeys(DASHES, "-")
    | dict.fromkeys(_SPACES, " ")
    | dict.fromkeys(_INVISIBLE, "")
    | FULL_WIDTH
    | {"…": "...", "。": ".", "、": ","}
)


def plain(text: str) -> str:
    return text.translate(_PLAIN)


def _with_two_hyphens(text: str) -> str:
    return plain(text.replace("—", "--").replace("–", "--"))


# A text as it is, and as it may have been typed. A phone turns two hyphens into one dash.
SPELLINGS: tuple[Callable[[str], str], ...] = (str, plain, _with_two_hyphens)


def named(character: str) -> str:
    return f"{character} ({unicodedata.name(character).lower()})"
