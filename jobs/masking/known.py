"""Finds known secrets in a text, whole or in part, in time that is linear in the size of both."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from jobs.masking import spelling
from jobs.masking.spans import Span

# A text that shares this many characters in a row with a secret has quoted it.
PIECE = 6
# A long value shares short pieces with any sentence, and a few characters of it give nothing away.
LONG_VALUE, LONG_PIECE, LONG_STEP = 200, 12, 3
# Anything shorter turns up inside other words by chance, so it counts only as a word of its own.
SHORTEST_PIECE = 4
_EXCEPTION = re.compile(r"(?:[A-Z]++[a-z]++){2,}+(?=: |$)")


def find(text: str, secrets: Collection[str]) -> Iterator[Span]:
    if not secrets:
        return
    # The name in `ConnectionError: …` may share a word with a secret, but it did not come from there.
    name = found[0].lower() if (found := _EXCEPTION.match(text)) else ""
    is_secret = any(name in secret or secret in name for secret in map(str.lower, secrets) if secret)
    yield from (span for span in _quotations(text, secrets) if is_secret or span[1] > len(name))


def _quotations(text: str, secrets: Collection[str]) -> Iterator[Span]:
    # Decoded words are searched in the same pass, after the text. A find there hides the encoded word.
    parts = [text]
    encoded_at: list[Span] = []
    for span, decoded in spelling.decodings(text):
        parts.append(decoded)
        encoded_at += [span] * (len(decoded) + 1)
    searched = "\0".join(parts)
    has_escapes = spelling.has_escapes(searched) or any(map(spelling.has_escapes, secrets))
    for rules in (spelling.LITERAL, spelling.UNESCAPED) if has_escapes else (spelling.LITERAL,):
        normal_secrets = {spelling.normalise(secret, rules).strip() for secret in secrets} - {""}
        shared = list(_shared(spelling.normalise(searched, rules), normal_secrets))
        origins = spelling.origins(searched, rules) if shared else []
        for first, last in shared:
            start, end = origins[first][0], origins[last - 1][1]
            if start < len(text):
                yield start, min(end, len(text))
            elif last - first >= SHORTEST_PIECE:
                yield encoded_at[start - len(text)]


def _shared(text: str, secrets: Iterable[str]) -> Iterator[Span]:
    by_size = defaultdict(list)
    words = set()
    for secret in secrets:
        if len(secret) < SHORTEST_PIECE:
            words.add(secret)
            continue
        by_size[LONG_PIECE if len(secret) > LONG_VALUE else min(len(secret), PIECE)].append(secret)
        for size in range(SHORTEST_PIECE, PIECE):  # As in `sk_l…` and `ending in 4242`.
            words.update((secret[:size], secret[-size:]))
    for size, group in by_size.items():
        present = set(_pieces(text, size))
        step = LONG_STEP if size == LONG_PIECE else 1
        quoted = {piece for secret in group for piece in present.intersection(_pieces(secret, size, step))}
        yield from _places(text, quoted, size)
    for size in {len(word) for word in words}:
        for start, end in _places(text, words, size):
            if not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()):
                yield start, end


def _pieces(text: str, size: int, step: int = 1) -> Iterator[str]:
    yield from (text[start : start + size] for start in range(0, len(text) - size, step))
    yield text[-size:]


def _places(text: str, pieces: set[str], size: int) -> Iterator[Span]:
    for start in range(len(text) - size + 1 if pieces else 0):
        if (piece := text[start : start + size]) in pieces:
            yield start + piece.startswith(" "), start + size - piece.endswith(" ")
