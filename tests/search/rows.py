"""Jobs written straight to their tables, in any state and with any times."""

from datetime import UTC, datetime
from uuid import uuid4

from jobs.models import Job, JobText, WorkItem
from jobs.models.text import search_text
from jobs_lucene.text import fold

NOW = datetime(2025, 3, 19, 15, 30, tzinfo=UTC)


def store(*jobs):
    """Each job is a dict of column values. Returns their ids."""
    defaults = {"stored_state": "succeeded", "queue": "default", "handler": "collect"}
    defaults |= dict.fromkeys(("created", "updated", "preferred_start_time"), NOW)
    rows = [{"id": uuid4(), **defaults, **job} for job in jobs]
    Job.objects.bulk_create(Job(**row, error_text=row.get("error") and fold(row["error"])) for row in rows)
    JobText.objects.bulk_create(
        JobText(job_id=row["id"], text=text) for row in rows if (text := search_text(row))
    )
    return [row["id"] for row in rows]


def store_item(job_id, **columns):
    defaults = {"id": uuid4(), "stored_state": "completed", "queue": "default", "handler": "collect"}
    defaults |= dict.fromkeys(("created", "updated", "due"), NOW)
    return WorkItem.stored.create(job_id=job_id, **defaults | columns).id


def names(ids):
    by_id = dict(Job.objects.filter(id__in=ids).values_list("id", "job_name"))
    return [by_id[id] for id in ids]
