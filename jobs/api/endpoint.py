"""The base of every view. One declaration gives a method its permission, its input and its schema."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from django.db import connections, transaction
from django.http import HttpResponseBase
from msgspec import Struct
from rest_framework.exceptions import MethodNotAllowed
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from jobs.api import errors, reading
from jobs.api.access import AdminSession, KeyAuthentication, OperationPermission
from jobs.api.streaming import Stream
from jobs.records.shapes import described

PATH_PARAMETERS = ("job_id", "queue", "file")


class Ok(Struct, kw_only=True):
    ok: Annotated[bool, described(const=True)]


@dataclass(frozen=True)
class Operation:
    name: str
    summary: str
    # Any one of them will do.
    permissions: tuple[str, ...]
    reply: Any = Ok
    status: int = 200
    # The method gets the parsed body as `body`, and the checked query string as `filters`.
    body: Any = None
    documented_body: Any = None
    megabytes: int = 1
    filters: Any = None
    example: Any = None
    # The statuses that it has beyond those of every route.
    errors: tuple[int, ...] = ()


def operation(name: str, summary: str, *permissions: str, **details: Any) -> Callable[[Any], Any]:
    """The method gets its input checked, and returns its reply: a Struct, a Stream, or None for Ok."""
    declared = Operation(name, summary, permissions, **details)

    def declare(method: Callable[..., Any]) -> Any:
        def handle(view: APIView, request: Request, *_: Any, **given: Any) -> HttpResponseBase:
            # A host's URL prefix may capture values of its own.
            given = {name: value for name, value in given.items() if name in PATH_PARAMETERS}
            if declared.filters:
                given["filters"] = declared.filters.checked(request.query_params)
            if declared.body:
                given["body"] = reading.body(request._request, declared.body, declared.megabytes)
            reply = method(view, request, **given)
            if isinstance(reply, Stream):
                return reply.response(request._request, declared.status)
            if isinstance(reply, HttpResponseBase):
                return reply
            return Response(Ok(ok=True) if reply is None else reply, declared.status)

        handle.operation = declared  # type: ignore[attr-defined]
        return handle

    return declare


class Renderer(BaseRenderer):
    media_type, format, charset = "application/json", "json", None

    def render(self, data: Any, *_: Any, **__: Any) -> bytes:
        return msgspec.json.encode(data)


class AlwaysJson(BaseContentNegotiation):
    def select_renderer(self, request: Request, renderers: Any, format_suffix: Any = None) -> Any:
        return renderers[0], renderers[0].media_type


class Endpoint(APIView):
    authentication_classes: Any = (KeyAuthentication, AdminSession)
    permission_classes: Any = (OperationPermission,)
    renderer_classes = (Renderer,)
    content_negotiation_class = AlwaysJson
    parser_classes = throttle_classes = ()
    versioning_class = metadata_class = None
    schema = None  # Keeps these routes out of a host's own schema.
    http_method_names = ["get", "head", "post", "delete"]

    @classmethod
    def as_view(cls, **options: Any) -> Any:
        view = super().as_view(**options)
        # An action on all matches must commit as it goes, whatever ATOMIC_REQUESTS says.
        for alias in connections:
            view = transaction.non_atomic_requests(alias)(view)
        return view

    def operations(self) -> dict[str, Operation]:
        methods = {name: getattr(self, name, None) for name in self.http_method_names}
        return {name: method.operation for name, method in methods.items() if method}

    def operation(self, request: Request) -> Operation:
        if found := self.operations().get(str(request.method).lower()):
            return found
        allowed = " or ".join(name.upper() for name in self.operations() if name != "head")
        raise MethodNotAllowed(str(request.method), f"This route takes {allowed}, not {request.method}.")

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        self.operation(request)
        super().initial(request, *args, **kwargs)

    def dispatch(self, request: Any, *args: Any, **kwargs: Any) -> HttpResponseBase:
        response = super().dispatch(request, *args, **kwargs)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    def get_exception_handler(self) -> Any:
        return errors.respond_to


class PublicEndpoint(Endpoint):
    authentication_classes = permission_classes = ()
