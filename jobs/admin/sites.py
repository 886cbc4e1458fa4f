"""Which of a project's admin sites serves the explorer, and which show its entries."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib import admin
from django.db.models import Model
from django.http import Http404, HttpRequest, HttpResponse
from django.urls import NoReverseMatch, URLPattern, get_script_prefix, resolve, reverse

# The default site, and those passed to `register`.
chosen: list[admin.AdminSite] = []


def serving() -> admin.AdminSite:
    """The site whose login and frame the explorer uses: a chosen one, or else the one `admin:` names."""
    default = _mounted("admin")
    if default in chosen:
        return default
    return next((site for site in chosen if _is_mounted(site)), default)


def _mounted(namespace: str) -> admin.AdminSite:
    index = resolve("/" + reverse(f"{namespace}:index").removeprefix(get_script_prefix()))
    return index.func.admin_site  # type: ignore[attr-defined]


def _is_mounted(site: admin.AdminSite) -> bool:
    try:
        return _mounted(site.name) is site
    except NoReverseMatch:
        return False


class Entry(admin.ModelAdmin):
    """An admin that is absent from any site that neither serves the explorer nor was chosen."""

    @property
    def is_shown(self) -> bool:
        return self.admin_site in chosen or self.admin_site is serving()

    @property
    def urls(self) -> list[URLPattern]:
        patterns = self.get_urls()
        for pattern in patterns:
            pattern.callback = self._only_if_shown(pattern.callback)
        return patterns

    def _only_if_shown(self, view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
        @wraps(view)
        def guarded(request: HttpRequest, **arguments: Any) -> HttpResponse:
            if not self.is_shown:
                raise Http404
            return view(request, **arguments)

        return guarded

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.is_shown and super().has_module_permission(request)

    def has_delete_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        # A hidden entry must not stop that site from deleting a user who has API keys.
        return not self.is_shown or super().has_delete_permission(request, obj)
