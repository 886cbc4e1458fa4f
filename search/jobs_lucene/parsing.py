"""The entry point: query text and a table of fields in, a condition out."""

from dataclasses import dataclass

from jobs_lucene import syntax
from jobs_lucene.conditions import EVERYTHING, Condition, all_of, any_of
from jobs_lucene.errors import BadValue, QueryError, shown
from jobs_lucene.fields import Context, Fields, Range
from jobs_lucene.syntax import AND, Negation, Node, Term


@dataclass(frozen=True, slots=True)
class Parsed:
    text: str
    fields: Fields
    condition: Condition
    # How the query was read: with parentheses, and with its dates resolved.
    reading: str

    @property
    def all_anded(self) -> str | None:
        """If a space was read as OR, the query that asks for all of the terms instead."""
        if syntax.read(self.text, self.fields).space_as_or is None:
            return None
        root = syntax.read(self.text, self.fields, AND).root
        return syntax.write(root) if root else None

    def require_unambiguous(self) -> None:
        """Refuse a query that may well match more than was meant, as befits one that changes things."""
        read = syntax.read(self.text, self.fields)
        if read.root is None:
            raise QueryError(
                self.text, 0, "", "A blank query would match everything", "Write * if you mean that."
            )
        as_read = shown(syntax.write(read.root))
        if read.space_as_or is not None:
            problem = "A space between terms does not mean AND"
            advice = f"Write {shown(self.all_anded or '')} to match all of them, or else {as_read}."
            raise self._error_at(read.space_as_or, problem, advice)
        if read.mixed is not None:
            problem = "AND and OR are mixed without parentheses"
            raise self._error_at(read.mixed, problem, f"Add them; as it stands it means {as_read}.")

    def _error_at(self, position: int, problem: str, advice: str) -> QueryError:
        return QueryError(self.text, position, self.text[position:].split(maxsplit=1)[0], problem, advice)


def parse(text: str, fields: Fields, context: Context) -> Parsed:
    """Raises QueryError."""
    read = syntax.read(text, fields)
    if read.root is None:
        return Parsed(text, fields, EVERYTHING, "*")
    readings: dict[int, str] = {}

    def resolve(node: Node) -> Condition:
        match node:
            case Term():
                try:
                    condition, readings[node.position] = _resolve(node, fields, context)
                except BadValue as bad:
                    token = text[node.position : node.end]
                    raise QueryError(text, node.position, token, bad.problem, bad.advice) from None
                return condition
            case Negation():
                return ~resolve(node.part)
        return (all_of if node.operator == AND else any_of)([resolve(part) for part in node.parts])

    condition = resolve(read.root)
    for node in read.optional:
        resolve(node)
    return Parsed(text, fields, condition, syntax.write(read.root, lambda term: readings[term.position]))


def _resolve(term: Term, fields: Fields, context: Context) -> tuple[Condition, str]:
    if term.field is None and not isinstance(term.asked, Range):
        if term.asked.means_set or term.source == "*:*":
            return EVERYTHING, "*"
        if not term.asked.text:
            raise BadValue("There is nothing between these quotes", "Put text there, or remove them.")
        return fields.default.match(term.asked, context), term.source
    name = term.field or fields.range_on
    field = fields.find(name)
    assert field, "the tokenizer admits only known fields"
    condition, reading = field.resolve(term.asked, context)
    return condition, f"{name.lower()}:{reading or term.source}"
