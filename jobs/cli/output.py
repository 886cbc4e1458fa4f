"""Everything that a command prints goes through here, so text from jobs is always shown as text."""

import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import msgspec

from jobs import terminal

# Columns that give way on a narrow terminal, and how much of each is worth a place in a table.
ELASTIC = {"job": 80, "label": 60, "error": 200}


def say(text: str) -> None:
    print(terminal.one_line(text))


def note(text: str) -> None:
    print(terminal.one_line(text), file=sys.stderr)


def json_line(value: object) -> None:
    encoded = msgspec.json.encode(value).decode()
    print(terminal.UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", encoded))


def row(*fields: object) -> None:
    print("\t".join(terminal.cell(field) if isinstance(field, str) else plain(field) for field in fields))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    """Aligned under its headings on a terminal; tab-separated and bare anywhere else."""
    if not sys.stdout.isatty():
        for fields in rows:
            row(*fields)
    elif rows := list(rows):
        _draw(headings, rows)
    else:
        note(empty)


def plain(value: object) -> str:
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
    return "" if value is None else terminal.one_line(str(value))


def _draw(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False)
    for heading in headings:
        grid.add_column(heading.upper(), no_wrap=heading not in ELASTIC, overflow="fold")
    for fields in rows:
        cells = [Text(plain(field)) for field in fields]
        for heading, cell in zip(headings, cells, strict=True):
            cell.truncate(ELASTIC.get(heading, len(cell) * 2), overflow="ellipsis")
        grid.add_row(*cells)
    Console().print(grid)
