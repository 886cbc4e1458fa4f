"""All the SQL that differs between PostgreSQL and SQLite. Each piece gives the same answer on both."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from django.core.exceptions import EmptyResultSet, FullResultSet
from django.db.models import BigIntegerField, BooleanField, Expression, F, Func, Q, QuerySet, TextField, Value

if TYPE_CHECKING:
    from django.db.backends.base.base import BaseDatabaseWrapper
    from django.db.models import Field
    from django.db.models.expressions import BaseExpression
    from django.db.models.sql.compiler import SQLCompiler

# A field's name as the ORM knows it, or an expression.
Operand: TypeAlias = "str | F | Q | BaseExpression"

_ARGUMENT = re.compile(r"\{(\d)\}")
# SQLite refuses a LIKE pattern of more than 50,000 bytes.
_LONGEST_LIKE = 10_000
# It also nests a flat list of tests, and refuses more than 1,000 levels.
_WIDEST = 64
SORTED_CHARACTERS = 512
BOOLEAN: "Field[Any, Any]" = BooleanField()
INTEGER: "Field[Any, Any]" = BigIntegerField()
TEXT: "Field[Any, Any]" = TextField()


class Statement(NamedTuple):
    sql: str
    params: tuple[Any, ...] = ()


def fill(template: str, parts: Sequence[Statement] | dict[int, Statement]) -> Statement:
    """Put the parts in place of {0}, {1}…"""
    sql = _ARGUMENT.sub(lambda argument: parts[int(argument[1])].sql, template)
    used = _ARGUMENT.findall(template)
    return Statement(f"({sql})", tuple(param for number in used for param in parts[int(number)].params))


def join(operator: str, tests: Iterable[Statement]) -> Statement:
    """AND or OR with no needless parentheses, because SQLite's parser has a stack of only 100."""
    texts, params = [], list[Any]()
    for test in tests:
        texts.append(test.sql)
        params += test.params
    joined = f" {operator} ".join
    if len(texts) > _WIDEST:
        texts = [f"({joined(texts[start : start + _WIDEST])})" for start in range(0, len(texts), _WIDEST)]
    return Statement(joined(texts) if operator == "AND" else f"({joined(texts)})", tuple(params))


class Sql(Func):
    """A template in which {0}, {1}… stand for the operands, with another for SQLite if need be."""

    def __init__(
        self, template: str, *operands: Operand, sqlite: str = "", output: "Field[Any, Any]" = BOOLEAN
    ) -> None:
        super().__init__(*operands, output_field=output)
        self.templates = {"postgresql": template, "sqlite": sqlite or template}

    def as_sql(self, compiler: "SQLCompiler", connection: "BaseDatabaseWrapper", *_: Any, **__: Any) -> Any:
        template = self.templates[connection.vendor]
        used = set(map(int, _ARGUMENT.findall(template)))
        return fill(template, {n: Statement(*compiler.compile(self.source_expressions[n])) for n in used})


class Written(Expression):
    """SQL that is written without the ORM, once the database's vendor is known."""

    def __init__(self, write: Callable[[str], Statement]) -> None:
        super().__init__(output_field=BOOLEAN)
        self.write = write

    def as_sql(self, compiler: "SQLCompiler", connection: "BaseDatabaseWrapper") -> Any:
        return self.write(connection.vendor)


class Joined(Func):
    """`join` for ORM tests."""

    def __init__(self, operator: str, tests: Sequence[Operand]) -> None:
        super().__init__(*tests, output_field=BOOLEAN)
        self.operator = operator

    def as_sql(self, compiler: "SQLCompiler", connection: "BaseDatabaseWrapper", *_: Any, **__: Any) -> Any:
        tests = []
        for test in self.source_expressions:
            try:
                sql, params = compiler.compile(test)
            except (EmptyResultSet, FullResultSet) as constant:
                sql, params = str(isinstance(constant, FullResultSet)), ()
            tests.append(Statement(sql or "TRUE", tuple(params)))
        return join(self.operator, tests)


class Compiled(Expression):
    """A fixed subquery that refers to nothing outside it, and so is compiled only once."""

    def __init__(self, queryset: QuerySet[Any, Any]) -> None:
        super().__init__(output_field=TEXT)
        self.rows = queryset
        self.by_vendor: dict[str, Statement] = {}

    def as_sql(self, compiler: "SQLCompiler", connection: "BaseDatabaseWrapper") -> Any:
        if connection.vendor not in self.by_vendor:
            sql, params = self.rows.all().query.get_compiler(connection=connection).as_sql()
            self.by_vendor[connection.vendor] = Statement(f"({sql})", tuple(params))
        return self.by_vendor[connection.vendor]


@dataclass(frozen=True, slots=True)
class TextTest:
    """SQL that examines a text, {0}, using the `values` as {1}, {2}…"""

    postgresql: str
    sqlite: str
    values: tuple[str, ...]

    def on(self, text: Operand) -> Sql:
        return Sql(self.postgresql, text, *(Value(value, TEXT) for value in self.values), sqlite=self.sqlite)

    def on_column(self, column: str, vendor: str) -> Statement:
        """The same without the ORM, which takes longer to compile a test than the database to run it."""
        parts = [Statement(column), *(Statement("%s", (value,)) for value in self.values)]
        return fill(self.sqlite if vendor == "sqlite" else self.postgresql, parts)


