"""Who is calling, and whether they may."""

from contextlib import suppress
from typing import Any

from django.apps import apps
from django.http import HttpRequest
from django.urls import NoReverseMatch
from rest_framework.authentication import BaseAuthentication, SessionAuthentication
from rest_framework.exceptions import AuthenticationFailed, NotAuthenticated, PermissionDenied
from rest_framework.permissions import BasePermission
from rest_framework.request import Request

from jobs.api.callers import key_of
from jobs.engine.operate import Actor
from jobs.permissions import VIEW_PAYLOAD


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
    """A login counts for as long as the admin itself would let its user in."""

    def authenticate(self, request: Request) -> tuple[Any, Any] | None:
        if (found := super().authenticate(request)) and not _admitted_by_admin(request._request):
            raise PermissionDenied(f"{found[0].get_username()} has no access to the admin; use an API key.")
        return found

    def enforce_csrf(self, request: Request) -> None:
        super().enforce_csrf(request._request)  # type: ignore[arg-type]  # Leaves the body to the view.


def _admitted_by_admin(request: HttpRequest) -> bool:
    """A project's own admin site may ask for more than `is_staff`, such as a second factor."""
    if apps.is_installed("django.contrib.admin"):
        from jobs.admin import sites

        with suppress(NoReverseMatch):
            return sites.serving().has_permission(request)
    return getattr(request.user, "is_staff", False)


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


def sees_payloads(request: Request) -> bool:
    return request.user.has_perm(VIEW_PAYLOAD)


def actor(request: Request) -> Actor:
    return Actor(str(request.user.get_username()), "api")
