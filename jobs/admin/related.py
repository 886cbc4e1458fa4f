"""What one job waits for, and the jobs next to it in its workflow."""

import re
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from jobs.admin import wording
from jobs.core.states import WAITING
from jobs.models import Dependency, Job
from jobs.stats import waiting

MOST_SHOWN = 5
UTC_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:]{8}Z")
WAITS_FOR = {
    "succeeded": "Runs once these succeed",
    "failed": "Runs if one of these fails",
    "ended": "Runs once these end",
}


class Neighbour(NamedTuple):
    id: UUID
    name: str
    state: str


class Relation(NamedTuple):
    title: str
    jobs: list[Neighbour]
    has_more: bool


def reasons(job: Job) -> list[waiting.Reason]:
    """Why it waits, with the time of a delay in the zone shown."""
    clock = wording.Clock()

    def localized(reason: waiting.Reason) -> waiting.Reason:
        text = UTC_TIME.sub(lambda found: clock.exact(datetime.fromisoformat(found[0])), reason.text)
        return reason._replace(text=text) if reason.kind == "delayed" else reason

    return list(map(localized, waiting.why(job.id))) if job.state in WAITING else []


def relations(job: Job) -> list[Relation]:
    """Only those that it has."""
    if not job.workflow_id:
        return []
    links = Dependency.objects.filter(position__gte=0)
    # By their outcome, those that it may still be waiting for come before the ones that succeeded.
    before = links.filter(job_id=job.id).order_by("outcome").values_list("depends_on_id", flat=True)
    after = links.filter(depends_on_id=job.id).values_list("job_id", flat=True)
    # No index finds these, but they are newer than most of a large workflow.
    since = job.created if job.execution > 1 else job.started or job.updated
    spawned = Job.objects.filter(workflow_id=job.workflow_id, created__gte=since, spawned_by=job.id)
    groups = {
        "Spawned by": [job.spawned_by] if job.spawned_by else [],
        WAITS_FOR[job.when or "succeeded"]: list(before[: MOST_SHOWN + 1]),
        "Spawned": list(spawned.order_by("created").values_list("id", flat=True)[: MOST_SHOWN + 1]),
        "Awaited by": list(after[: MOST_SHOWN + 1]),
    }
    known = _neighbours([id for ids in groups.values() for id in ids])
    found = (
        Relation(title, [known[id] for id in ids[:MOST_SHOWN] if id in known], len(ids) > MOST_SHOWN)
        for title, ids in groups.items()
    )
    return [relation for relation in found if relation.jobs]


def _neighbours(ids: list[UUID]) -> dict[UUID, Neighbour]:
    jobs = Job.objects.filter(id__in=ids).live("state").values_list("id", "job_name", "handler", "state")
    return {id: Neighbour(id, name or handler, state) for id, name, handler, state in jobs}
