"""The query behind `WorkItem.objects`: the full rows, and the work items that only their jobs record."""

from functools import cache
from typing import Any

from django.apps import apps
from django.db import connection
from django.db.models import NOT_PROVIDED
from django.db.models.sql import Query
from django.db.models.sql.datastructures import BaseTable

# Where a job holds each column of its single item. Any other column has its default.
_JOB_COLUMNS = {
    **{name: name for name in ("id", "execution", "stored_state", "queue", "handler", "concurrency_key")},
    **{name: name for name in ("query_from", "query_to", "document_count", "updated", "finished")},
    **{name: name for name in ("result", "error", "masked_error")},
    "job_id": "id",
    "due": "preferred_start_time",
    "created": "schedule_time",
    "attempts": "stored_attempts",
    "actioned": "stored_started",
}
_QUEUED = "(SELECT queued.{0} FROM jobs_workitem queued WHERE queued.id = job.id)"
_DERIVED = {
    "rank": "-job.priority",
    "action_id": "CASE WHEN job.stored_started IS NOT NULL THEN job.id END",
    "worker": f"coalesce(job.worker, {_QUEUED.format('worker')})",
}


@cache
def single_item_columns(vendor: str) -> dict[str, str]:
    """The SQL for each column of the single item of a row named `job`."""
    columns = {}
    field: Any
    for field in apps.get_model("jobs.WorkItem")._meta.concrete_fields:
        if field.column in _JOB_COLUMNS:
            columns[field.column] = f"job.{_JOB_COLUMNS[field.column]}"
        elif field.column in ("lease", "claimed"):
            columns[field.column] = _QUEUED.format(field.column)
        else:  # Neither database uses an index through a union unless the types are the very same.
            default = "NULL" if field.db_default is NOT_PROVIDED else field.db_default
            value = _DERIVED.get(field.column, default)
            columns[field.column] = f"CAST({value} AS {field.db_type(connection)})"
    return columns


@cache
def _union(vendor: str) -> str:
    from_job = single_item_columns(vendor)
    # With a WHERE inside either half, PostgreSQL would sort all rows instead of merging two indexes.
    return (
        f"(SELECT * FROM (SELECT {', '.join(from_job)}, full_row AS shown FROM jobs_workitem "
        f"UNION ALL SELECT {', '.join(from_job.values())}, single_item FROM jobs_job job) items WHERE shown)"
    )


class _AllItems(BaseTable):
    def as_sql(self, compiler: Any, connection: Any) -> Any:
        alias = super().as_sql(compiler, connection)[0].split()[-1]
        return f"{_union(connection.vendor)} {alias}", []


class AllItemsQuery(Query):
    base_table_class = _AllItems
