"""Counts every match of a search. It reads rows and not the tallies, which can drift."""

from django.db import connection

from jobs.db.sql import run
from jobs.searching.fields import JOBS, Table
from jobs.searching.groups import names_a_group
from jobs.searching.statements import select
from jobs_lucene.conditions import EVERYTHING, Condition, InText, all_of, conjuncts, split
from jobs_lucene.filters import needs_text
from jobs_lucene.sql import Sql, Statement


def count(table: Table, condition: Condition) -> int:
    groups, rest = split(condition, names_a_group)
    lacking = all(isinstance(part, InText) and part.negated for part in conjuncts(rest))
    if table is JOBS and rest != EVERYTHING and lacking:
        # An index finds the jobs that have a text, but not those that lack it.
        everything, having = _counting(table, groups), _counting(table, all_of([groups, ~rest]))
        return run(f"SELECT ({everything.sql}) - ({having.sql})", everything.params + having.params)[0][0]
    return run(*_counting(table, condition))[0][0]


def _counting(table: Table, condition: Condition) -> Statement:
    if table is JOBS and needs_text(condition):
        return table.filters.count_texts(condition, connection.vendor)
    return select(table.filters.rows, {"total": Sql("COUNT(*)")}, table.every_match(condition))
