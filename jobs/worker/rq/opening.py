"""Completes snapshots with what only a job's pickles can say. Only a worker may use this."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from django.conf import settings
from rq.job import Job
from rq.results import Result
from rq.serializers import DefaultSerializer, resolve_serializer

from jobs.engine.rq import checks as rq_checks
from jobs.engine.rq import records as rq_records
from jobs.engine.rq.redis import Server, configured_queues
from jobs.engine.rq.snapshots import Call, Fields, Run, Snapshot, text_in
from jobs.worker.announce import announce
from jobs.worker.rq import describing

ENDED_IN_RQ = ("finished", "failed", "stopped")
UNREADABLE = "rq.unreadable"


class Opener:
    def __init__(self, server: Server, serializer: Any, own_queues: Collection[str]) -> None:
        self.server = server
        self._serializer = serializer
        self._own_queues = own_queues

    def store(self, snapshots: Sequence[Snapshot]) -> None:
        if snapshots:
            self._complete(snapshots)
            announce(rq_records.store(snapshots))

    def _complete(self, snapshots: Sequence[Snapshot]) -> None:
        """Add each job's `meta`, and its call unless its record has that."""
        present = [snapshot for snapshot in snapshots if snapshot.fields]
        known = rq_checks.described([snapshot.id for snapshot in present]) if present else ()
        for snapshot in present:
            if snapshot.id not in known and not (snapshot.call and snapshot.is_described):
                snapshot.call, snapshot.is_described = self._call(snapshot), True
            if "meta" in (snapshot.fields or ()):
                with suppress(Exception):
                    snapshot.meta = describing.meta_of(self._load(snapshot))

    def last_run(self, snapshot: Snapshot) -> Run | None:
        """How a job ended, if it has, by RQ's own account."""
        if snapshot.status not in ENDED_IN_RQ:
            return None
        job, result = self._load(snapshot), None
        with suppress(Exception):  # Its class may no longer exist.
            result = Result.fetch_latest(job, serializer=job.serializer)
        if snapshot.status == "finished":
            return describing.returned(job, result and result.return_value)
        with suppress(Exception, SystemExit):
            job.func  # noqa: B018  Its arguments and parameters say which parts of the error are secret.
        return describing.failed(job, (result and result.exc_string) or job._exc_info)

    def serializer_for(self, queue: str) -> Any:
        """A worker that was told not to use pickles never opens one, whatever another queue uses."""
        if queue in self._own_queues or self._serializer is not DefaultSerializer:
            return self._serializer
        config = settings.RQ_QUEUES[queue] if queue in configured_queues() else {}
        return resolve_serializer(config.get("SERIALIZER"))

    def _call(self, snapshot: Snapshot) -> Call:
        try:
            job = self._load(snapshot)
            call = describing.call_of(job)
        except (Exception, SystemExit):
            name = text_in(snapshot.fields or {}, "description").partition("(")[0]
            is_a_path = all(part.isidentifier() for part in name.split("."))
            return snapshot.call or Call(name if is_a_path else UNREADABLE)
        if call.secret_args is None:
            with suppress(Exception, SystemExit):
                job.func  # noqa: B018  This imports it.
                return describing.call_of(job)
        return call

    def _load(self, snapshot: Snapshot) -> Job:
        fields: Fields = snapshot.fields or {}
        serializer = self.serializer_for(snapshot.queue)
        job = self.server.job_class(snapshot.rq_id, connection=self.server.redis, serializer=serializer)
        job.restore({name.encode("latin-1"): value.encode("latin-1") for name, value in fields.items()})
        return job
