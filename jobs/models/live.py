"""What a claim or the clock changes about a job. Neither writes the job's row, so these are derived."""

from collections.abc import Collection
from typing import Any

from django.db.models import Case, F, OuterRef, Q, Subquery, TextField, Value, When
from django.db.models.functions import Coalesce, Greatest, JSONObject

from jobs.core.states import READY, RUNNING, SCHEDULED
from jobs.db.expressions import DatabaseNow, UnionAll
from jobs.models.work_item import WorkItem, leased_ids, leased_value, running_in_rq

# A periodic job between executions waits for its tick, which only a worker can fire.
COME_DUE = Q(stored_state=SCHEDULED, next_tick__isnull=True, preferred_start_time__lte=DatabaseNow())


def is_running() -> Q:
    """The jobs that our workers are running. RQ's store that state themselves."""
    return Q(stored_state=READY, id__in=leased_ids("job_id"))


def live_fields() -> dict[str, Any]:
    running = is_running()
    return {
        "state": Case(
            When(running, then=Value(RUNNING)),
            When(COME_DUE, then=Value(READY)),
            default=F("stored_state"),
            output_field=TextField(),
        ),
        "started": Coalesce("stored_started", Case(When(running, then=leased_value("min", "claimed")))),
        "attempts": Case(
            When(running, then=Greatest(leased_value("max", "attempts") + 1, "stored_attempts")),
            default=F("stored_attempts"),
        ),
    }


def reported_progress() -> Subquery:
    """What the root item of a job's latest execution has reported."""
    root = WorkItem.stored.filter(
        job_id=OuterRef("id"), execution=OuterRef("execution"), parent=None, progress_done__isnull=False
    )
    report = JSONObject(done="progress_done", total="progress_total", message="progress_message")
    return Subquery(root.values(report=report)[:1])


def state_q(states: Collection[str]) -> Q:
    """Match the jobs that are in one of these states at this moment."""
    stored = set(states)
    derived = Q()
    if READY in states and RUNNING not in states:
        stored.remove(READY)
        derived |= Q(stored_state=READY) & ~is_running()
    if RUNNING in states and READY not in states:
        stored.remove(RUNNING)
        derived |= Q(
            stored_state__in=(READY, RUNNING), id__in=UnionAll(leased_ids("job_id"), running_in_rq())
        )
    if SCHEDULED in states and READY not in states:
        stored.remove(SCHEDULED)
        derived |= Q(stored_state=SCHEDULED) & ~COME_DUE
    if READY in states and SCHEDULED not in states:
        derived |= COME_DUE
    return Q(stored_state__in=sorted(stored)) | derived
