"""The explorer's addresses."""

from django.urls import URLPattern, path

from jobs.admin.shell import admin_page

app_name = "jobs"


def get(route: str, view: str, name: str) -> URLPattern:
    return path(route, admin_page(view, "GET", "HEAD"), name=name)


def post(route: str, view: str, name: str) -> URLPattern:
    return path(route, admin_page(view, "POST"), name=name)


urlpatterns = [
    get("jobs", "jobs.job_list", "list"),
    get("jobs/", "jobs.job_list", "list_with_slash"),
    get("jobs/complete", "jobs.complete", "complete"),
    get("jobs/count", "jobs.count", "count"),
    get("jobs/failures", "failures.failures", "failures"),
    get("jobs/queues", "queues.queues", "queues"),
    post("jobs/queues/switch", "queues.switch", "switch_queue"),
    get("jobs/schedules", "schedules.schedules", "schedules"),
    get("jobs/inspector", "inspector.lookup", "lookup"),
    get("jobs/<uuid:job_id>", "inspector.inspector", "job"),
    get("jobs/<uuid:job_id>/<str:name>", "inspector.whole_value", "value"),
    post("jobs/act", "acting.act", "act"),
    get("jobs/matches", "acting.select_matches", "matches"),
    get("jobs/matches/confirm", "acting.confirm", "confirm"),
    post("jobs/matches/step", "acting.step", "step"),
]
