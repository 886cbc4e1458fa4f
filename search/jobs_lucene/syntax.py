"""Regroups luqum's tree by our rules, in which OR binds tighter than AND.

Within each stretch between ANDs, Lucene's rules hold: a space means OR, `+x` is required and makes
its plain neighbours optional, and a negated term is excluded unless a written OR joins it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

from luqum import tree

from jobs_lucene import grammar
from jobs_lucene.errors import QueryError
from jobs_lucene.fields import Fields, Range
from jobs_lucene.tokens import PHRASE, tokenize
from jobs_lucene.values import Value

AND, OR, SPACE = "AND", "OR", " "
_JOINERS = {tree.AndOperation: AND, tree.OrOperation: OR, tree.UnknownOperation: SPACE}


@dataclass(frozen=True, slots=True)
class Term:
    field: str | None
    asked: Value | Range
    # The value as it was typed but for spacing, and where.
    source: str
    position: int = 0
    end: int = 0

    def __str__(self) -> str:
        return f"{self.field}:{self.source}" if self.field else self.source


@dataclass(frozen=True, slots=True)
class Negation:
    part: "Node"


@dataclass(frozen=True, slots=True)
class Junction:
    operator: str
    parts: tuple["Node", ...]


Node: TypeAlias = Term | Negation | Junction


@dataclass(frozen=True, slots=True)
class Syntax:
    """`root` is None for a blank query. The positions are of the first term that is in doubt."""

    root: Node | None
    space_as_or: int | None = None
    mixed: int | None = None
    # Terms that have no effect, beside a required one. They must still make sense.
    optional: tuple[Node, ...] = ()


@lru_cache(maxsize=64)
def read(text: str, fields: Fields, space: str = SPACE) -> Syntax:
    """With `space=AND`, read the query as if AND stood between its terms."""
    tokens = tokenize(text, fields)
    if not tokens:
        return Syntax(None)
    reader = _Reader(text, space)
    root = reader.expression(grammar.parse(text, tokens), None)
    return Syntax(root, reader.space_as_or, reader.mixed, tuple(reader.optional))


def write(node: Node, term: Callable[[Term], str] = str) -> str:
    """Query text that leaves nothing to precedence."""

    def operand(part: Node) -> str:
        return f"({write(part, term)})" if isinstance(part, Junction) else write(part, term)

    match node:
        case Term():
            return term(node)
        case Negation():
            return f"NOT {operand(node.part)}"
    return f" {node.operator} ".join(map(operand, node.parts))


def join(operator: str, parts: list[Node]) -> Node:
    flat: list[Node] = []
    for part in parts:
        flat += part.parts if isinstance(part, Junction) and part.operator == operator else [part]
    return flat[0] if len(flat) == 1 else Junction(operator, tuple(flat))


class _Reader:
    def __init__(self, text: str, space: str) -> None:
        self.text = text
        self.space = space
        self.space_as_or: int | None = None
        self.mixed: int | None = None
        self.optional: list[Node] = []

    def expression(self, item: tree.Item, field: str | None) -> Node:
        # A run is terms with a written OR between them; a stretch is runs with spaces between them.
        stretches: list[list[list[tree.Item]]] = []
        seen = set()
        for joiner, operand in _in_order(item):
            seen.add(joiner)
            if seen >= {AND, OR}:
                self.mixed = self.mixed or operand.pos
            joiner = self.space if joiner == SPACE else joiner
            if joiner == OR:
                stretches[-1][-1].append(operand)
            elif joiner == SPACE:
                stretches[-1].append([operand])
            else:
                stretches.append([[operand]])
        return join(AND, [self._stretch(runs, field) for runs in stretches])

    def _stretch(self, runs: list[list[tree.Item]], field: str | None) -> Node:
        alternatives: list[Node] = []
        demands: list[Node] = []
        required = False
        for run in runs:
            plus = next((item for item in run if isinstance(item, tree.Plus)), None)
            if plus and len(run) > 1:
                problem = "A required term cannot be one side of an OR"
                raise QueryError(self.text, plus.pos, "+", problem, "Remove the +, or write AND.")
            required = required or plus is not None
            demanded = plus or (len(run) == 1 and _is_negated(run[0]))
            (demands if demanded else alternatives).append(join(OR, [self._operand(i, field) for i in run]))
            if alternatives and len(alternatives) + required > 1:
                self.space_as_or = self.space_as_or or run[0].pos
        if required:
            self.optional += alternatives
        return join(AND, demands if required or not alternatives else [join(OR, alternatives), *demands])

    def _operand(self, item: tree.Item, field: str | None) -> Node:
        match item:
            case tree.Plus():
                return self._operand(item.a, field)
            case tree.Not() | tree.Prohibit():
                part = self._operand(item.a, field)
                return part.part if isinstance(part, Negation) else Negation(part)
            case tree.SearchField():
                return self._operand(item.expr, item.name)
            case tree.BaseGroup():
                return self.expression(item.expr, field)
            case tree.Range():
                asked = Range(_end(item.low), _end(item.high), item.include_low, item.include_high)
                opening, closing = "[" if item.include_low else "{", "]" if item.include_high else "}"
                end = self.text.index(closing, item.high.pos) + 1
                return Term(field, asked, f"{opening}{item.low} TO {item.high}{closing}", item.pos, end)
            case tree.From() | tree.To():
                above = Range(_end(item.a), None, include_low=item.include)
                below = Range(None, _end(item.a), include_high=item.include)
                asked = above if isinstance(item, tree.From) else below
                source = f"{item.op}{'=' * item.include}{_value(item.a).source}"
                return Term(field, asked, source, item.pos, item.a.pos + item.a.size)
        return Term(field, _value(item), _value(item).source, item.pos, item.pos + item.size)


def _in_order(item: tree.Item) -> list[tuple[str | None, tree.Item]]:
    """The operands as they were written, each with what joins it to the one before."""
    operands = []
    pending: list[tuple[str | None, tree.Item]] = [(None, item)]
    while pending:
        joiner, item = pending.pop()
        if type(item) in _JOINERS:
            first, *rest = item.operands
            pending += [(_JOINERS[type(item)], operand) for operand in reversed(rest)]
            pending.append((joiner, first))
        else:
            operands.append((joiner, item))
    return operands


def _is_negated(item: tree.Item) -> bool:
    return isinstance(item.expr if isinstance(item, tree.SearchField) else item, tree.Not | tree.Prohibit)


def _value(word: tree.Word) -> Value:
    return Value(word.value[1:-1], quoted=True) if PHRASE.fullmatch(word.value) else Value(word.value)


def _end(word: tree.Word) -> str | None:
    return None if word.value == "*" else _value(word).text
