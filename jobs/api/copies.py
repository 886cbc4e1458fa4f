"""Posting a stored job's record makes a copy, unless the copy would not do what the original did."""

from collections.abc import Collection
from typing import Any

import msgspec

from jobs import masking
from jobs.api import reading
from jobs.core import values
from jobs.core.states import SCHEDULED
from jobs.errors import InvalidInput
from jobs.models import Job
from jobs.records import JobDetail
from jobs.records.shapes import DependencyRecord

_RECORD_KEYS = {*JobDetail.__struct_fields__, "duplicate"}
_READ_IT_WHOLE = "Post its record from GET jobs/:id, read with the permission view_payload."


def is_stored_record(record: object) -> bool:
    return isinstance(record, dict) and "job_id" in record and "created" in record


def as_new_job(stored: dict[str, Any], options: Collection[str]) -> dict[str, Any]:
    """Keeps the `options`, and leaves out what only tells how the original went."""
    _require_whole(stored)
    record = {key: value for key, value in stored.items() if key in options or key not in _RECORD_KEYS}
    if stored.get("when") and "after" not in stored:
        with reading.clear_errors():
            dependencies = msgspec.convert(stored["dependencies"], list[DependencyRecord])
        record["after"] = [str(dependency.job_id) for dependency in dependencies]
    if stored.get("job_name") == stored["job_id"]:
        record["job_name"] = None
    # With the original's time it would pass every waiting job, or skip its first tick.
    if stored.get("state") != SCHEDULED or stored.get("schedule"):
        record["preferred_start_time"] = None
    return record


def _require_whole(stored: dict[str, Any]) -> None:
    # Its handler is the path of any function at all, and only RQ has its arguments.
    if stored.get("rq_job_id") is not None:
        raise InvalidInput("This is the record of an RQ job, which cannot be copied. Retry or requeue it.")
    if masking.MASK.encode() in msgspec.json.encode(stored.get("query")):
        raise InvalidInput(f"A secret in this job's query is masked. {_READ_IT_WHOLE}")
    if stored.get("when") and stored.keys().isdisjoint(("after", "dependencies")):
        raise InvalidInput(f"This record leaves out the jobs that it runs after. {_READ_IT_WHOLE}")
    if stored.keys().isdisjoint(("args", "kwargs")) and _has_arguments(stored["job_id"]):
        raise InvalidInput(f"This record leaves out the job's arguments. {_READ_IT_WHOLE}")


def _has_arguments(job_id: object) -> bool:
    try:
        return Job.objects.filter(id=values.job_id(job_id)).exclude(args=None, kwargs=None).exists()
    except InvalidInput:  # The record comes from another system.
        return False
