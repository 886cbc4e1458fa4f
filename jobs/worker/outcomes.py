"""Turns an exception into an attempt's outcome, and writes the worker's log lines about attempts."""

import logging
import random
import traceback
from types import TracebackType
from typing import Any

import msgspec

from jobs.core import values
from jobs.core.work import MAX_ERROR, MAX_TRACEBACK, Outcome, Work
from jobs.declaring.declarations import Handler
from jobs.errors import PermanentError
from jobs.models import Attempt

logger = logging.getLogger("jobs.worker")
MAX_BACKOFF_SECONDS = 3600
_CALLERS = ("jobs.worker.", "jobs.declaring.", "jobs.middleware")


class JobTimeout(Exception):
    pass


class HandlerDied(Exception):
    pass


class TransactionLeftOpen(Exception):
    pass


class OutcomeNotStored(PermanentError):
    pass


def timeout(work: Work, handler: Handler[..., Any]) -> JobTimeout:
    return JobTimeout(f"the handler ran past its timeout of {work.timeout or handler.timeout:g} s")


def failure(
    work: Work, handler: Handler[..., Any], started: float, finished: float, error: BaseException
) -> Outcome:
    outcome = Outcome(Attempt.FAILED, started, finished, error=_message(error))
    if error.__traceback__:
        lines = traceback.format_exception(type(error), error, handler_frames(error))
        outcome.traceback = values.storable("".join(lines), MAX_TRACEBACK)
    if not isinstance(error, PermanentError):
        outcome.retry_in = _backoff(work, handler)
    log_attempt(logging.ERROR, work, outcome, error)
    return outcome


def handler_frames(error: BaseException) -> TracebackType | None:
    """The traceback without the frames that called the handler."""
    frames = error.__traceback__
    while frames and str(frames.tb_frame.f_globals.get("__name__")).startswith(_CALLERS):
        frames = frames.tb_next
    return frames


def log_attempt(level: int, work: Work, outcome: Outcome, error: BaseException | None = None) -> None:
    fields = {
        "job_id": str(work.job_id),
        "job_name": work.handler,
        "queue": work.queue,
        "attempt": work.attempts + 1,
        "duration_ms": round((outcome.finished - outcome.started) * 1000, 1),
    }
    verb = "started" if outcome.kind == Attempt.RUNNING else outcome.kind
    message = "Job %s %s: name=%s queue=%s attempt=%d/%d"
    arguments = [work.job_id, verb, work.handler, work.queue, work.attempts + 1, work.max_attempts]
    if outcome.kind != Attempt.RUNNING:
        message += " duration=%sms"
        arguments.append(fields["duration_ms"])
    logger.log(level, message, *arguments, exc_info=error, extra=fields)


def _backoff(work: Work, handler: Handler[..., Any]) -> float:
    backoff = handler.backoff if work.backoff is None else msgspec.json.decode(work.backoff)
    if not isinstance(backoff, int | float):
        return float(backoff[min(work.attempts, len(backoff) - 1)])
    doubled = backoff * 2.0 ** min(work.attempts, 60)
    return float(min(doubled * random.uniform(1, 1.25), max(MAX_BACKOFF_SECONDS, backoff)))


def _message(error: BaseException) -> str:
    try:
        text = str(error)
    except BaseException:
        text = "(its message could not be shown)"
    name = type(error).__name__
    return values.storable(f"{name}: {text}" if text else name, MAX_ERROR)
