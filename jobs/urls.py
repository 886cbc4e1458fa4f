"""Everything that a project includes: `path("", include("jobs.urls"))`, under any prefix."""

from django.apps import apps
from django.urls import URLPattern, URLResolver, include, path

urlpatterns: list[URLPattern | URLResolver] = [
    path("api/", include("jobs.api.urls")),
]

if apps.is_installed("django.contrib.admin"):
    urlpatterns.append(path("", include("jobs.admin.urls")))
