"""Each handler's throughput, failures, run time and wait."""

from collections.abc import Callable
from typing import NamedTuple

from django.http import HttpRequest, HttpResponse

from jobs import searching
from jobs.admin import chart, wording
from jobs.admin.filters import Filters
from jobs.admin.paging import Pager
from jobs.admin.shell import show
from jobs.admin.views.jobs import UNHEALTHY_ERROR_RATE
from jobs.stats import handlers as stats
from jobs.stats.handlers import Summary


class Window(NamedTuple):
    title: str
    # Its start, in a search.
    since: str
    time_format: str


WINDOWS = {
    "1h": Window("Last hour", "-1h", "%H:%M"),
    "1d": Window("Last day", "-1d", "%a %H:%M"),
    "1w": Window("Last week", "-7d", "%a %d %b %H:%M"),
}
# The largest comes first.
ORDERS: dict[str, Callable[[Summary], float]] = {
    "runs": lambda handler: handler.succeeded + handler.failed,
    "failures": lambda handler: handler.failure_rate,
    "run": lambda handler: handler.run_ms.p95 or 0,
    "wait": lambda handler: handler.wait_ms.p95 or 0,
    "name": lambda handler: 0,
}


class Row(NamedTuple):
    summary: Summary
    module: str
    function: str
    runs: int
    rate: str
    failure_rate: str
    is_unhealthy: bool
    run: list[str]
    wait: list[str]
    bars: str
    run_bars: str
    # Query strings of the list.
    jobs: str
    failed_jobs: str
    slowest_jobs: str


def handlers(request: HttpRequest) -> HttpResponse:
    name, order = request.GET.get("window", ""), request.GET.get("sort", "")
    name, order = name if name in WINDOWS else "1h", order if order in ORDERS else "runs"
    found = sorted(stats.summary(name), key=ORDERS[order], reverse=True)
    shown, pages = Pager.of(request.GET).cut(found)
    starts = [point.start for point in found[0].series] if found else []
    times = chart.time_labels(starts, WINDOWS[name].time_format)
    context = {
        "handlers": [_row(summary, WINDOWS[name], times) for summary in shown],
        "windows": WINDOWS,
        "window": name,
        "order": order,
        "pages": pages,
    }
    return show(request, "handlers", "handlers", context)


def _row(summary: Summary, window: Window, times: list[str]) -> Row:
    search = searching.refine("", "handler", summary.name)
    ended = f"{search} AND finished:[{window.since} TO now]"
    succeeded, failed = (
        [point.succeeded for point in summary.series],
        [point.failed for point in summary.series],
    )
    return Row(
        summary,
        *wording.split_name(summary.name),
        runs=summary.succeeded + summary.failed,
        rate=wording.rate(summary.per_minute),
        failure_rate=wording.share(summary.failure_rate),
        is_unhealthy=summary.failure_rate > UNHEALTHY_ERROR_RATE,
        run=[wording.estimate(time) for time in summary.run_ms],
        wait=[wording.estimate(time) for time in summary.wait_ms],
        bars=chart.bars(
            times, succeeded, failed, max(point.succeeded + point.failed for point in summary.series)
        ),
        run_bars=chart.time_bars(times, [point.mean_run_ms for point in summary.series]),
        jobs=Filters(q=search).encoded(),
        failed_jobs=Filters(q=f"{ended} AND error:*").encoded(),
        slowest_jobs=Filters(q=ended, sort="duration").encoded(),
    )
