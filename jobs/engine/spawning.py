"""The jobs that an attempt spawns, which are stored in the transaction that stores its success."""

from collections.abc import Sequence
from typing import NamedTuple

from jobs.core.specs import JobSpec
from jobs.engine.enqueue import enqueue
from jobs.engine.locks import LockedJob


class Spawned(NamedTuple):
    parent: LockedJob
    encoded: Sequence[bytes]


def enqueue_spawned(spawned: Sequence[Spawned]) -> None:
    """Raises InvalidInput as `enqueue` does. The limit on dependencies applies to each attempt by itself."""
    together: list[JobSpec] = []
    for parent, encoded in spawned:
        specs = [JobSpec.decode(each) for each in encoded]
        for spec in specs:
            spec.fields = {**spec.fields, "workflow_id": parent.workflow_id, "spawned_by": parent.id}
        if any(spec.fields.get("after") for spec in specs):
            enqueue(specs)
        else:
            together += specs
    if together:
        enqueue(together)
