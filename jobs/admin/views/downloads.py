"""A value that the Inspector cut, as a file. It is exactly what is stored, unless its name says masked."""

from uuid import UUID

import msgspec
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from jobs import masking
from jobs.admin import documents
from jobs.admin.shell import id_in, require
from jobs.models import Attempt, Job, Step, WorkItem
from jobs.permissions import VIEW_PAYLOAD


def download(request: HttpRequest, job_id: UUID, name: str) -> HttpResponse:
    job = get_object_or_404(Job, id=job_id)
    if name != documents.PUBLIC:
        require(request, VIEW_PAYLOAD)
    if name in ("traceback", "logs"):
        attempt = get_object_or_404(Attempt, job_id=job_id, id=id_in(request, "attempt"))
        return _file(f"{job_id}-{name}.txt", (getattr(attempt, name) or "").encode())
    if name == "step":
        number = request.GET.get("step", "")[:18]
        value = get_object_or_404(Step, job_id=job_id, id=int(number) if number.isdecimal() else None).result
    elif name in documents.TITLES:
        item_id = id_in(request, "item")
        item = WorkItem.objects.filter(job_id=job_id, id=item_id).first() if item_id else None
        value = documents.stored(job, item, name)
        if not request.user.has_perm(VIEW_PAYLOAD):
            value, name = masking.document(value), f"{name}-masked"
    else:
        raise Http404
    return _file(f"{job_id}-{name}.json", msgspec.json.encode(value))


def _file(name: str, content: bytes) -> HttpResponse:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return HttpResponse(content, content_type="text/plain; charset=utf-8", headers=headers)
