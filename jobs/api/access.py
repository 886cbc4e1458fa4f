"""Who is calling, and whether they may."""

from typing import Any

from rest_framework.authentication import BaseAuthentication, SessionAuthentication
from rest_framework.exceptions import AuthenticationFailed, NotAuthenticated, PermissionDenied
from rest_framework.permissions import BasePermission
from rest_framework.request import Request

from jobs.api.callers import key_of
from jobs.engine.operate import Actor


class KeyAuthentication(BaseAuthentication):
    """`apikey: KEY`, or `Authorization: Bearer KEY`, which is what Prometheus sends."""

    def authenticate(self, request: Request) -> tuple[Any, Any] | None:
        scheme, _, token = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
        secret = request.META.get("HTTP_APIKEY") or (token if scheme.lower() == "bearer" else "")
        if not secret:
            return None
        if (key := key_of(secret.strip())) is None:
            raise AuthenticationFailed("The API key is unknown or revoked, or its user is inactive.")
        return key.user, key

    def authenticate_header(self, request: Request) -> str:
        return 'Bearer realm="jobs"'


class AdminSession(SessionAuthentication):
    def enforce_csrf(self, request: Request) -> None:
        super().enforce_csrf(request._request)  # type: ignore[arg-type]  # Leaves the body to the view.


class OperationPermission(BasePermission):
    def has_permission(self, request: Request, view: Any) -> bool:
        require(request, *view.operation(request).permissions)
        return True


def require(request: Request, *any_of: str) -> None:
    if not request.successful_authenticator:
        raise NotAuthenticated(
            "Send an API key in the header `apikey`. `manage.py apikey USERNAME` makes one."
        )
    if not any(map(request.user.has_perm, any_of)):
        raise PermissionDenied(f"{request.user.get_username()} lacks the permission {' or '.join(any_of)}.")


def actor(request: Request) -> Actor:
    return Actor(str(request.user.get_username()), "api")
