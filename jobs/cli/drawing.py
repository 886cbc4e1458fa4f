"""Tables on a terminal."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

GAP = 2
LONGEST_CELL = 240
# A last column with less room than this would be a tall sliver.
NARROWEST_LAST = 30


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Columns, of which only the last wraps; where they do not fit, one short paragraph for each row."""
    console = Console()
    rows = [
        [cell if len(cell) <= LONGEST_CELL else f"{cell[:LONGEST_CELL]}…" for cell in row] for row in rows
    ]
    *fixed, last = (max(map(cell_len, column)) for column in zip(headings, *rows, strict=True))
    if sum(fixed) + GAP * len(fixed) + min(last, NARROWEST_LAST) > console.width:
        for row in rows:
            console.print(_paragraph(headings, row), end="\n\n")
        return
    grid = Table(box=None, pad_edge=False)
    for heading in headings:
        grid.add_column(heading.upper(), no_wrap=heading != headings[-1], overflow="fold")
    for row in rows:
        grid.add_row(*map(Text, row))
    console.print(grid)


def _paragraph(headings: Sequence[str], row: Sequence[str]) -> Text:
    title, *middle, last = (
        Text.assemble((f"{heading}: ", "dim"), cell) if cell else None
        for heading, cell in zip(headings, row, strict=True)
    )
    return Text("\n  ").join(filter(None, (title, Text("  ").join(filter(None, middle)), last)))
