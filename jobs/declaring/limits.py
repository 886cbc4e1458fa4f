"""The options of `@job` that limit how much of a handler runs."""

import re
from typing import Any

from jobs.core import values
from jobs.core.work import Limits, Rate
from jobs.errors import InvalidInput

ASYNC_SLOTS = 100
MAX_SLOTS = 100_000
MAX_RATE = 1_000_000
PERIODS = {"s": 1, "min": 60, "h": 3600, "day": 86400}


def checked_limits(concurrency: Any, key_concurrency: Any, rate: Any, key_rate: Any) -> Limits:
    return Limits(
        None if concurrency is None else values.integer("concurrency", concurrency, 1),
        values.integer("key_concurrency", key_concurrency, 1),
        None if rate is None else _rate("rate", rate),
        None if key_rate is None else _rate("key_rate", key_rate),
    )


def _rate(name: str, value: Any) -> Rate:
    found = re.fullmatch(r"([0-9]{1,7})/([a-z]+)", value) if isinstance(value, str) else None
    if not found or found[2] not in PERIODS or not 1 <= int(found[1]) <= MAX_RATE:
        raise InvalidInput(
            f"{name} must be 'N/s', 'N/min', 'N/h' or 'N/day', where N is a whole number from 1 to "
            f"{MAX_RATE:,}, not {values.shown(value)}."
        )
    return Rate(int(found[1]), PERIODS[found[2]])