def like(pattern: str, python_regex: str, postgresql_regex: str | None = None) -> TextTest:
    """LIKE, followed by the regular expression if there is a `postgresql_regex` to make it stricter."""
    postgresql, sqlite = "{0} LIKE {1}", r"{0} LIKE {1} ESCAPE '\'"
    if postgresql_regex:
        values = pattern, python_regex, postgresql_regex
        return TextTest(postgresql + " AND {0} ~ {3}", sqlite + " AND {0} REGEXP {2}", values)
    if len(pattern) > _LONGEST_LIKE:
        return TextTest(postgresql, "{0} REGEXP {2}", (pattern, python_regex))
    return TextTest(postgresql, sqlite, (pattern,))


def like_in_any_case(pattern: str, python_regex: str) -> TextTest:
    """Beyond ASCII, ILIKE depends on the database's locale, so the other cases of such letters are listed."""
    letters = sorted({letter for letter in pattern if not letter.isascii()})
    cases = {
        case: case.upper().lower() for letter in letters for case in (letter, letter.lower(), letter.upper())
    }
    cases = {case: lower for case, lower in cases.items() if len(case) == len(lower) == 1}
    values = (
        pattern.translate(str.maketrans(cases)),
        f"(?is){python_regex}",
        "".join(cases),
        "".join(cases.values()),
    )
    return TextTest(f"{'TRANSLATE({0}, {3}, {4})' if cases else '{0}'} ILIKE {{1}}", "{0} REGEXP {2}", values)


def regex(python: str, postgresql: str) -> TextTest:
    return TextTest("{0} ~ {2}", "{0} REGEXP {1}", (python, postgresql))


def may_hold(pair: str) -> TextTest:
    """True of each folded text that holds these two ASCII letters, in a form that indexes can answer.

    Trigrams need a third character, so each one in ASCII is tried. Other texts have an index of their own.
    """
    thirds = [chr(code) for code in (0x0A, *range(0x20, 0x80)) if not chr(code).isupper()]
    escaped = (third if third.isalnum() else "\\" + third for third in thirds)
    patterns = "\x01".join(f"%{pair}{third}%" for third in escaped)
    # As a subquery, the list is hidden from the planner, which would weigh each pattern.
    in_ascii = "{0} LIKE ANY((SELECT STRING_TO_ARRAY({1}, '\x01'))::text[])"
    # The planner takes a range to hold few rows.
    others = f"OCTET_LENGTH({{0}}) - LENGTH({{0}}) BETWEEN 1 AND {2**31 - 1}"
    return TextTest(f"STRPOS({{0}}, {{2}}) > 0 AND ({others} OR {in_ascii})", "TRUE", (patterns, pair))


def uuid_text(column: str) -> Sql:
    """A UUID with its hyphens, which SQLite does not store."""
    groups = ((1, 8), (9, 4), (13, 4), (17, 4), (21, 12))
    hyphenated = " || '-' || ".join(f"SUBSTR({{0}}, {start}, {length})" for start, length in groups)
    return Sql("{0}::text", column, sqlite=hyphenated, output=TEXT)


def _between(start: str, end: str) -> str:
    return f"NULLIF(SPLIT_PART(SPLIT_PART({{0}}, '{start}', 2), '{end}', 1), '')"


def _ordered(text: str) -> str:
    return f"LOWER(LEFT(NULLIF({text}, ''), {SORTED_CHARACTERS}) COLLATE \"C\")"


def between(text: Operand, start: str, end: str) -> Sql:
    """What stands between the first marker `start` and the next `end`, or NULL if nothing does."""
    after = f"SUBSTR({{0}}, NULLIF(INSTR({{0}}, '{start}'), 0) + 1)"
    sqlite = f"NULLIF(SUBSTR({after}, 1, INSTR({after}, '{end}') - 1), '')"
    return Sql(_between(start, end), text, sqlite=sqlite, output=TEXT)


def text_order(text: Operand) -> Sql:
    """A sort key: the start of the text, by code point whatever the database's locale."""
    sqlite = f"LOWER(SUBSTR(NULLIF({{0}}, ''), 1, {SORTED_CHARACTERS}))"
    return Sql(_ordered("{0}"), text, sqlite=sqlite, output=TEXT)


def sort_key_is(start: str, end: str, value: str, otherwise: TextTest) -> TextTest:
    """Compares `text_order(between(…))`, which PostgreSQL can index. SQLite makes the `otherwise` test."""
    key, asked = _ordered(_between(start, end)), len(otherwise.values) + 1
    return TextTest(
        f"{key} IS NOT NULL AND {key} = {{{asked}}}", otherwise.sqlite, (*otherwise.values, value)
    )


def indexed_equals(column: str, value: str) -> Sql:
    """Whether a column holds `value`, in a form that an index of its `text_order` can find."""
    return Sql("{0} = {1} AND {2} = {3}", text_order(column), text_order(Value(value)), column, Value(value))


def among(value: Operand, subquery: Operand) -> Sql:
    """IN for a short list, in the form that PostgreSQL can combine with other indexes under an OR."""
    return Sql("{0} = ANY(ARRAY{1})", value, subquery, sqlite="{0} IN {1}")


def milliseconds(start: Operand, end: Operand) -> Sql:
    """The whole milliseconds from one time to another."""
    return Sql(
        "TRUNC(EXTRACT(EPOCH FROM {1} - {0}) * 1000)::bigint",
        start,
        end,
        sqlite="django_timestamp_diff({1}, {0}) / 1000",
        output=INTEGER,
    )
