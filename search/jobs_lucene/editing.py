"""Changes to query text that leave the rest of its meaning intact. Each raises QueryError."""

from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo

from jobs_lucene import dates, syntax
from jobs_lucene.columns import Name
from jobs_lucene.fields import Context, Fields, Range
from jobs_lucene.syntax import AND, Junction, Negation, Node, Term
from jobs_lucene.values import Value, as_value


def add_term(text: str, fields: Fields, name: str, value: str | None) -> str:
    """Narrow a query to the rows whose field has this very value, or none."""
    asked = Value("null") if value is None else Value.exactly(value)
    term, present = Term(name, asked, asked.source), _required(text, fields)
    if str(term) in map(syntax.write, present):
        return text
    return syntax.write(syntax.join(AND, [*present, term]))


def set_span(text: str, fields: Fields, name: str, start: datetime, end: datetime, zone: tzinfo) -> str:
    """Narrow a query to the times from `start` until `end`, in place of any that it had for that field."""
    low, high = (dates.write(moment.astimezone(UTC), zone) for moment in (start, end))

    def is_replaced(node: Node) -> bool:
        if not isinstance(node, Term):
            return False
        return name == (node.field or fields.range_on * isinstance(node.asked, Range)).lower()

    term = Term(name, Range(low, high, include_high=False), f"[{low} TO {high}}}")
    others = [node for node in _required(text, fields) if not is_replaced(node)]
    return syntax.write(syntax.join(AND, [*others, term]))


def correct_names(text: str, fields: Fields, context: Context) -> str | None:
    """The query with the nearest known name in place of each unknown one, if that changes anything."""
    root, corrected = syntax.read(text, fields).root, text
    for term in sorted(_terms(root) if root else (), key=lambda term: -term.position):
        field = fields.find(term.field or "")
        asked = term.asked
        if isinstance(field, Name) and isinstance(asked, Value) and (name := field.nearest(asked, context)):
            corrected = corrected[: term.position] + as_value(name) + corrected[term.end :]
    return None if corrected == text else corrected


def _required(text: str, fields: Fields) -> tuple[Node, ...]:
    """The parts that a query joins with AND."""
    root = syntax.read(text, fields).root
    if root is None or syntax.write(root) in ("*", "*:*"):
        return ()
    return root.parts if isinstance(root, Junction) and root.operator == AND else (root,)


def _terms(node: Node) -> Iterator[Term]:
    if isinstance(node, Term):
        yield node
    else:
        for part in (node.part,) if isinstance(node, Negation) else node.parts:
            yield from _terms(part)
