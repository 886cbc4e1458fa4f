"""Reads a request's body as JSON, whichever content type it claims."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from django.http import HttpRequest

from jobs.api.errors import HttpError
from jobs.errors import InvalidInput

MEGABYTE = 1024 * 1024


def body(request: HttpRequest, shape: Any, megabytes: int) -> Any:
    """An empty body counts as an empty object."""
    content = _content(request, megabytes).removeprefix(codecs.BOM_UTF8)
    with clear_errors():
        return msgspec.json.decode(content if content.strip() else b"{}", type=shape)


@contextmanager
def clear_errors() -> Iterator[None]:
    try:
        yield
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        problem = re.sub(r"`(str|int|float|bool)\b", lambda found: f"`{_JSON_NAMES[found[1]]}", problem)
        where = path.strip(".`")
        raise InvalidInput(f"{where}: {problem}." if where else f"{problem}.") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        reason = str(error).removeprefix("JSON is malformed: ")
        raise InvalidInput(f"The body is not JSON in UTF-8: {reason}.") from None
    except RecursionError:
        raise InvalidInput("The body is nested too deeply.") from None


def _content(request: HttpRequest, megabytes: int) -> bytes:
    """Reading the stream, not `request.body`, puts our limit in place of DATA_UPLOAD_MAX_MEMORY_SIZE."""
    limit = megabytes * MEGABYTE
    too_large = HttpError(413, f"The body is larger than {megabytes} MB, which is this route's limit.")
    length = request.META.get("CONTENT_LENGTH") or ""
    if (request.content_type or "").startswith("multipart/"):
        raise HttpError(415, "Send the body as JSON, not as a form.")
    if re.fullmatch("[0-9]{1,30}", str(length)) and int(length) > limit:
        raise too_large
    stream = request
    if not length and "HTTP_TRANSFER_ENCODING" in request.META and "wsgi.input" in request.META:
        # Under WSGI, Django takes a chunked body for an empty one, and an empty search matches everything.
        if not request.META.get("wsgi.input_terminated"):
            raise HttpError(411, "This server needs a Content-Length header.")
        stream = request.META["wsgi.input"]
    try:
        content = stream.read(limit + 1)
    except OSError:
        raise InvalidInput("The body could not be read to its end.") from None
    if len(content) > limit:
        raise too_large
    return content


_JSON_NAMES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean"}
