"""Changes to query text that keep its meaning intact."""

from jobs_lucene import syntax
from jobs_lucene.fields import Fields
from jobs_lucene.patterns import Value, quote
from jobs_lucene.syntax import AND, Junction, Term


def add_term(text: str, fields: Fields, name: str, value: str | None) -> str:
    """Narrow a query to the rows whose field has this very value, or none. Raises QueryError."""
    source = "null" if value is None else quote(value)
    term = Term(name, Value(source, quoted=value is not None), source)
    root = syntax.read(text, fields).root
    if root is None or syntax.write(root) in ("*", "*:*"):
        return str(term)
    present = root.parts if isinstance(root, Junction) and root.operator == AND else (root,)
    if str(term) in map(syntax.write, present):
        return text
    return syntax.write(syntax.join(AND, [root, term]))
