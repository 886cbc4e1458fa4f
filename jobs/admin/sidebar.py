"""The explorer's entry in the admin's sidebar."""

from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern, path, reverse

from jobs.admin.sites import Entry
from jobs.permissions import VIEW


class ExplorerEntry(Entry):
    """Only a link: the stock forms would change jobs behind the engine's back."""

    def get_urls(self) -> list[URLPattern]:
        return [path("", self.admin_site.admin_view(self.changelist_view), name="jobs_job_changelist")]

    def get_model_perms(self, request: HttpRequest) -> dict[str, bool]:
        return {"view": request.user.has_perm(VIEW)}

    def changelist_view(self, request: HttpRequest, extra_context: object = None) -> HttpResponse:
        return HttpResponseRedirect(reverse("jobs:list", query=request.GET))
