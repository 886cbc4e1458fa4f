"""Hides the values of keys such as password, token and secret."""

import inspect
import re
from typing import Any

from jobs.declaring.registry import registry

MASK = "••••••"
_KEYS = (
    "password|passwd|passphrase|pwd|secret|token|credential|authorization|cookie"
    "|(?:api|access|private|signing)[-_ ]?key"
)
SECRET_KEY = re.compile(_KEYS, re.IGNORECASE)
# `token=abc` and `"token": "abc"`, but not `TokenError: it has expired`.
_ASSIGNED = re.compile(
    rf"""((?:{_KEYS})[\w-]{{0,30}}(?:=|["'] ?: ?))("[^"\n]*"?|'[^'\n]*'?|[^\s,&;)}}]+)""", re.IGNORECASE
)
# After a bare colon there is most often prose, as in `bad token: expired`, so fewer keys count.
_ANNOUNCED = re.compile(
    r"(?<![a-z])((?:password|passwd|passphrase|secret|api[-_ ]?key): ['\"]?"
    r"|bearer (?=\S{8})|authorization: basic )[^\s,'\"]+",
    re.IGNORECASE,
)
_IN_ADDRESS = re.compile(r"(://[^\s/:@]{0,255}:)[^\s/@]{1,255}(?=@)")


def text(message: str) -> str:
    for secret in (_ANNOUNCED, _ASSIGNED, _IN_ADDRESS):
        message = secret.sub(rf"\1{MASK}", message)
    return message


def document(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: MASK if SECRET_KEY.search(key) else document(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [document(inner) for inner in value]
    return text(value) if isinstance(value, str) else value


def arguments(handler: str, args: Any) -> Any:
    """Positional arguments have no keys, so they go by the names of the handler's parameters."""
    registry.load()
    if handler not in registry.handlers or not isinstance(args, list):
        return document(args)
    parameters = inspect.signature(registry.handlers[handler].function).parameters.values()
    secret = {
        position
        for position, parameter in enumerate(parameters)
        if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD and SECRET_KEY.search(parameter.name)
    }
    return [MASK if position in secret else document(value) for position, value in enumerate(args)]
