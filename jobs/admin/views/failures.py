"""Failed jobs and failing schedules, grouped by cause."""

from datetime import datetime
from typing import NamedTuple
from uuid import UUID
from zlib import crc32

from django.db.models import Q
from django.db.models.functions import Coalesce, Left
from django.http import HttpRequest, HttpResponse

from jobs import masking, searching
from jobs.admin import buttons, chart, excerpts
from jobs.admin.filters import Filters
from jobs.admin.paging import Pager
from jobs.admin.shell import show
from jobs.core.states import FAILED
from jobs.models import Job
from jobs.stats import counts


class Cause(NamedTuple):
    key: str
    group: counts.FailureGroup
    share: str
    # The list's query string for these jobs.
    filters: str
    first_seen: datetime | None
    last_seen: datetime | None
    latest: UUID | None
    example: str


def failures(request: HttpRequest) -> HttpResponse:
    groups = counts.failure_groups()
    total = sum(group.jobs for group in groups)
    shown, pages = Pager.of(request.GET).cut(groups)
    context = {
        "causes": [_cause(group, total) for group in shown],
        "cause_count": len(groups),
        "pages": pages,
        "charts": chart.charts(),
        "may_retry": "retry" in buttons.permitted(request),
        "retry": buttons.BUTTONS["retry"],
    }
    failed = sum(group.jobs for group in groups if not group.periodic)
    return show(request, "failures", "failures", context, failed=failed)


def _cause(group: counts.FailureGroup, total: int) -> Cause:
    kind = group.error_kind or None
    failing = counts.FAILING_PERIODIC if group.periodic else Q(stored_state=FAILED)
    jobs = Job.objects.filter(failing, handler=group.handler, error_kind=kind).order_by("updated")
    error = Left(Coalesce("masked_error", "error"), excerpts.FIRST_LINE)
    latest, last_seen, example = jobs.values_list("id", "updated", error).last() or (None, None, None)
    search = "job_type:periodic AND state:scheduled" if group.periodic else "state:failed"
    search = searching.refine(searching.refine(search, "handler", group.handler), "error_kind", kind)
    return Cause(
        key=f"{crc32(search.encode()):x}",
        group=group,
        share=f"{group.jobs / total:.3f}",
        filters=Filters(q=search).encoded(),
        first_seen=jobs.values_list("updated", flat=True).first(),
        last_seen=last_seen,
        latest=latest,
        example=masking.text(excerpts.first_line(example)),
    )
