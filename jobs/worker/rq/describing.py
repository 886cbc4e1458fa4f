"""Says what a loaded RQ job calls, and how its run went, in the form that its record takes."""

import inspect
import re
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from rq.job import UNEVALUATED, Job, Retry

from jobs import masking
from jobs.core import values
from jobs.core.work import MAX_ERROR, MAX_TRACEBACK
from jobs.engine.rq.snapshots import Call, Run
from jobs.worker.rq.readable import path_of, readable, readable_call

# The exception is named after a traceback's last frame. An exception group's has a margin.
_FRAME = re.compile(
    r"^  File .*\n(?:    .*\n|  \[.*\n)*|^(?P<group>  \|   File .*\n(?:  \|   .*\n)*)", re.MULTILINE
)
_PACKAGES = re.compile(r"^(?:[\w<>]+\.)+(?=\w+(?::|$))")


def is_open(job: Job) -> bool:
    """A job that was fetched has its pickle closed, and only a worker may open that."""
    return job._func_name is not UNEVALUATED and job._args is not UNEVALUATED


def call_of(job: Job) -> Call:
    """Opens the job's pickle unless it is open already, and imports nothing."""
    name, instance = str(job.func_name), job.instance
    handler, owner = name, type(instance)
    if instance is not None:
        handler = f"{path_of(instance if issubclass(owner, type) else owner)}.{name}".removesuffix(
            ".__call__"
        )
    call = Call(handler, *readable_call(tuple(job.args), job.kwargs))
    if function := _loaded(name) if instance is None else getattr(instance, name, None):
        find = _secret_positions if isinstance(function, Hashable) else _secret_positions.__wrapped__
        call.secret_args = find(getattr(function, "__func__", function), inspect.ismethod(function))
    # RQ's own description is the call with its arguments, which are shown elsewhere.
    if job.description and not job.description.startswith(f"{name}("):
        call.label = values.storable(job.description, MAX_ERROR)
    return call


def _loaded(path: str) -> Any:
    parts = path.split(".")
    for length in range(len(parts) - 1, 0, -1):
        if module := sys.modules.get(".".join(parts[:length])):
            found: Any = module
            for name in parts[length:]:
                found = getattr(found, name, None)
            return found
    return None


@lru_cache(maxsize=1024)
def _secret_positions(function: Callable[..., object], is_bound: bool) -> list[int]:
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return [~0]
    parameters = list(signature.parameters.values())
    if is_bound and parameters and parameters[0].kind is not inspect.Parameter.VAR_POSITIONAL:
        signature = signature.replace(parameters=parameters[1:])
    return masking.secret_positions(signature)


def meta_of(job: Job) -> dict[str, Any]:
    shown = readable(job.meta)
    return shown if isinstance(shown, dict) else {"meta": shown}


def returned(job: Job, value: object) -> Run:
    if issubclass(type(value), Retry):
        return _ended(job, "postponed")
    run = _ended(job, "succeeded")
    run.result = readable(value)
    return run


def failed(job: Job, report: str | None) -> Run:
    """`report` is what RQ keeps of a failure: a traceback, or a sentence."""
    run = _ended(job, "failed")
    report = (report or "").strip("\n")
    if frames := list(_FRAME.finditer(report + "\n")):
        run.traceback = values.storable(report + "\n", MAX_TRACEBACK)
        message = report[frames[-1].end() :]
        report = _PACKAGES.sub("", message[4:].partition("\n")[0] if frames[-1]["group"] else message)
    elif report.startswith("Work-horse terminated") or "AbandonedJobError" in report:
        run.outcome = "lost"
    run.error = values.storable(report.strip("; ") or "RQ gave no reason", 2 * MAX_ERROR)
    if is_open(job) and isinstance(job.args, Iterable) and isinstance(job.kwargs, Mapping):
        # The readable arguments leave out what is inside objects, so a secret there is masked from the start.
        call, secret_args = readable_call(tuple(job.args), job.kwargs, in_full=True), call_of(job).secret_args
        instance, _ = readable_call([job.instance], {}, in_full=True)
        if (hidden := masking.hide_secrets(run.error, [(*call, secret_args, instance)])) != run.error:
            run.masked_error = hidden
    return run


def _ended(job: Job, outcome: str) -> Run:
    finished = job.ended_at or datetime.now(UTC)
    started = job.started_at or finished
    # After a retry the job still has the end of its previous run.
    return Run(
        outcome, started, finished if finished >= started else datetime.now(UTC), worker=job.worker_name
    )
