"""Sends failed attempts to Sentry, each in a scope of its own, and continues the enqueuer's trace."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import sentry_sdk
from sentry_sdk.utils import event_from_exception

from jobs.errors import RetryLater

if TYPE_CHECKING:
    from jobs.declaring.context import Context

MAJOR_VERSION = int(sentry_sdk.VERSION.partition(".")[0])
KEY = "sentry"


class SentryMiddleware:
    def __init__(self) -> None:
        # A filter sees every record of its logger and, unlike a handler, changes nothing about where they go.
        logging.getLogger("jobs.worker").addFilter(_report_logged_error)

    def enqueue(self, metadata: dict[str, Any]) -> None:
        if _is_on() and (trace := sentry_sdk.get_traceparent()):
            metadata[KEY] = {"sentry-trace": trace, "baggage": sentry_sdk.get_baggage() or ""}

    @contextmanager
    def run(self, current: "Context") -> Iterator[None]:
        if not _is_on():
            yield
            return
        postponed = None
        with sentry_sdk.isolation_scope() as scope:
            scope.clear_breadcrumbs()
            scope.set_tags({"job_id": str(current.id), "job_name": current.name, "queue": current.queue})
            scope.set_context("job", {"attempt": current.attempt, "max_attempts": current.max_attempts})
            with _span(current):
                try:
                    yield
                except RetryLater as error:
                    postponed = error  # It is no error, so it must not pass through the span.
                except (Exception, SystemExit) as error:
                    _capture(error)
                    raise
        if postponed:
            raise postponed

    def flush(self) -> None:
        if _is_on():
            sentry_sdk.flush()


def _is_on() -> bool:
    # Version 1 has no scopes, and reports failures by itself, from the worker's log.
    return MAJOR_VERSION >= 2 and sentry_sdk.is_initialized()


def _span(current: "Context") -> Any:
    sdk: Any = sentry_sdk
    headers = current.metadata.get(KEY)
    headers = headers if isinstance(headers, dict) else {}
    if MAJOR_VERSION == 2:
        return sdk.start_transaction(sdk.continue_trace(headers, "queue.process", current.name, "task"))
    if headers:
        sdk.continue_trace(headers)
    else:
        sdk.new_trace()
    attributes = {
        "sentry.op": "queue.process",
        "sentry.segment.name.source": "task",
        "messaging.message.id": str(current.id),
        "messaging.destination.name": current.queue,
        "messaging.message.retry.count": current.attempt - 1,
    }
    return sdk.start_span(name=current.name, attributes=attributes, parent_span=None)


def _capture(error: BaseException, **scope: Any) -> None:
    event, hint = event_from_exception(error, mechanism={"type": "jobs", "handled": False})
    # Sentry hides secrets by a variable's name, and our own frames hold the arguments as a bare list.
    for each in event["exception"]["values"]:
        for frame in each.get("stacktrace", {}).get("frames", ()):
            if str(frame.get("module")).startswith("jobs."):
                frame.pop("vars", None)
    sentry_sdk.capture_event(event, hint=hint, **scope)
    error.__dict__["_jobs_sent_to_sentry"] = True


def _report_logged_error(record: logging.LogRecord) -> bool:
    """A timeout or a lost worker is only logged, and version 3 makes no events of log records."""
    if record.levelno >= logging.ERROR and _is_on():
        tags = {
            name: getattr(record, name) for name in ("job_id", "job_name", "queue") if hasattr(record, name)
        }
        error = record.exc_info[1] if record.exc_info else None
        if error is not None:
            if "_jobs_sent_to_sentry" not in error.__dict__:
                _capture(error, tags=tags)
        elif MAJOR_VERSION >= 3:
            sentry_sdk.capture_message(record.getMessage(), "error", tags=tags, fingerprint=[str(record.msg)])
    return True
