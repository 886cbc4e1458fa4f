"""Every error as `{"ok": false, "error": "..."}`, with its status."""

import logging
from typing import Annotated, Any

from django import db
from django.core import exceptions as django_errors
from django.core.signals import got_request_exception
from django.http import Http404, UnreadablePostError
from django.http.multipartparser import MultiPartParserError
from msgspec import Struct
from rest_framework.exceptions import APIException
from rest_framework.response import Response

from jobs.core import values
from jobs.errors import InvalidInput, NotFound, Refused
from jobs.records.shapes import described

logger = logging.getLogger("jobs.api")
STATUSES: dict[type[Exception], int] = {
    InvalidInput: 400,
    django_errors.SuspiciousOperation: 400,
    django_errors.BadRequest: 400,
    MultiPartParserError: 400,
    UnreadablePostError: 400,
    django_errors.PermissionDenied: 403,
    Http404: 404,
    NotFound: 404,
    Refused: 409,
}
MAX_MESSAGE = 2_000


class Error(Struct):
    ok: Annotated[bool, described(const=False)]
    error: str


class HttpError(APIException):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status_code = status


def respond_to(error: Exception, context: dict[str, Any]) -> Response:
    status, message = _explained(error, context["request"])
    headers = {"Retry-After": "5"} if status == 503 else {}
    if challenge := getattr(error, "auth_header", None):
        headers["WWW-Authenticate"] = challenge
    return Response(Error(False, values.storable(message, MAX_MESSAGE)), status, headers=headers)


def _explained(error: Exception, request: Any) -> tuple[int, str]:
    if isinstance(error, APIException):
        return error.status_code, str(error.detail)
    for kind, status in STATUSES.items():
        if isinstance(error, kind):
            return status, str(error)
    # The cause goes to the log alone: it may name hosts and users, and the caller may have no key.
    if isinstance(error, db.OperationalError | db.InterfaceError | db.ProgrammingError):
        logger.error("The database is unavailable: %s", error)
        return 503, "The database is unavailable, busy or not migrated. Try again shortly."
    got_request_exception.send(sender=None, request=request._request)
    logger.error("Unexpected error in %s %s", request.method, request.path, exc_info=error)
    return 500, "An unexpected error occurred; the server's log has the details."
