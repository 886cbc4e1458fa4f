"""Changes the text by which a stored job is described and found."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from jobs.core import values
from jobs.db import sql
from jobs.engine.effects import rewrite_text
from jobs.models import Job


def describe(job_id: UUID, fields: Mapping[str, Any]) -> None:
    """A job that has been removed stays so."""
    checked = {
        name: (values.tags if name == "tags" else values.text)(name, value) if value else None
        for name, value in fields.items()
    }
    with sql.atomic():
        if checked and Job.objects.filter(id=job_id).update(**checked):
            rewrite_text([job_id])
