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
    get("jobs/breakdown", "breakdown.breakdown", "breakdown"),
    get("jobs/handlers", "handlers.handlers", "handlers"),
    get("jobs/failures", "failures.failures", "failures"),
    get("jobs/queues", "queues.queues", "queues"),
    post("jobs/queues/switch", "queues.switch", "switch_queue"),
    get("jobs/schedules", "schedules.schedules", "schedules"),
    get("jobs/inspector", "lookup.lookup", "lookup"),
    get("jobs/<uuid:job_id>", "inspector.inspector", "job"),
    get("jobs/<uuid:job_id>/reschedule", "rescheduling.form", "reschedule_form"),
    post("jobs/<uuid:job_id>/reschedule/apply", "rescheduling.apply", "reschedule"),
    get("jobs/workflows/<uuid:workflow_id>", "workflow.workflow", "workflow"),
    get("jobs/<uuid:job_id>/<str:name>", "downloads.download", "value"),
    get("jobs/token", "acting.csrf_token", "token"),
    post("jobs/act", "acting.act", "act"),
    get("jobs/matches", "acting.select_matches", "matches"),
    get("jobs/matches/confirm", "acting.confirm", "confirm"),
    post("jobs/matches/step", "acting.step", "step"),
]
