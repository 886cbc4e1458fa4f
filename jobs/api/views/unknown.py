"""Answers an unknown path under /api/ in the API's own form."""

from contextvars import ContextVar
from typing import Any

from django.urls import NoReverseMatch, URLPattern, get_script_prefix, get_urlconf, is_valid_path, reverse
from django.urls.resolvers import RegexPattern
from rest_framework.request import Request

from jobs.api.endpoint import PublicEndpoint
from jobs.core import values
from jobs.errors import NotFound

_standing_aside = ContextVar("standing_aside", default=False)


class Unknown(PublicEndpoint):
    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        raise NotFound(f"There is no route {values.shown(request.path)}. The API's `docs` page lists them.")


class LastResort(URLPattern):
    """Matches only what no other pattern does: a host may have routes of its own under the same /api/."""

    def __init__(self) -> None:
        super().__init__(RegexPattern(""), Unknown.as_view())

    def resolve(self, path: str) -> Any:
        return None if _standing_aside.get() or _belongs_to_host(path) else super().resolve(path)


def _belongs_to_host(path: str) -> bool:
    token = _standing_aside.set(True)
    try:
        whole = "/" + reverse("jobs_api:root").removeprefix(get_script_prefix()) + path
        return any(is_valid_path(candidate, get_urlconf()) for candidate in (whole, f"{whole}/"))
    except NoReverseMatch:
        return False
    finally:
        _standing_aside.reset(token)
