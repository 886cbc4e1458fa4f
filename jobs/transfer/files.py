"""Finds the records in a file: JSON Lines, or responses of the API as a client saved them."""

import io
import json
import re
from collections.abc import Generator, Iterator
from typing import IO, Any, NamedTuple

import msgspec

from jobs.core import values
from jobs.errors import InvalidInput

MAX_CHARACTERS = 256 * 1024 * 1024
# Files that were joined with `cat` have a byte order mark at each seam.
BLANK = "\ufeff \t\r\n"
# How the first line of an indented document ends, and no whole record does.
GOES_ON = re.compile(r"[\[{,]\Z")
BETWEEN_DOCUMENTS = re.compile(f"[{BLANK}]*")
NOT_TEXT = re.compile("[\0\udc80-\udcff]")


class Found(NamedTuple):
    # Where it stands in the file, in words.
    place: str
    record: Any
    # About how many characters it takes.
    size: int = 0


def records_in(file: IO[bytes]) -> Generator[Found, None, None]:
    text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape")
    try:
        yield from _records(text)
    finally:
        text.detach()


def _records(text: IO[str]) -> Iterator[Found]:
    decode = msgspec.json.Decoder().decode
    first = True
    for number, whole_line in enumerate(iter(lambda: text.readline(MAX_CHARACTERS + 1), ""), 1):
        _require_size(whole_line, number)
        if not (line := whole_line.strip(BLANK)):
            continue
        if first and line[0] in "[{" and GOES_ON.match(line[-1]):
            yield from _documents(whole_line + text.read(MAX_CHARACTERS), number)
            return
        first = False
        try:
            value = decode(line)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            _require_utf8(line, number)
            reason = str(error).removeprefix("JSON is malformed: ")
            raise InvalidInput(f"line {number}: {values.shown(line)} is not JSON: {reason}.") from None
        yield from _unwrapped(value, f"line {number}", len(line))


def _documents(text: str, line: int) -> Iterator[Found]:
    """Indented documents, one after another."""
    _require_size(text, line)
    _require_utf8(text, line)
    decode = json.JSONDecoder().raw_decode
    first_line, start, end = line, 0, 0
    while (position := BETWEEN_DOCUMENTS.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", start, position)
        start = position
        try:
            value, end = decode(text, start)
        except json.JSONDecodeError as error:
            raise InvalidInput(
                f"line {first_line + error.lineno - 1}: this is not JSON: {error.msg}."
            ) from None
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"line {line}: this JSON cannot be read: {error}.") from None
        yield from _unwrapped(value, f"line {line}", end - start)


def _unwrapped(value: Any, place: str, size: int) -> Iterator[Found]:
    if isinstance(value, dict) and "job_id" not in value:
        if value.get("ok") is False:
            raise InvalidInput(
                f"{place}: this is a saved error, not records: {values.shown(value.get('error'))}."
            )
        value = next((value[key] for key in ("records", "jobs", "job") if key in value), value)
    if isinstance(value, list):
        for number, record in enumerate(value, 1):
            yield Found(f"{place}, record {number}", record, size // len(value))
    else:
        yield Found(place, value, size)


def _require_size(text: str, line: int) -> None:
    if len(text) > MAX_CHARACTERS:
        raise InvalidInput(
            f"line {line}: one line or document can have 256 MB at most; write a record a line."
        )


def _require_utf8(text: str, line: int) -> None:
    if found := NOT_TEXT.search(text):
        line += text.count("\n", 0, found.start())
        raise InvalidInput(f"line {line}: this is not UTF-8 text; unpack the file, or save it as UTF-8.")
