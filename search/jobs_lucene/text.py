"""The one form in which text is both stored for searching and asked for."""

import unicodedata

_REPLACEMENTS = {
    # Control characters become their pictures, which leaves them free to mark up stored text.
    **{code: 0x2400 + code for code in range(0x20)},
    # No database stores a lone surrogate.
    **dict.fromkeys(range(0xD800, 0xE000), 0xFFFD),
    # Turkish pairs I with a dotless small letter, and i with a dotted capital.
    0x131: ord("i"),
}


def fold(text: str) -> str:
    """Remove differences of letter case and of accent encoding, and all control characters."""
    if text.isascii() and text.isprintable():
        return text.lower()
    caseless = unicodedata.normalize("NFD", text).casefold().translate(_REPLACEMENTS)
    return unicodedata.normalize("NFC", caseless.replace("i\u0307", "i"))
