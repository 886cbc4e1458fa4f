"""How each handler has been doing."""

from typing import Annotated

from msgspec import Meta, Struct
from rest_framework.request import Request

from jobs.api.endpoint import Endpoint, operation
from jobs.api.filters import Filters, Parameter
from jobs.permissions import VIEW
from jobs.stats import handlers


class WindowFilters(Filters):
    window = Parameter("How far to look back.", default="1h", enum=list(handlers.WINDOWS))


class Percentiles(Struct):
    """Null if no execution was timed."""

    p50: float | None
    p95: float | None
    p99: float | None


class HandlerSummary(Struct):
    """The executions that ended in the window."""

    name: str
    succeeded: int
    failed: int
    failure_rate: Annotated[float, Meta(ge=0, le=1)]
    per_minute: float
    run_ms: Percentiles
    wait_ms: Percentiles


class Summary(Endpoint):
    @operation(
        "listHandlers",
        "Each handler's outcomes, run time and wait",
        VIEW,
        filters=WindowFilters,
        reply=list[HandlerSummary],
    )
    def get(self, request: Request, filters: WindowFilters) -> list[HandlerSummary]:
        return [
            HandlerSummary(
                *(each.name, each.succeeded, each.failed, each.failure_rate, each.per_minute),
                run_ms=Percentiles(*each.run_ms),
                wait_ms=Percentiles(*each.wait_ms),
            )
            for each in handlers.summary(filters["window"])
        ]
