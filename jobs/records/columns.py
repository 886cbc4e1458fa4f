"""Where the keys of a record come from, when that is not the column of the same name."""

from django.db.models import Case, F, OuterRef, Subquery, TextField, Value, When
from django.db.models.expressions import Combinable
from django.db.models.functions import Coalesce

from jobs.core.states import ONE_TIME, PERIODIC
from jobs.models import WorkItem
from jobs.models.work_item import UNDER_LEASE
from jobs_lucene.sql import uuid_text


def json_text(column: str, unset: str = "null") -> Coalesce:
    return Coalesce(column, Value(unset), output_field=TextField())


def of_job(*names: str) -> dict[str, F]:
    return {name: F(f"job__{name}") for name in names}


def _progress(column: str) -> Case:
    """A job's progress is that of its first work item, which has a row once it has reported any."""
    reported = WorkItem.stored.filter(
        job_id=OuterRef("id"), execution=OuterRef("execution"), parent=None, progress_done__isnull=False
    )
    return Case(When(single_item=False, then=Subquery(reported.values(column)[:1])))


JOB: dict[str, Combinable] = {
    "job_id": F("id"),
    "job_name": Coalesce("job_name", uuid_text("id"), output_field=TextField()),
    "job_type": Case(When(schedule__isnull=True, then=Value(ONE_TIME)), default=Value(PERIODIC)),
    "priority": Case(
        When(priority__gt=0, then=Value("high")),
        When(priority__lt=0, then=Value("low")),
        default=Value("normal"),
    ),
    "priority_value": F("priority"),
    "query": json_text("query"),
    "tags": json_text("tags", "[]"),
    "backoff": json_text("backoff"),
    **{name: _progress(name) for name in ("progress_done", "progress_total", "progress_message")},
}
WORK_ITEM: dict[str, Combinable] = {
    **of_job("organization_id", "pipeline_id", "step_id", "data_source", "max_documents", "label"),
    "work_item_id": F("id"),
    "parent_work_item_id": F("parent_id"),
    "preferred_start_time": F("due"),
    "actioned": Case(When(UNDER_LEASE, then="claimed"), default="actioned"),
    "query": json_text("job__query"),
}
PAYLOAD: dict[str, Combinable] = {
    "args": json_text("args", "[]"),
    "kwargs": json_text("kwargs", "{}"),
    "result": json_text("result"),
}
