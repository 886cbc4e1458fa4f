"""Everything that a command prints goes through here, so text from jobs is always shown as text."""

import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import msgspec

from jobs.core import terminal


def on_terminal() -> bool:
    return sys.stdout.isatty()


def say(text: str) -> None:
    print(terminal.one_line(text))


def note(text: str) -> None:
    print(terminal.one_line(text), file=sys.stderr)


def json_line(value: object) -> None:
    print(_json(value))


def json_line_with(record: msgspec.Struct, key: str, entries: Iterable[object]) -> None:
    """The record with one more key, whose list is written an entry at a time."""
    print(f'{_json(record)[:-1]},"{key}":[', end="")
    for number, entry in enumerate(entries):
        print("," if number else "", _json(entry), sep="", end="")
    print("]}")


def _json(value: object) -> str:
    return terminal.UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", msgspec.json.encode(value).decode())


def row(*fields: object) -> None:
    print("\t".join(terminal.cell(field) if isinstance(field, str) else plain(field) for field in fields))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    """Aligned under its headings on a terminal; tab-separated and bare anywhere else."""
    if not on_terminal():
        for fields in rows:
            row(*fields)
    elif rows := list(rows):
        from jobs.cli import drawing

        drawing.table(headings, [[plain(field) for field in fields] for fields in rows])
    else:
        note(empty)


def plain(value: object) -> str:
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
    return "" if value is None else terminal.one_line(str(value))
