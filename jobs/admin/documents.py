"""A job's JSON values, as the Inspector shows them."""

from typing import Any, NamedTuple

from jobs.admin import excerpts
from jobs.admin.visibility import Visibility
from jobs.models import Job, WorkItem

TITLES = {
    "args": "Arguments",
    "kwargs": "Keyword arguments",
    "query": "Query",
    "result": "Result",
    "metadata": "Metadata",
}
# It can be searched, so whoever sees the job sees it.
PUBLIC = "query"


class Document(NamedTuple):
    name: str
    title: str
    excerpt: excerpts.Excerpt


def stored(job: Job, item: WorkItem | None, name: str) -> Any:
    """A child has its own arguments and result. A root item has its job's, but for an earlier result."""
    if item and name in ("args", "kwargs") and item.parent_id:
        return getattr(item, name)
    if item and name == "result" and (item.parent_id or item.execution < job.execution):
        return item.result
    return job.json_result if name == "result" else getattr(job, name)


def shown(visibility: Visibility, item: WorkItem | None) -> list[Document]:
    job, documents = visibility.job, []
    titles = TITLES | {"metadata": "RQ meta"} if job.rq_job_id else TITLES
    for name, title in titles.items():
        if (visibility.payloads or name == PUBLIC) and (value := stored(job, item, name)) is not None:
            visible = visibility.arguments(value) if name == "args" else visibility.document(value)
            documents.append(Document(name, title, excerpts.of_document(visible)))
    return documents
