"""Failed jobs, grouped by cause."""

from typing import Any
from zlib import crc32

from django.http import HttpRequest, HttpResponse

from jobs import searching
from jobs.admin import buttons, chart, excerpts
from jobs.admin.filters import Filters
from jobs.admin.paging import Pager
from jobs.admin.shell import show
from jobs.core.states import FAILED
from jobs.models import Job
from jobs.stats import counts


def failures(request: HttpRequest) -> HttpResponse:
    groups = counts.failure_groups()
    failed = sum(group.jobs for group in groups)
    shown, pages = Pager.of(request.GET).cut(groups)
    context = {
        "groups": [_described(group, failed) for group in shown],
        "causes": len(groups),
        "pages": pages,
        "charts": chart.charts(),
        "may_retry": "retry" in buttons.permitted(request),
        "retry": buttons.BUTTONS["retry"],
    }
    return show(request, "failures", "failures", context, failed=failed)


def _described(group: counts.FailureGroup, failed: int) -> dict[str, Any]:
    kind = group.error_kind or None
    jobs = Job.objects.filter(stored_state=FAILED, handler=group.handler, error_kind=kind).order_by("updated")
    latest: Any = jobs.values("id", "updated", "error", "queue").last() or {}
    search = searching.refine(searching.refine("state:failed", "handler", group.handler), "error_kind", kind)
    return {
        "key": f"{crc32(search.encode()):x}",
        "handler": group.handler,
        "kind": group.error_kind,
        "jobs": group.jobs,
        "share": f"{group.jobs / failed:.3f}",
        "first_seen": jobs.values_list("updated", flat=True).first(),
        "latest": latest,
        "example": excerpts.first_line(latest.get("error") or ""),
        "filters": Filters(q=search).encoded(),
    }
