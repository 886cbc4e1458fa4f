"""Runs one handler once, and turns whatever happens into an outcome."""

import inspect
import logging
import random
import traceback
from collections.abc import Awaitable, Callable, Sequence
from time import monotonic
from typing import Any

import msgspec
from asgiref.sync import async_to_sync
from django.db.backends.base.base import BaseDatabaseWrapper

from jobs.core import values
from jobs.core.work import MAX_ERROR, MAX_TRACEBACK, Outcome, Work
from jobs.declaring import context
from jobs.declaring.context import Context
from jobs.declaring.declarations import Handler
from jobs.errors import InvalidInput, PermanentError
from jobs.models import Attempt

logger = logging.getLogger("jobs.worker")
MAX_BACKOFF_SECONDS = 3600
_decode = msgspec.json.Decoder().decode


class TransactionLeftOpen(Exception):
    pass


def run_attempt(
    work: Work,
    handler: Handler[..., Any],
    origin: float,
    report: Callable[[Context], None],
    databases: Sequence[BaseDatabaseWrapper] = (),
) -> Outcome:
    """`origin` is the monotonic time of the claim. `databases` must be left outside any transaction."""
    attempt = Context(work, handler, report)
    started = monotonic()
    outer, context.running = context.running, attempt
    try:
        try:
            returned = handler.function(
                *(_decode(work.args) if work.args else ()), **(_decode(work.kwargs) if work.kwargs else {})
            )
            if returned is not None and inspect.isawaitable(returned):
                returned = async_to_sync(_await)(returned)
        finally:
            context.running = outer
            left_open = [database.alias for database in databases if database.connection and _reset(database)]
        if left_open:
            raise TransactionLeftOpen(
                f"the handler left a transaction open on {left_open[0]!r}; it was rolled back"
            )
        outcome = Outcome(
            Attempt.SUCCEEDED,
            started - origin,
            monotonic() - origin,
            None if returned is None else _result(returned),
            attempt.documents,
            attempt.children,
        )
    except BaseException as error:  # Even sys.exit ends only this attempt.
        outcome = failure(work, handler, started - origin, monotonic() - origin, error)
    outcome.progress = attempt.progress_made
    outcome.provider_task_id = attempt.provider_task_id
    return outcome


def failure(
    work: Work, handler: Handler[..., Any], started: float, finished: float, error: BaseException
) -> Outcome:
    outcome = Outcome(Attempt.FAILED, started, finished, error=_message(error))
    if error.__traceback__:
        # The first frame is ours.
        lines = traceback.format_exception(type(error), error, error.__traceback__.tb_next)
        outcome.traceback = values.storable("".join(lines), MAX_TRACEBACK)
    if not isinstance(error, PermanentError):
        doubled = handler.backoff * 2 ** min(work.attempts, 60)
        outcome.retry_in = min(doubled * random.uniform(1, 1.25), max(MAX_BACKOFF_SECONDS, handler.backoff))
    log_attempt(logging.ERROR, work, outcome, error)
    return outcome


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


async def _await(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


def _result(returned: Any) -> str:
    try:
        return values.json_text("the result", returned)
    except InvalidInput as error:
        raise PermanentError(str(error)) from None


def _message(error: BaseException) -> str:
    try:
        text = str(error)
    except BaseException:
        text = "(its message could not be shown)"
    name = type(error).__name__
    return values.storable(f"{name}: {text}" if text else name, MAX_ERROR)


def _reset(database: Any) -> bool:
    """Drop a connection that a handler left inside a transaction, and say whether it had."""
    raw = database.connection
    if database.in_atomic_block:
        is_open = True
    elif database.vendor == "postgresql":
        is_open = not raw.closed and bool(raw.pgconn.transaction_status)
    else:
        is_open = getattr(raw, "in_transaction", False)
    if is_open or database.errors_occurred or not database.autocommit:
        database.in_atomic_block = database.closed_in_transaction = False
        database.close()
    return bool(is_open)
