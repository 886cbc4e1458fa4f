"""Places a small graph in columns, from left to right, with no line passing behind a box."""

from collections import defaultdict
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

WIDTH, HEIGHT = 196, 58
COLUMN_GAP, ROW_GAP, MARGIN = 56, 14, 2

Link = tuple[str, str]
# A box, or the room left in a column for a line that crosses it.
Slot = str | Link


class Layout(NamedTuple):
    width: int
    height: int
    # The top left corner of each box.
    boxes: dict[str, tuple[int, int]]
    # SVG paths. A link that would close a loop has none.
    paths: dict[Link, str]


def arrange(nodes: Sequence[str], links: Sequence[Link]) -> Layout:
    """`nodes` are the oldest first."""
    sources = _without_loops(nodes, links)
    depth: dict[str, int] = {}
    for node in TopologicalSorter(sources).static_order():
        depth[node] = max((depth[source] + 1 for source in sources[node]), default=0)
    # Each slot of each column, with the slots of the column before that lead to it.
    columns: list[dict[Slot, list[Slot]]] = [defaultdict(list) for _ in range(max(depth.values()) + 1)]
    routes: dict[Link, list[Slot]] = {}
    for node in nodes:
        columns[depth[node]].setdefault(node, [])
        for source in sources[node]:
            link = (source, node)
            routes[link] = [source, *[link] * (depth[node] - depth[source] - 1), node]
            for column, (before, slot) in enumerate(pairwise(routes[link]), depth[source] + 1):
                columns[column][slot].append(before)
    height = max(sum(_height(slot) + ROW_GAP for slot in column) for column in columns) - ROW_GAP
    middles: list[dict[Slot, int]] = []
    for slots in columns:
        middles.append(_stack(slots, middles[-1] if middles else {}, height))
    return Layout(
        width=_left(len(columns)) - COLUMN_GAP + MARGIN,
        height=height + 2 * MARGIN,
        boxes={node: (_left(depth[node]), middles[depth[node]][node] - HEIGHT // 2) for node in nodes},
        paths={link: _path(route, depth[link[0]], middles) for link, route in routes.items()},
    )


def _without_loops(nodes: Sequence[str], links: Sequence[Link]) -> dict[str, list[str]]:
    """Jobs never form a loop, but groups of them can. Each is cut where it leads back to an older node."""
    sources = {node: [source for source, target in dict.fromkeys(links) if target == node] for node in nodes}
    while True:
        try:
            TopologicalSorter(sources).prepare()
            return sources
        except CycleError as error:
            source, target = min(pairwise(error.args[1]), key=lambda link: nodes.index(link[1]))
            sources[target].remove(source)


def _height(slot: Slot) -> int:
    return HEIGHT if isinstance(slot, str) else 0


def _left(column: int) -> int:
    return MARGIN + column * (WIDTH + COLUMN_GAP)


def _stack(slots: dict[Slot, list[Slot]], before: dict[Slot, int], height: int) -> dict[Slot, int]:
    """The middle of each slot. They are ordered as their sources are, so that few lines cross."""
    top = MARGIN + (height + ROW_GAP - sum(_height(slot) + ROW_GAP for slot in slots)) // 2
    middles = {}
    for slot in sorted(slots, key=lambda slot: fmean([before[source] for source in slots[slot]] or [0])):
        middles[slot] = top + _height(slot) // 2
        top += _height(slot) + ROW_GAP
    return middles


def _path(route: list[Slot], first_column: int, middles: list[dict[Slot, int]]) -> str:
    y = middles[first_column][route[0]]
    path = f"M{_left(first_column) + WIDTH} {y}"
    for column, slot in enumerate(route[1:], first_column + 1):
        x, next_y = _left(column), middles[column][slot]
        bend = x - COLUMN_GAP // 2
        path += f"C{bend} {y} {bend} {next_y} {x - 8} {next_y}H{x if isinstance(slot, str) else x + WIDTH}"
        y = next_y
    return path
