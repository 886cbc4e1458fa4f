"""Continues the enqueuer's OpenTelemetry trace with a span for each attempt."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from opentelemetry import context, propagate, trace
from opentelemetry.trace import SpanKind, StatusCode

from jobs.errors import RetryLater

if TYPE_CHECKING:
    from jobs.declaring.context import Context

KEY = "opentelemetry"


class OpenTelemetryMiddleware:
    def __init__(self) -> None:
        self.tracer = trace.get_tracer("jobs")

    def enqueue(self, metadata: dict[str, Any]) -> None:
        headers: dict[str, str] = {}
        attributes = {"messaging.system": "jobs", "messaging.operation.type": "create"}
        with self.tracer.start_as_current_span("enqueue", kind=SpanKind.PRODUCER, attributes=attributes):
            propagate.inject(headers)
        if headers:
            metadata[KEY] = headers

    @contextmanager
    def run(self, current: "Context") -> Iterator[None]:
        headers = current.metadata.get(KEY)
        token = context.attach(propagate.extract(headers if isinstance(headers, dict) else {}))
        try:
            with self.tracer.start_as_current_span(
                current.name,
                kind=SpanKind.CONSUMER,
                attributes={
                    "messaging.system": "jobs",
                    "messaging.operation.type": "process",
                    "messaging.destination.name": current.queue,
                    "messaging.message.id": str(current.id),
                    "jobs.attempt": current.attempt,
                },
                record_exception=False,
                set_status_on_exception=False,
            ) as span:
                try:
                    yield
                except RetryLater as later:
                    span.set_attribute("jobs.retry_later_seconds", later.seconds)
                    raise
                except BaseException as error:
                    span.record_exception(error)
                    span.set_status(StatusCode.ERROR, type(error).__name__)
                    raise
        finally:
            context.detach(token)

    def flush(self) -> None:
        # Only the SDK's provider has buffers.
        if force_flush := getattr(trace.get_tracer_provider(), "force_flush", None):
            force_flush(5000)
