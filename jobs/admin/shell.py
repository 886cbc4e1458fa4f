"""What every view shares: the project's admin site, its login, and the frame around a page."""

from collections.abc import Callable, Mapping
from typing import Any
from uuid import UUID

from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone
from django.utils.module_loading import import_string
from django.views.decorators.http import require_http_methods

from jobs.admin import sites
from jobs.core import values
from jobs.core.conf import setting
from jobs.core.states import FAILED
from jobs.errors import InvalidInput, Refused
from jobs.models import Job
from jobs.permissions import VIEW
from jobs.stats import counts

TABS = {
    "list": "Jobs",
    "failures": "Failures",
    "handlers": "Handlers",
    "queues": "Queues",
    "schedules": "Schedules",
    "lookup": "Inspector",
}
REFRESH_CHOICES = (1, 3, 5, 10, 30, 60)


def admin_page(view: str, *methods: str) -> Callable[..., HttpResponse]:
    """A view behind the admin's login. It is imported on first use, because workers load the URLs too."""

    @require_http_methods(methods)
    def permitted(request: HttpRequest, **arguments: Any) -> HttpResponse:
        require(request, VIEW)
        try:
            return import_string(f"jobs.admin.views.{view}")(request, **arguments)
        except (InvalidInput, Refused) as error:
            return HttpResponseBadRequest(str(error), content_type="text/plain; charset=utf-8")

    # The engine keeps its own transactions short, which a project's ATOMIC_REQUESTS would undo.
    @transaction.non_atomic_requests
    @login_not_required
    def page(request: HttpRequest, **arguments: Any) -> HttpResponse:
        site = sites.serving()
        request.current_app = site.name
        return site.admin_view(permitted)(request, **arguments)

    return page


def require(request: HttpRequest, permission: str) -> None:
    if not request.user.has_perm(permission):
        raise PermissionDenied(f"This needs the permission {permission}.")


def id_in(request: HttpRequest, name: str) -> UUID | None:
    return values.job_id(request.GET[name]) if request.GET.get(name) else None


def show(
    request: HttpRequest,
    template: str,
    tab: str,
    context: Mapping[str, object],
    *,
    failed: int | None = None,
    status: int = 200,
) -> HttpResponse:
    """A whole page or, for a refresh, only its live part. `failed` saves counting those jobs again."""
    refresh = setting("JOBS_REFRESH_SECONDS")
    if failed is None:
        failed = sum(jobs for (_, _, state), jobs in counts.stored().items() if state == FAILED)
    failing = Job.objects.filter(counts.FAILING_PERIODIC).count()
    shared: dict[str, object] = {
        "frame": "jobs/explorer/live.html",
        "title": TABS[tab],
        "tab": tab,
        "tabs": [(name, label, reverse(f"jobs:{name}")) for name, label in TABS.items()],
        "failed_now": failed,
        "failing_schedules": failing,
        "failures": failed + failing,
        "address": request.get_full_path(),
    }
    if request.headers.get("HX-Request"):
        status = 200  # A job that is pruned while its page is open must not look like a failed refresh.
    else:
        shared = _admin_context(request) | shared
        shared["frame"] = "jobs/explorer/page.html"
        shared["zone"] = timezone.get_current_timezone_name()
        shared["refresh"] = f"{refresh:g}"
        shared["refresh_choices"] = [f"{seconds:g}" for seconds in sorted({refresh, *REFRESH_CHOICES})]
    return render(request, f"jobs/explorer/{template}.html", {**shared, **context}, status=status)


def _admin_context(request: HttpRequest) -> dict[str, Any]:
    context = sites.serving().each_context(request)
    # The sidebar marks the entry whose address the current one starts with.
    for app in context["available_apps"]:
        for entry in app["models"]:
            if entry.get("model") is Job:
                entry["admin_url"] = reverse("jobs:list")
    return context
