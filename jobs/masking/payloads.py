"""Which parts of a job's arguments, or of any other JSON, are secret."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from jobs.masking import forms, names, spelling
from jobs.masking.spans import MASK, cover

# The positional arguments, the keyword arguments and the job's `secret_args`; then any other JSON that the
# handler was given, such as the job's query.
Call = tuple[Sequence[Any] | None, Mapping[str, Any] | None, Sequence[int] | None, *tuple[Any, ...]]

# Nobody chose such a value by hand, so it may be a credential whatever its parameter is called.
_GENERATED = re.compile(r"[\w+=-]{0,40}?(?=[A-Za-z]{0,40}\d)(?=\d{0,40}[A-Za-z])[A-Za-z0-9]{20}[\w+/=.-]*+")
_URL = re.compile(r"https?://\S++")
_SMALLEST_PIN = 1000


def text(message: str) -> str:
    """Mask the secrets that can be recognised by their form."""
    return cover(message, forms.find(message))


def document(value: Any) -> Any:
    """A copy of a JSON value with its secrets masked."""
    return _rewrite(value, lambda secret: MASK, text)


def json_document(encoded: str) -> str:
    """The same for JSON text, which is passed on as it is unless it holds a secret."""
    if not forms.may_hold_secret(encoded):
        return encoded
    masked = document(value := msgspec.json.decode(encoded))
    return encoded if masked == value else msgspec.json.encode(masked).decode()


def positional(args: Sequence[Any], secret_args: Sequence[int] | None) -> list[Any]:
    """A copy of a job's positional arguments with their secrets masked."""
    return [MASK if is_secret else document(value) for value, is_secret in _judged(args, secret_args)]


def secrets_of(call: Call) -> set[str]:
    args, kwargs, secret_args, *documents = call
    secrets: set[str] = set()

    def add_whole(value: Any) -> None:
        if isinstance(value, dict):  # As in `tokens={token: user}`. Keys without a digit are fields' names.
            secrets.update(key for key in value if len(key) >= 8 and re.search(r"\d", key))
        secrets.update(form for leaf in _leaves(value) for form in spelling.stored_as(str(leaf)))

    def add_parts(value: str) -> None:
        secrets.update(value[start:end] for start, end in forms.find(value))
        # The address of a webhook or a bot has its key in its path.
        words = re.split("[/?&=#:]", value) if _URL.fullmatch(value) else [value]
        secrets.update(filter(_GENERATED.fullmatch, words))

    for value, is_secret in _judged(args or (), secret_args):
        if is_secret:
            add_whole(value)
    _rewrite([args, kwargs, documents], add_whole, add_parts)
    return secrets


def _judged(args: Sequence[Any], secret_args: Sequence[int] | None) -> Iterator[tuple[Any, bool]]:
    """Where the parameter is unknown, whatever could be a password or a PIN counts as one."""
    positions = {~0} if secret_args is None else set(secret_args)
    unknown_from = min((~position for position in positions if position < 0), default=len(args))
    for position, value in enumerate(args):
        if position >= unknown_from:
            yield value, any(isinstance(leaf, str) or leaf >= _SMALLEST_PIN for leaf in _leaves(value))
        else:
            yield value, position in positions and value is not None


def _rewrite(
    value: Any, secret: Callable[[Any], Any], other_text: Callable[[str], Any], in_list: bool = False
) -> Any:
    def under(name: object, inner: Any) -> Any:
        if isinstance(name, str) and _holds_secret(name, inner):
            return secret(inner)
        return _rewrite(inner, secret, other_text, not isinstance(value, dict))

    if isinstance(value, dict):
        # A header or a variable, as in {"name": "API_KEY", "value": "…"}.
        named = value.get("name") or value.get("key") or value.get("Name")
        return {
            key: under(named if key in ("value", "Value") else key, inner) for key, inner in value.items()
        }
    if isinstance(value, list | tuple):
        # A list of pairs may be headers. Two words alone, such as ["cookie", "recipe"], are not.
        is_pair = in_list and len(value) == 2
        return [under(_name_before(value, index, is_pair), inner) for index, inner in enumerate(value)]
    return other_text(value) if isinstance(value, str) else value


def _name_before(items: Sequence[Any], index: int, is_pair: bool) -> str | None:
    """The option before a value on a command line, or the first of a pair."""
    before = items[index - 1] if index else None
    is_name = isinstance(before, str) and (is_pair or before.startswith("-"))
    return before if is_name and re.fullmatch(r"[\w-]{2,60}", str(before)) else None


def _holds_secret(name: str, value: Any) -> bool:
    if not names.is_secret(name):
        return False
    numbers_too = names.is_secret(name, is_number=True)
    return any(numbers_too or isinstance(leaf, str) for leaf in _leaves(value))


def _leaves(value: Any) -> Iterator[str | float]:
    if isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _leaves(inner)
    elif value is not None and not isinstance(value, bool):
        yield value if isinstance(value, int | float) else str(value)
