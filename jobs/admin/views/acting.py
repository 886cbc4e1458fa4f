"""Actions on ticked jobs, and on all that match."""

from collections import defaultdict

from django.http import HttpRequest, JsonResponse
from django.utils import timezone

from jobs.admin import buttons, matches, wording
from jobs.admin.filters import Filters
from jobs.admin.shell import require
from jobs.core.states import JOB_STATES
from jobs.core.values import job_id
from jobs.engine.actions import Action
from jobs.engine.operate import Report, act_on_ids
from jobs.errors import InvalidInput


def act(request: HttpRequest) -> JsonResponse:
    """`jobs` lists ID:STATE, with the state in which the person saw each job."""
    name = request.POST.get("action", "")
    require(request, buttons.action_of(name).permission)
    shown: dict[Action, dict[object, str]] = defaultdict(dict)
    for entry in request.POST.get("jobs", "").split(","):
        id, _, state = entry.partition(":")
        if state not in JOB_STATES:
            raise InvalidInput("Give each job as its id, a colon and the state in which it was shown.")
        shown[buttons.action_of(name, state)][job_id(id)] = state
    total = Report()
    for action, states in shown.items():
        report = act_on_ids(action, map(str, states), buttons.actor(request), shown=states)
        total.done += report.done
        total.not_eligible += report.not_eligible
        total.reasons |= report.reasons
    refused = defaultdict(list)
    for refused_id, reason in total.reasons.items():
        refused[wording.refusal(reason)].append(f"…{refused_id.hex[-8:]}")
    reasons = [f"{', '.join(ids)}: {reason}" for reason, ids in refused.items()]
    return JsonResponse({"message": buttons.outcome(action, total), "ok": not reasons, "reasons": reasons})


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
    try:
        sweep = matches.Sweep.propose(name, filters)
    except InvalidInput as error:
        return JsonResponse({"refusal": str(error)})
    if not sweep.eligible:
        return JsonResponse({"refusal": f"No matching job can be {sweep.action.past} now."})
    scope = {"Queue": filters.queue or "all queues"}
    if filters.status != "all":
        scope["Status"] = filters.status
    if filters.q:
        scope["Search"] = filters.query(sweep.confirmed).reading
    if others := sweep.matching - sweep.eligible:
        scope["Left alone"] = f"{others:,} that cannot be {sweep.action.past}"
    return JsonResponse(
        {"total": sweep.eligible, "periodic": sweep.periodic, "scope": scope, "token": sweep.signed()}
    )


def step(request: HttpRequest) -> JsonResponse:
    sweep = matches.Sweep.unsign(request.POST.get("token", ""))
    require(request, sweep.action.permission)
    sweep.step(buttons.actor(request))
    return JsonResponse(
        {
            "done": sweep.done,
            "message": buttons.outcome(sweep.action, sweep.report),
            "ok": not sweep.report.not_eligible,
            "token": None if sweep.finished else sweep.signed(),
        }
    )
