"""Actions on ticked jobs, and on all that match."""

from collections import defaultdict
from uuid import UUID

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.middleware.csrf import get_token
from django.utils import timezone

from jobs.admin import buttons, matches, wording
from jobs.admin.filters import Filters
from jobs.admin.refusals import Refusals
from jobs.admin.shell import require
from jobs.core.states import JOB_STATES, WAITING
from jobs.core.values import job_id
from jobs.engine.actions import Action
from jobs.engine.operate import act_on_ids
from jobs.errors import InvalidInput
from jobs.models import Job


def csrf_token(request: HttpRequest) -> HttpResponse:
    return HttpResponse(get_token(request), content_type="text/plain")


def act(request: HttpRequest) -> JsonResponse:
    """`jobs` lists ID:STATE, with the state in which the person saw each job."""
    name = request.POST.get("action", "")
    require(request, buttons.action_of(name).permission)
    shown: dict[Action, dict[UUID, str]] = defaultdict(dict)
    for entry in request.POST.get("jobs", "").split(","):
        id, _, state = entry.partition(":")
        if state not in JOB_STATES:
            raise InvalidInput("Give each job as its id, a colon and the state in which it was shown.")
        shown[buttons.action_of(name, state)][job_id(id)] = state
    done, refusals = 0, Refusals()
    for action, states in shown.items():
        report = act_on_ids(action, states, buttons.actor(request), shown=_required_states(action, states))
        done += report.done
        refusals.add(report.reasons)
    message = buttons.outcome(action, done, refusals.total)
    return JsonResponse({"message": message, "ok": not refusals.total, "reasons": refusals.lines()})


def _required_states(action: Action, shown: dict[UUID, str]) -> dict[UUID, str]:
    """A job that has moved on is refused only by an action that stops or destroys work.

    Going from one kind of waiting to another, as when its time comes, is not moving on.
    """
    if not (action.confirm or action.stops):
        return {}
    were_waiting = [id for id, state in shown.items() if state in WAITING]
    now = Job.objects.filter(id__in=were_waiting).live("state").values_list("id", "state")
    return shown | {id: state for id, state in now if state in WAITING}


def select_matches(request: HttpRequest) -> JsonResponse:
    filters = Filters.of(request.GET)
    try:
        found = matches.by_state(filters, timezone.now())
    except InvalidInput as error:
        return JsonResponse({"refusal": str(error)})
    names = buttons.permitted(request)
    actions = [name for name in names if matches.eligible(matches.action_for(name, filters), found)]
    return JsonResponse({"total": found.total(), "actions": actions})


def confirm(request: HttpRequest) -> JsonResponse:
    name, filters = request.GET.get("action", ""), Filters.of(request.GET)
    require(request, buttons.action_of(name).permission)
    unticked = [job_id(id) for id in request.GET.get("except", "").split(",") if id]
    try:
        bulk = matches.BulkAction.propose(name, filters, unticked)
    except InvalidInput as error:
        return JsonResponse({"refusal": str(error)})
    if not bulk.eligible:
        return JsonResponse({"refusal": f"No matching job can be {bulk.action.past} now."})
    scope = {"Queue": filters.queue or "all queues"}
    if filters.status != "all":
        scope["Status"] = filters.status
    if filters.q:
        scope["Search"] = filters.query(bulk.confirmed).reading
    if unticked:
        scope["Except"] = ", ".join(map(wording.short_id, unticked))
    if others := bulk.matching - bulk.eligible:
        scope["Left alone"] = f"{others:,} that cannot be {bulk.action.past}"
    return JsonResponse(
        {"total": bulk.eligible, "periodic": bulk.periodic, "scope": scope, "token": bulk.signed()}
    )


def step(request: HttpRequest) -> JsonResponse:
    bulk = matches.BulkAction.unsign(request.POST.get("token", ""))
    require(request, bulk.action.permission)
    bulk.step(buttons.actor(request))
    refusals = bulk.refusals
    return JsonResponse(
        {
            "done": bulk.done,
            "message": buttons.outcome(bulk.action, bulk.done, refusals.total),
            "ok": not refusals.total,
            "reasons": refusals.lines(),
            "token": None if bulk.finished else bulk.signed(),
        }
    )
