"""Replies that hold a list of any size. A large one is sent as it is read, a batch at a time."""

from collections.abc import AsyncIterator, Callable, Iterator
from itertools import chain
from typing import Any, TypeVar

import msgspec
from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, StreamingHttpResponse

T = TypeVar("T")
Reply = TypeVar("Reply", bound=msgspec.Struct)

# Stands for the list while the rest of the reply is encoded. No JSON holds this byte.
_PLACE = b"\0"


class Stream:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self.chunks = chunks

    def response(self, request: HttpRequest, status: int) -> StreamingHttpResponse:
        # Under ASGI, Django would read a plain iterator to its end before it sent anything.
        content = self._asynchronous() if isinstance(request, ASGIRequest) else self.chunks
        return StreamingHttpResponse(content, "application/json", status)

    async def _asynchronous(self) -> AsyncIterator[bytes]:
        while chunk := await sync_to_async(lambda: next(self.chunks, b""))():
            yield chunk


def with_list(
    reply_with: Callable[[list[T]], Reply], batches: Iterator[list[T]], count_key: str | None = None
) -> Reply | Stream:
    """`count_key` names a key of the reply that holds the list's length. A stream sends it last."""
    first = next(batches, [])
    if (second := next(batches, None)) is None:
        return reply_with(first)
    place: Any = msgspec.Raw(_PLACE)
    reply = reply_with([place])
    if count_key:
        setattr(reply, count_key, msgspec.UNSET)
    head, tail = msgspec.json.encode(reply).split(_PLACE)

    def chunks() -> Iterator[bytes]:
        yield head
        count = 0
        for batch in filter(None, chain((first, second), batches)):
            yield b"," * bool(count) + msgspec.json.encode(batch)[1:-1]
            count += len(batch)
        yield tail[:-1] + f',"{count_key}":{count}}}'.encode() if count_key else tail

    return Stream(chunks())
