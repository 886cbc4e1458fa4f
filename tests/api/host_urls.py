"""A project that mounts the app under a prefix, and has API routes of its own there."""

from django.http import HttpResponse
from django.urls import include, path

urlpatterns = [
    path("ops/", include("jobs.urls")),
    path("ops/api/orders/", lambda request: HttpResponse("the host's")),
]
