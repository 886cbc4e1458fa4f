"""The form that reschedules a job, its preview, and the change itself."""

from collections.abc import Callable
from datetime import UTC, datetime
from uuid import UUID
from zoneinfo import ZoneInfo, available_timezones

from django.http import HttpRequest, HttpResponse, JsonResponse, QueryDict
from django.shortcuts import render
from django.utils import timezone

from jobs.admin import buttons, wording
from jobs.admin.shell import require
from jobs.core import cron, values
from jobs.engine import reschedule as engine
from jobs.engine.actions import OPERATE
from jobs.errors import InvalidInput, NotFound, Refused
from jobs.models import Job
from jobs.stats import queues

FIELDS = ("schedule", "timezone", "run_at", "priority", "queue")


def form(request: HttpRequest, job_id: UUID) -> HttpResponse:
    require(request, OPERATE)
    job = Job.objects.live().filter(id=job_id).first()
    if job is None or not (fields := engine.editable(job, job.state)):
        raise InvalidInput("This job can no longer be rescheduled.")
    context = {
        "job": job,
        "fields": fields,
        "run_at": f"{timezone.localtime(job.preferred_start_time):%Y-%m-%dT%H:%M:%S}",
        "zone": timezone.get_current_timezone_name(),
        "zones": sorted(available_timezones() - {"localtime"}) if "timezone" in fields else (),
        "queues": [queue.name for queue in queues.known()] if "queue" in fields else (),
        "differs_from_code": engine.differs_from_code(job),
    }
    return render(request, "jobs/explorer/parts/reschedule.html", context)


def apply(request: HttpRequest, job_id: UUID) -> JsonResponse:
    """Takes the fields that were changed, or `revert`. With `preview` it changes nothing."""
    require(request, OPERATE)
    actor, preview = buttons.actor(request), "preview" in request.POST
    try:
        if "revert" in request.POST:
            result = engine.revert(job_id, actor, dry_run=preview)
        else:
            result = engine.reschedule(job_id, _changes(request.POST), actor, dry_run=preview)
    except (InvalidInput, NotFound, Refused) as error:
        return JsonResponse({"refusal": str(error)})
    clock = wording.Clock(ZoneInfo(result.timezone) if request.POST.get("schedule") else None)
    return JsonResponse(
        {
            "ok": True,
            "message": "Reverted to the code’s schedule" if "revert" in request.POST else "Rescheduled",
            "explained": _explained(request.POST.get("schedule")),
            "runs": [[clock.with_weekday(run), wording.relative(run, clock.now)] for run in result.next_runs],
        }
    )


def _explained(schedule: str | None) -> str:
    return cron.in_words(cron.schedule("The schedule", schedule)) if schedule else ""


def _changes(fields: QueryDict) -> dict[str, object]:
    readers: dict[str, Callable[[str], object]] = {"run_at": _moment, "priority": _priority}
    return {name: readers.get(name, str)(fields.get(name, "").strip()) for name in FIELDS if name in fields}


def _priority(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise InvalidInput("The priority must be a whole number from -100 to 100.") from None


def _moment(text: str) -> datetime:
    """Read in the zone shown. Of an hour that comes twice it is the first, and the preview says so."""
    try:
        moment = datetime.fromisoformat(text)
        return (moment if moment.tzinfo else timezone.make_aware(moment)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InvalidInput(f"{values.shown(text)} is not a date and time.") from None
