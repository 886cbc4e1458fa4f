"""Changing when, or in which queue, a job will run."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import asdict
from rest_framework.request import Request

from jobs.api.access import actor
from jobs.api.endpoint import Endpoint, Ok, operation
from jobs.api.new_jobs import Name, Priority, Time
from jobs.engine import reschedule
from jobs.engine.actions import OPERATE
from jobs.errors import InvalidInput
from jobs.records import parsing


class Timing(Struct, forbid_unknown_fields=True):
    """`schedule` and `timezone` are for a periodic job, and the next three for a waiting one."""

    schedule: Name | None = None
    timezone: Name | None = None
    run_at: Time | None = None
    priority: Priority | None = None
    queue: Name | None = None
    revert: Annotated[bool, Meta(description="Return a declaration to its timing in the code.")] | None = (
        False
    )
    dry_run: Annotated[bool, Meta(description="Only show the next runs.")] | None = False


class NextRuns(Ok):
    next_runs: list[datetime]


class Reschedule(Endpoint):
    @operation(
        "rescheduleJob",
        "Change a job's schedule, or a waiting job's time, priority or queue",
        OPERATE,
        body=Timing,
        reply=NextRuns,
        errors=(404, 409),
        example={"schedule": "0 4 * * *", "timezone": "Europe/Paris", "dry_run": True},
    )
    def post(self, request: Request, job_id: str, body: Timing) -> Ok:
        changes = {name: value for name, value in asdict(body).items() if value is not None}
        revert, dry_run = changes.pop("revert", False), changes.pop("dry_run", False)
        if revert and changes:
            raise InvalidInput(f"Give either revert or {next(iter(changes))}, not both.")
        if body.run_at is not None:
            changes["run_at"] = parsing.moment("run_at", body.run_at)
        if revert:
            done = reschedule.revert(job_id, actor(request), dry_run)
        else:
            done = reschedule.reschedule(job_id, changes, actor(request), dry_run)
        return NextRuns(done.next_runs, ok=True)
