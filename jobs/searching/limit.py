"""The time limit on a search."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import OperationalError

from jobs.db.time_limit import is_nested_too_deeply, stop_at
from jobs.errors import InvalidInput
from jobs.searching.errors import SearchTimeout

SECONDS = 10.0


@contextmanager
def time_limit(seconds: float | None = None) -> Iterator[None]:
    """Stop the reads in this block once they have taken that long together."""
    seconds = SECONDS if seconds is None else seconds
    deadline = time.monotonic() + seconds
    try:
        with stop_at(deadline):
            yield
    except OperationalError as error:
        if is_nested_too_deeply(error):
            raise InvalidInput("The query is nested too deeply for this SQLite. Flatten it.") from None
        if time.monotonic() < deadline:
            raise
        raise SearchTimeout(
            f"The search was stopped after {seconds:g} seconds. Narrow it with a state, a queue or "
            "a range such as updated:[-1d TO now], or use words of three letters or more."
        ) from None
