"""Everything that a project includes: `path("", include("jobs.urls"))`, under any prefix."""

from django.urls import URLPattern, URLResolver

urlpatterns: list[URLPattern | URLResolver] = []
