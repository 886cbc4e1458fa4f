"""Records the jobs that came by a route with no hook, or before this package was installed."""

from collections.abc import Iterator, Sequence

from rq.registry import BaseRegistry

from jobs.engine.rq import checks as rq_checks
from jobs.engine.rq.records import BATCH
from jobs.engine.rq.redis import PREFIX
from jobs.engine.rq.snapshots import Ref, stored_id
from jobs.worker.rq.opening import ENDED_IN_RQ, Opener

# The queues whose ended jobs have been taken in. That is done once, or pruned jobs would come back.
TAKEN_IN = PREFIX + "taken-in"


class Intake:
    def __init__(self, opener: Opener) -> None:
        self._server = opener.server
        self._opener = opener

    def steps(self, name: str) -> Iterator[bool]:
        redis, queue = self._server.redis, self._server.queue(name)
        start = 0
        while page := redis.lrange(queue.key, start, start + BATCH - 1):
            self._record(name, page, is_history=False)
            start += BATCH
            yield False
        waiting = queue.scheduled_job_registry, queue.deferred_job_registry, queue.started_job_registry
        for registry in waiting:
            yield from self._take_in_registry(registry, is_history=False)
        if not redis.sismember(TAKEN_IN, name):
            for registry in (
                queue.failed_job_registry,
                queue.finished_job_registry,
                queue.canceled_job_registry,
            ):
                yield from self._take_in_registry(registry, is_history=True)
            redis.sadd(TAKEN_IN, name)

    def _take_in_registry(self, registry: BaseRegistry, is_history: bool) -> Iterator[bool]:
        cursor = None
        while cursor != 0:
            cursor, page = self._server.redis.zscan(registry.key, cursor or 0, count=BATCH)
            self._record(registry.name, [entry.partition(b":")[0] for entry, _ in page], is_history)
            yield False

    def _record(self, queue: str, entries: Sequence[bytes], is_history: bool) -> None:
        if not (rq_ids := [entry.decode(errors="replace") for entry in entries]):
            return
        with self._server.redis.pipeline(transaction=False) as pipeline:
            for rq_id in rq_ids:
                pipeline.hget(self._server.job_class.key_for(rq_id), "created_at")
            times = pipeline.execute()
        ids = {
            stored_id(rq_id, created): rq_id for rq_id, created in zip(rq_ids, times, strict=True) if created
        }
        missing = rq_checks.unrecorded(list(ids), as_unfinished=not is_history)
        snapshots = self._server.look([Ref(id, ids[id], queue) for id in missing])
        for snapshot in snapshots:
            snapshot.is_history = is_history
            snapshot.run = self._opener.last_run(snapshot) if is_history else None
        self._opener.store([each for each in snapshots if is_history or each.status not in ENDED_IN_RQ])
