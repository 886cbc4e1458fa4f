"""What a handler or a step returns, as JSON and back."""

from typing import Any

from jobs.core import values
from jobs.declaring import annotations, conversion, rows
from jobs.declaring.registry import registry
from jobs.errors import InvalidInput, PermanentError


def encode(returned: Any) -> str:
    """A handler's result. Its work is done, so a missing or wrong annotation is no reason to fail it."""
    try:
        try:
            return values.json_text("the result", returned)
        except InvalidInput:
            return values.json_text("the result", conversion.dump("the result", returned))
    except InvalidInput as error:
        raise PermanentError(str(error)) from None


def load(handler_name: str, data: Any) -> Any:
    """A stored result as its handler's annotation says, or as it is if that does not apply."""
    if data is None or (annotation := _result_type(handler_name)) is None:
        return data
    try:
        return conversion.load("the result", annotation, data, rows.read)
    except InvalidInput:
        return data


def holds_rows(handler_name: str) -> bool:
    """Whether loading this handler's result may query."""
    return annotations.mentions(_result_type(handler_name), annotations.is_model)


def _result_type(handler_name: str) -> Any:
    registry.load()
    handler = registry.handlers.get(handler_name)
    return handler and handler.parameters.result_type
