"""The jobs that an attempt spawns, which are stored in the transaction that stores its success."""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

from jobs.core.specs import JobSpec
from jobs.engine import dependencies
from jobs.engine.enqueue import enqueue
from jobs.engine.locks import LockedJob, lock_jobs
from jobs.errors import InvalidInput


class Spawned(NamedTuple):
    parent: LockedJob
    specs: list[JobSpec]


def checked(parent: LockedJob, encoded: Sequence[bytes]) -> Spawned:
    """Raises InvalidInput if one waits for a job that is gone. The others are locked, and so stay."""
    specs = [JobSpec.decode(each) for each in encoded]
    own: set[UUID] = set()
    outside: set[UUID] = set()
    for spec in specs:
        outside.update(id for id in spec.fields.get("after", ()) if id not in own)
        own.update(spec.ids or ())
    if sum(len(spec.fields.get("after", ())) * len(spec.calls) for spec in specs) > dependencies.MAX_LINKS:
        raise InvalidInput(f"The spawned jobs have more than {dependencies.MAX_LINKS:,} dependencies in all.")
    if outside:
        lock_jobs(outside)
        dependencies.require_known(outside)
    return Spawned(parent, specs)


def enqueue_spawned(spawned: Sequence[Spawned]) -> None:
    """Attempts that wait for nothing are stored together; the limit on dependencies is each one's own."""
    together: list[JobSpec] = []
    for parent, specs in spawned:
        origin = {"workflow_id": parent.workflow_id, "spawned_by": parent.id}
        for spec in specs:
            spec.fields = {**spec.fields, **origin}
        if any(spec.fields.get("after") for spec in specs):
            enqueue(specs)
        else:
            together += specs
    if together:
        enqueue(together)
