"""The schema and its browsable page. They describe the API and hold no data, so they need no key."""

import re
from importlib.resources import files
from typing import Any

from django.conf import settings
from django.http import HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.middleware.csrf import get_token
from django.utils.encoding import escape_uri_path
from django.utils.html import format_html
from django.views.static import serve
from rest_framework.request import Request

from jobs.api import openapi
from jobs.api.endpoint import PublicEndpoint, operation

SWAGGER = files("drf_spectacular_sidecar") / "static/drf_spectacular_sidecar/swagger-ui-dist"
PAGE = files("jobs.api") / "page"
# Served from their packages, which therefore need not be installed apps.
FOLDERS = {
    "swagger-ui-bundle.js": SWAGGER,
    "swagger-ui.css": SWAGGER,
    "favicon-32x32.png": SWAGGER,
    "start.js": PAGE,
    "theme.js": PAGE,
}


class Root(PublicEndpoint):
    @operation("root", "Leads to the browsable page")
    def get(self, request: Request) -> HttpResponse:
        return HttpResponseRedirect("docs")


class Schema(PublicEndpoint):
    @operation("schema", "The OpenAPI schema")
    def get(self, request: Request) -> dict[str, Any]:
        return openapi.document() | {"servers": [{"url": _base(request)}]}


class Page(PublicEndpoint):
    @operation("docs", "The browsable page")
    def get(self, request: Request) -> HttpResponse:
        page = (PAGE / "index.html").read_text("utf-8")
        header = settings.CSRF_HEADER_NAME.removeprefix("HTTP_").replace("_", "-")
        return HttpResponse(
            format_html(page, base=_base(request), csrf=get_token(request._request), csrf_header=header)
        )


class Asset(PublicEndpoint):
    @operation("asset", "A file of the browsable page")
    def get(self, request: Request, file: str) -> HttpResponseBase:
        response = serve(request._request, file, str(FOLDERS[file]))
        response["Cache-Control"] = "no-cache"
        return response


def _base(request: Request) -> str:
    return escape_uri_path(re.sub("/(docs|schema)/?$", "", request.path))
