from importlib.resources import files

from django.http import FileResponse, HttpRequest


def htmx(request: HttpRequest) -> FileResponse:
    """Served from its package, so that a project need not install django-htmx as an app."""
    script = files("django_htmx") / "static/django_htmx/htmx-4.min.js"
    return FileResponse(script.open("rb"), content_type="text/javascript")
