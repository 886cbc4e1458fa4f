"""Finding a job or a work item by its id, by the end of it, or by its id in RQ."""

import re
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from jobs import searching
from jobs.admin.shell import show
from jobs.core import values
from jobs.errors import InvalidInput
from jobs.models import Job, WorkItem

# As a row shows it.
END_OF_ID = re.compile(r"[….]*([0-9a-fA-F]{6,12})")
MOST_OFFERED = 25


def lookup(request: HttpRequest) -> HttpResponse:
    if not (text := request.GET.get("id", "").strip()):
        return show(request, "lookup", "lookup", {})
    try:
        found = _ids(text)
    except InvalidInput as error:
        return show(request, "lookup", "lookup", {"asked": text, "problem": str(error)})
    if len(found) == 1:
        return redirect("jobs:job", found[0])
    problem = None if found else f"No job or work item has an id that ends in {text.lstrip('….')}."
    return show(request, "lookup", "lookup", {"asked": text, "problem": problem, "found": found})


def not_a_job(request: HttpRequest, id: UUID) -> HttpResponse:
    """For an address whose id is no job's: it may be a work item's, or one that RQ gave."""
    if job_id := WorkItem.objects.filter(id=id).values_list("job_id", flat=True).first():
        response = redirect("jobs:job", job_id)
        response["Location"] += f"?item={id}"
        return response
    if recorded := _with_rq_id(str(id)):
        return redirect("jobs:job", recorded[0])
    context = {"asked": id, "problem": f"No job or work item has the id {id}. It may have been pruned."}
    return show(request, "lookup", "lookup", context, status=404)


def _ids(text: str) -> list[UUID]:
    if recorded := _with_rq_id(values.text("The id", text)):
        return recorded
    if not (ending := END_OF_ID.fullmatch(text)):
        return [values.job_id(text)]
    jobs = searching.parse_jobs(f"job_id:*{ending[1]}").page(size=MOST_OFFERED).ids
    return jobs or searching.parse_work_items(f"work_item_id:*{ending[1]}").page(size=MOST_OFFERED).ids


def _with_rq_id(rq_job_id: str) -> list[UUID]:
    """Newest first: RQ lets a program use an id again."""
    recorded = Job.objects.filter(rq_job_id=rq_job_id).order_by("-created")
    return list(recorded.values_list("id", flat=True)[:MOST_OFFERED])
