"""Many folded values in one text column, so that one index serves them all.

An entry is a marker, a folded value and END. Markers are control characters, which folded text
never holds, so no term can match a marker or run from one value into the next.
"""

import zlib
from functools import lru_cache
from typing import Any

from jobs_lucene.text import fold

END = "\n"
_KEY = "\x0b"
_PATH_DIGITS = "".join(map(chr, range(0x10, 0x20)))
_HEX_TO_CONTROLS = str.maketrans("0123456789abcdef", _PATH_DIGITS)
DOCUMENT_MARKERS = _KEY + _PATH_DIGITS


@lru_cache(maxsize=1024)
def _marker(checksum: int) -> str:
    return f"{checksum:08x}".translate(_HEX_TO_CONTROLS)


def path_marker(path: str) -> str:
    """The marker of the values at a dotted path of a document."""
    return _marker(zlib.crc32(f".{fold(path)}".encode()))


def document_entries(document: Any) -> str:
    """An entry for each key and each non-empty value of a JSON document.

    A path is marked by its checksum: spelled out, long keys would make the text grow quadratically.
    """
    entries = []
    pending = [(0, document)]
    while pending:
        path, value = pending.pop()
        if isinstance(value, dict):
            if value and path:
                entries.append(_marker(path))  # The path is set, though it has no text of its own.
            for key, child in value.items():
                name = fold(str(key))
                entries.append(f"{_KEY}{name}{END}")
                pending.append((zlib.crc32(f".{name}".encode(), path), child))
        elif isinstance(value, list | tuple):
            pending.extend((path, child) for child in reversed(value))
        elif value is not None and value != "":
            entries.append(f"{_marker(path)}{fold(str(value))}{END}")
    return "".join(entries)
