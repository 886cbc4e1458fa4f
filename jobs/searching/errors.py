from collections.abc import Iterator
from contextlib import contextmanager

from jobs.errors import InvalidInput
from jobs_lucene.errors import QueryError


class BadQuery(QueryError, InvalidInput):
    """A query that is refused, with the token, its position and what to write instead."""


class SearchTimeout(InvalidInput):
    """A search that was stopped at its time limit."""


@contextmanager
def as_bad_query() -> Iterator[None]:
    try:
        yield
    except QueryError as error:
        raise BadQuery(*error.args) from None
