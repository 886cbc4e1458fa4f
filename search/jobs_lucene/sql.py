"""The few SQL expressions that the ORM lacks, each giving one answer on SQLite and PostgreSQL."""

import re
from dataclasses import dataclass
from typing import Any

from django.core.exceptions import EmptyResultSet, FullResultSet
from django.db.models import BooleanField, Expression, Func, QuerySet, TextField, Value

_ARGUMENT = re.compile(r"\{(\d)\}")
# SQLite refuses a LIKE pattern of more than 50,000 bytes.
_LONGEST_LIKE = 10_000
# It also nests a flat list of tests, and refuses more than 1,000 levels.
_WIDEST = 64
SORTED_CHARACTERS = 512
BOOLEAN: Any = BooleanField()
TEXT: Any = TextField()


class Sql(Func):
    """A template in which {0}, {1}… stand for the expressions, with another for SQLite if need be."""

    def __init__(self, template: str, *expressions: Any, sqlite: str = "", output: Any = BOOLEAN) -> None:
        super().__init__(*expressions, output_field=output)
        self.templates = {"postgresql": template, "sqlite": sqlite or template}

    def as_sql(self, compiler: Any, connection: Any, *_: Any, **__: Any) -> Any:
        template = self.templates[connection.vendor]
        used = _ARGUMENT.findall(template)
        parts = {number: compiler.compile(self.source_expressions[int(number)]) for number in set(used)}
        sql = _ARGUMENT.sub(lambda argument: parts[argument[1]][0], template)
        return f"({sql})", tuple(param for number in used for param in parts[number][1])


class Joined(Func):
    """AND or OR with no needless parentheses, because SQLite's parser has a stack of only 100."""

    def __init__(self, operator: str, tests: list[Any]) -> None:
        super().__init__(*tests, output_field=BOOLEAN)
        self.operator = operator

    def as_sql(self, compiler: Any, connection: Any, *_: Any, **__: Any) -> Any:
        tests, params = [], []
        for test in self.source_expressions:
            try:
                sql, more = compiler.compile(test)
            except (EmptyResultSet, FullResultSet) as constant:
                sql, more = str(isinstance(constant, FullResultSet)), []
            tests.append(sql or "TRUE")
            params += more
        join = f" {self.operator} ".join
        if len(tests) > _WIDEST:
            tests = [f"({join(tests[start : start + _WIDEST])})" for start in range(0, len(tests), _WIDEST)]
        return join(tests) if self.operator == "AND" else f"({join(tests)})", tuple(params)


class Compiled(Expression):
    """A fixed subquery that refers to nothing outside it, and so is compiled only once."""

    def __init__(self, queryset: QuerySet[Any, Any]) -> None:
        super().__init__(output_field=TEXT)
        self.rows = queryset
        self.by_vendor: dict[str, Any] = {}

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        if connection.vendor not in self.by_vendor:
            sql, params = self.rows.all().query.get_compiler(connection=connection).as_sql()
            self.by_vendor[connection.vendor] = f"({sql})", params
        return self.by_vendor[connection.vendor]


@dataclass(frozen=True, slots=True)
class Like:
    """A LIKE pattern, and the regular expression that settles the matter if LIKE is too lenient."""

    pattern: str
    python_regex: str
    postgresql_regex: str | None = None

    def on(self, text: Any) -> Sql:
        postgresql, sqlite = "{0} LIKE {1}", r"{0} LIKE {1} ESCAPE '\'"
        values = [self.pattern]
        if self.postgresql_regex:
            postgresql, sqlite = postgresql + " AND {0} ~ {3}", sqlite + " AND {0} REGEXP {2}"
            values += [self.python_regex, self.postgresql_regex]
        elif len(self.pattern) > _LONGEST_LIKE:
            sqlite = "{0} REGEXP {2}"
            values.append(self.python_regex)
        return Sql(postgresql, text, *(Value(value, TEXT) for value in values), sqlite=sqlite)


def uuid_text(column: str) -> Sql:
    """A UUID with its hyphens, which SQLite does not store."""
    groups = ((1, 8), (9, 4), (13, 4), (17, 4), (21, 12))
    hyphenated = " || '-' || ".join(f"SUBSTR({{0}}, {start}, {length})" for start, length in groups)
    return Sql("{0}::text", column, sqlite=hyphenated, output=TEXT)


def between(text: Any, start: str, end: str) -> Sql:
    """What stands between the first `start` and the next `end`, or NULL if nothing does."""
    after = "SUBSTR({0}, NULLIF(INSTR({0}, {1}), 0) + 1)"
    return Sql(
        "NULLIF(SPLIT_PART(SPLIT_PART({0}, {1}, 2), {2}, 1), '')",
        text,
        Value(start),
        Value(end),
        sqlite=f"NULLIF(SUBSTR({after}, 1, INSTR({after}, {{2}}) - 1), '')",
        output=TEXT,
    )


def text_order(text: Any) -> Sql:
    """A sort key: the start of the text, by code point whatever the database's locale."""
    return Sql(
        f"LOWER(LEFT(NULLIF({{0}}, ''), {SORTED_CHARACTERS}) COLLATE \"C\")",
        text,
        sqlite=f"LOWER(SUBSTR(NULLIF({{0}}, ''), 1, {SORTED_CHARACTERS}))",
        output=TEXT,
    )
