import re

from django.urls import path, re_path

from jobs.api.routes import ROUTES
from jobs.api.views import docs
from jobs.api.views.unknown import LastResort


def _pattern(route: str) -> str:
    # The name of an RQ queue may hold a slash.
    return "^" + route.replace("{job_id}", "(?P<job_id>[^/]+)").replace("{queue}", "(?P<queue>.+)") + "/?$"


app_name = "jobs_api"
urlpatterns = [
    *(
        re_path(_pattern(route), view.as_view())
        for routes in ROUTES.values()
        for route, view in routes.items()
    ),
    path("", docs.Root.as_view(), name="root"),
    re_path("^schema/?$", docs.Schema.as_view(), name="schema"),
    re_path("^docs/?$", docs.Page.as_view(), name="docs"),
    re_path(f"^docs/(?P<file>{'|'.join(map(re.escape, docs.FOLDERS))})$", docs.Asset.as_view()),
    LastResort(),
]
