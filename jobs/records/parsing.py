"""Checks for values as people write them in a record: times as text, words in any letter case."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from jobs.core import values
from jobs.core.states import JOB_TYPES
from jobs.errors import InvalidInput

Check = Callable[[str, Any], Any]


def moment(name: str, value: Any) -> datetime:
    """ISO 8601, in UTC unless it carries an offset."""
    try:
        parsed = datetime.fromisoformat(value.strip().upper())
    except (AttributeError, ValueError):
        raise InvalidInput(
            f"{name} must be an ISO 8601 time, such as 2025-03-19T15:30:00Z, not {values.shown(value)}."
        ) from None
    if parsed.tzinfo is UTC and 1 < parsed.year < 9999:  # The usual case needs no more work.
        return parsed
    return values.moment(name, parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC))


def whole_number(low: int = 0, high: int = values.MAX_NUMBER) -> Check:
    def check(name: str, value: Any) -> int:
        if type(value) is int and low <= value <= high:
            return value
        written_out = isinstance(value, str) and re.fullmatch(r"\s*-?[0-9]{1,18}\s*", value)
        if written_out or (isinstance(value, float) and value.is_integer()):
            value = int(value)
        return values.integer(name, value, low, high)

    return check


def _bare(word: str) -> str:
    return re.sub(r"[\s_-]", "", word).lower()


def one_of(words: Iterable[str], **synonyms: str) -> Callable[[str, Any], str]:
    """Letter case, spaces, hyphens and underscores do not matter."""
    words = list(words)
    known = {_bare(word): word for word in words} | {word: word for word in words} | synonyms

    def check(name: str, value: Any) -> str:
        with suppress(KeyError, TypeError):
            return known.get(value) or known[_bare(value)]
        raise InvalidInput(f"{name} must be one of {', '.join(words)}, not {values.shown(value)}.")

    return check


job_type = one_of(JOB_TYPES)


def require_matching_type(record: Mapping[str, Any]) -> None:
    if not record.get("job_type"):
        return
    periodic = job_type("job_type", record["job_type"]) == "periodic"
    if periodic and not record.get("schedule"):
        raise InvalidInput("job_type is periodic, so it needs a cron schedule, such as '0 3 * * *'.")
    if not periodic and record.get("schedule"):
        raise InvalidInput("job_type is oneTime, so it cannot have a schedule.")


def priority(record: Mapping[str, Any]) -> int | None:
    """A record gives it as a word, as a number, or as both."""
    word, number = (
        None if record.get(name) in (None, "") else values.priority(name, record[name])
        for name in ("priority", "priority_value")
    )
    if word is not None and number is not None and values.priority_word(word) != values.priority_word(number):
        raise InvalidInput(
            f"priority is {record['priority']!r} but priority_value is {number}; give only one."
        )
    return word if number is None else number
