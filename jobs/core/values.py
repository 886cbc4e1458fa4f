"""Checks for the values that people hand us. Each error names the value."""

import difflib
import math
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

import msgspec
from django.utils.functional import Promise

from jobs.errors import MAX_SECONDS, InvalidInput

MAX_JSON_BYTES = 1024 * 1024
MAX_JSON_DEPTH = 100
MAX_TEXT = 255
MAX_TAGS = 50
MAX_CHILDREN = 100_000
MAX_ATTEMPTS = 1_000_000
# Sums of these stay inside 64 bits, and each is exact in JavaScript.
MAX_NUMBER = 2**53 - 1
MAX_BACKOFF_WAITS = 100
PRIORITY_WORDS = {"high": 10, "normal": 0, "medium": 0, "low": -10}
QUEUE_NAME = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")
UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def shown(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def suggestion(mistyped: str, known: Iterable[str], otherwise: str = "") -> str:
    """A sentence that offers the nearest known name, if any is near."""
    nearest = difflib.get_close_matches(mistyped[:MAX_TEXT], known, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else otherwise


def text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise InvalidInput(f"{name} must be text, not {shown(value)}.")
    if len(value) > MAX_TEXT:
        raise InvalidInput(f"{name} has {len(value):,} characters; the limit is {MAX_TEXT}.")
    if found := UNSTORABLE.search(value):
        raise InvalidInput(f"{name} contains the character {found[0]!r}, which cannot be stored.")
    return str.__str__(value)


def optional_text(name: str, value: Any) -> str | None:
    return text(name, value) or None


def key(name: str, value: Any) -> str | None:
    """A unique_key or concurrency_key. It is stored as text, so 7 and "7" are the same key."""
    if isinstance(value, bool) or not isinstance(value, str | int | UUID):
        raise InvalidInput(f"{name} must be text, a whole number or a UUID, not {shown(value)}.")
    if isinstance(value, int):
        value = int(value)
    return optional_text(name, value if isinstance(value, str) else str(value))


def queue_name(name: str, value: Any) -> str:
    """The name of a queue that may exist. RQ allows any name, such as `low-priority` or `dns.sync`."""
    value = text(name, value)
    if not value or value != value.strip() or not value.isprintable():
        raise InvalidInput(f"{name} must be printable text with no space at either end, not {shown(value)}.")
    return str(value)


def declared_queue_name(name: str, value: Any) -> str:
    if not QUEUE_NAME.fullmatch(value := text(name, value)):
        raise InvalidInput(f"{name} must be snake_case, such as 'bulk_mail', not {shown(value)}.")
    return str(value)


def integer(name: str, value: Any, low: int = 0, high: int = MAX_NUMBER) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
        raise InvalidInput(f"{name} must be a whole number from {low:,} to {high:,}, not {shown(value)}.")
    return int(value)


def signed_integer(name: str, value: Any) -> int:
    return integer(name, value, -MAX_NUMBER)


def boolean(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise InvalidInput(f"{name} must be true or false, not {shown(value)}.")
    return value


def seconds(name: str, value: Any) -> float:
    number = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(number, bool) or not isinstance(number, int | float) or not 0 <= number <= MAX_SECONDS:
        raise InvalidInput(f"{name} must be a number of seconds from 0 to 100 years, not {shown(value)}.")
    return float(number)


def timeout(name: str, value: Any) -> float:
    if (limit := seconds(name, value)) == 0:
        raise InvalidInput(f"{name} must be more than 0 seconds; leave it out for no limit.")
    return limit


def max_attempts(name: str, value: Any) -> int:
    return integer(name, value, 1, MAX_ATTEMPTS)


def backoff(name: str, value: Any) -> float | list[float]:
    """A first wait that doubles, or a list of waits whose last repeats."""
    if not isinstance(value, list | tuple):
        return seconds(name, value)
    if not 1 <= len(value) <= MAX_BACKOFF_WAITS:
        raise InvalidInput(f"{name} must list from 1 to {MAX_BACKOFF_WAITS} waits, not {len(value):,}.")
    return [seconds(f"{name}[{index}]", wait) for index, wait in enumerate(value)]


def priority(name: str, value: Any) -> int:
    if isinstance(value, str):
        word = value.strip().lower()
        value = int(word) if re.fullmatch(r"[+-]?[0-9]{1,3}", word) else PRIORITY_WORDS.get(word, value)
    if isinstance(value, bool) or not isinstance(value, int) or not -100 <= value <= 100:
        raise InvalidInput(
            f"{name} must be high, normal, low or a whole number from -100 to 100, not {shown(value)}."
        )
    return int(value)


def priority_word(value: int) -> str:
    return "high" if value > 0 else "low" if value < 0 else "normal"


def moment(name: str, value: Any) -> datetime:
    if not isinstance(value, datetime) or value.utcoffset() is None:
        raise InvalidInput(f"{name} must be a datetime with a time zone, not {shown(value)}.")
    # A day inside the calendar's ends, so that it can be shown in any time zone.
    if not datetime(1, 1, 3, tzinfo=UTC) <= value <= datetime(9999, 12, 30, tzinfo=UTC):
        raise InvalidInput(f"{name} is out of range: {value.isoformat()}.")
    return datetime.combine((utc := value.astimezone(UTC)).date(), utc.timetz())


def tags(name: str, value: Any) -> list[str] | None:
    if not isinstance(value, list | tuple | set | frozenset):
        raise InvalidInput(f"{name} must be a list of text, not {shown(value)}.")
    if len(value) > MAX_TAGS:
        raise InvalidInput(f"{name} has {len(value):,} entries; the limit is {MAX_TAGS}.")
    checked = [text("a tag", tag) for tag in value]
    return list(dict.fromkeys(tag for tag in checked if tag)) or None


def job_id(value: Any) -> UUID:
    try:
        return value if isinstance(value, UUID) else UUID(str(value).strip())
    except ValueError:
        raise InvalidInput(f"{shown(value)} is not a job id, which is a UUID.") from None


def json_text(name: str, value: Any) -> str:
    """Encode a value that JSON gives back unchanged, except that a tuple becomes a list."""
    try:
        encoded = _encode(value)
    except (TypeError, ValueError, RecursionError, msgspec.EncodeError) as error:
        _require_json(name, value)
        raise InvalidInput(f"{name} is not JSON: {error}.") from None
    require_size(name, len(encoded))
    # The encoder quietly converts dates, sets, NaN and more; a round trip is the quick way to notice.
    if not _survives(value, encoded):
        _require_json(name, value)
    return encoded.decode()


def json_copy(name: str, value: Any) -> Any:
    return msgspec.json.decode(json_text(name, value))


def require_size(name: str, size: int) -> None:
    if size > MAX_JSON_BYTES:
        raise InvalidInput(f"{name} takes {size:,} bytes as JSON; the limit is 1 MB.")


def as_builtin(value: Any) -> Any:
    """msgspec refuses subclasses, such as the SafeString that every template returns, and lazy strings."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Promise):
        return str.__str__(str(value))
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    raise TypeError(f"it holds a {type(value).__name__}")


_encode = msgspec.json.Encoder(enc_hook=as_builtin).encode


def _survives(value: Any, encoded: bytes) -> bool:
    might_be_deep = (
        len(encoded) > MAX_JSON_DEPTH and encoded.count(b"[") + encoded.count(b"{") > MAX_JSON_DEPTH
    )
    return not might_be_deep and msgspec.json.decode(encoded) == value


def _require_json(name: str, value: Any, path: tuple[object, ...] = ()) -> None:
    problem = None
    if len(path) > MAX_JSON_DEPTH:
        raise InvalidInput(f"{name} is nested more than {MAX_JSON_DEPTH} levels deep.")
    if isinstance(value, dict):
        for key, inner in value.items():
            if not isinstance(key, str):
                problem = f"the key {shown(key)} is not text"
                break
            _require_json(name, inner, (*path, key))
    elif isinstance(value, list | tuple):
        for index, inner in enumerate(value):
            _require_json(name, inner, (*path, index))
    elif isinstance(value, float) and not math.isfinite(value):
        problem = f"it is {value}"
    elif value is not None and not isinstance(value, str | int | float | Promise):
        problem = f"it is a {type(value).__name__}"
    if problem:
        raise InvalidInput(f"{name}{''.join(f'[{shown(step)}]' for step in path)} is not JSON: {problem}.")


def storable(message: str, limit: int) -> str:
    """Make any text fit for a text column, and say so if that cuts it."""
    if len(message) > limit:
        half = limit // 2
        message = f"{message[:half]}\n[{len(message) - 2 * half:,} characters cut]\n{message[-half:]}"
    return UNSTORABLE.sub("\ufffd", message)
