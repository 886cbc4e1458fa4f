"""One job in full."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse

from jobs.admin import attempts, buttons, documents, progress, related, tree, wording
from jobs.admin.paging import Pager
from jobs.admin.shell import id_in, show
from jobs.admin.views.lookup import not_a_job
from jobs.admin.visibility import Visibility
from jobs.engine import reschedule
from jobs.engine.actions import ACTIONS, OPERATE
from jobs.models import History, Job

PAST = {name: action.past for name, action in ACTIONS.items()}
PAST |= {"reschedule": "rescheduled", "restore": "restored"}


def inspector(request: HttpRequest, job_id: UUID) -> HttpResponse:
    if (job := Job.objects.live().filter(id=job_id).first()) is None:
        return not_a_job(request, job_id)
    item_id = id_in(request, "item")
    item = tree.items_of(job).filter(id=item_id).first() if item_id else None
    visibility, tally = Visibility.of(request, job), tree.tally(job)
    actions = buttons.offered(buttons.permitted(request), job.state, job.schedule is not None)
    history = History.objects.filter(job_id=job.id).order_by("-at", "-id")
    events, history_pages = Pager.of(request.GET, "history").cut(history)
    steps, step_pages = attempts.steps(visibility, item, request.GET)
    context = {
        "title": job.job_name or job.handler,
        "job": job,
        "item": item,
        "whole_job": tree.carried_parameters(request.GET, keep_page=True),
        "error": visibility.error(job),
        "duration": wording.duration(job.started, job.finished),
        "buttons": buttons.rendered(actions, compact=False),
        "may_reschedule": request.user.has_perm(OPERATE) and reschedule.editable(job, job.state),
        "differs_from_code": reschedule.differs_from_code(job),
        "reasons": related.reasons(job),
        "relations": related.relations(job),
        "visibility": visibility,
        "documents": documents.shown(visibility, item),
        "progress": progress.bar(job, item, tally),
        "tally": tally,
        "tree": tree.tree(visibility, item, request.GET),
        "attempts": attempts.attempts(visibility, item, request.GET),
        "steps": steps,
        "step_pages": step_pages,
        "history": [(event, PAST.get(event.action, event.action.replace("_", " "))) for event in events],
        "history_pages": history_pages,
    }
    return show(request, "inspector", "lookup", context)
