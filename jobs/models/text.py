"""The searchable text of a job, kept beside it so that state changes never touch its index."""

from collections.abc import Mapping
from typing import Any

from django.db import models

from jobs import masking
from jobs.models.base import PrimaryModel
from jobs_lucene.entries import END, document_entries
from jobs_lucene.text import fold

# The text reads: label, TAGS_START, tags, QUERY_START, query, NAMES_START, the other names.
TAGS_START, QUERY_START, NAMES_START = "\x0c", "\x0e", "\x0f"
LABEL, TAG = "\x01", "\x02"
NAMES = {
    "job_name": "\x03",
    "data_source": "\x04",
    "pipeline_id": "\x05",
    "step_id": "\x06",
    "organization_id": "\x07",
}
SEARCHED_FIELDS = frozenset(("label", "tags", "query", *NAMES))
_EMPTY = TAGS_START + QUERY_START + NAMES_START


class JobText(PrimaryModel):
    job = models.OneToOneField(
        "jobs.Job",
        primary_key=True,
        db_constraint=False,
        on_delete=models.DO_NOTHING,
        related_name="search_text",
    )
    text = models.TextField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Text of job {self.pk}"


def search_text(fields: Mapping[str, Any]) -> str | None:
    """The `JobText.text` for a job's descriptive values, or None if there is nothing to find."""
    label, query = fields.get("label"), fields.get("query")
    parts = [f"{LABEL}{fold(label)}{END}" if label else "", TAGS_START]
    parts += [f"{TAG}{fold(tag)}{END}" for tag in fields.get("tags") or () if tag]
    parts += [QUERY_START, "" if query is None else document_entries(masking.document(query)), NAMES_START]
    parts += [f"{marker}{fold(value)}{END}" for name, marker in NAMES.items() if (value := fields.get(name))]
    text = "".join(parts)
    return None if text == _EMPTY else text
