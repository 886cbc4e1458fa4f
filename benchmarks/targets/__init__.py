"""One row for each speed target of the worker and of enqueueing."""

from collections.abc import Callable
from typing import NamedTuple


class Row(NamedTuple):
    """`measure` takes the run and a size, and yields lines to print."""

    measure: Callable
    size: int


ROWS = {}


def row(size):
    def register(measure):
        ROWS[measure.__name__.replace("_", "-")] = Row(measure, size)
        return measure

    return register


def ratio(what, ours, other, other_name, target, unit="/s"):
    digits = 0 if min(ours, other) >= 100 else 2
    figures = f"{ours:,.{digits}f}{unit} against {other:,.{digits}f}{unit} for {other_name}"
    return f"{what}: {figures} = {ours / other:.2f}×" + (f" (target: {target})" if target else "")
