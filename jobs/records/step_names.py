"""A step in a loop has its item in its name, and that item may be a secret argument."""

from collections import defaultdict
from collections.abc import Sequence
from uuid import UUID

from jobs import masking
from jobs.models import Job, WorkItem

# A child can bring a megabyte of arguments with it.
ITEMS_AT_ONCE = 10


def masked(job_id: UUID, steps: Sequence[tuple[UUID, str]]) -> list[str]:
    """The names of these steps of one job, each given with its work item's id, without the secrets."""
    job = (
        steps and Job.objects.filter(id=job_id).values_list("args", "kwargs", "secret_args", "query").first()
    )
    if not job:
        return [masking.text(name) for _, name in steps]
    names = masking.hide_in_each([name for _, name in steps], [job])
    places = defaultdict(list)
    for place, (item_id, _) in enumerate(steps):
        places[item_id].append(place)
    children = WorkItem.stored.filter(id__in=places, parent__isnull=False)
    for item_id, args, kwargs in children.values_list("id", "args", "kwargs").iterator(ITEMS_AT_ONCE):
        own = places[item_id]
        hidden = masking.hide_in_each([names[place] for place in own], [(args, kwargs, job[2])])
        for place, name in zip(own, hidden, strict=True):
            names[place] = name
    return names
