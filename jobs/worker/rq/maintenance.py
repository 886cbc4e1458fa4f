"""Keeps the records of one Redis's jobs true, and puts back what Redis has lost.

The work comes in short steps, between which the recorder attends to its own worker.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from time import monotonic

from redis import ResponseError
from rq.registry import BaseRegistry, ScheduledJobRegistry

from jobs.core.states import RUNNING
from jobs.engine.rq import checks as rq_checks
from jobs.engine.rq import restore as rq_restore
from jobs.engine.rq.checks import Unfinished
from jobs.engine.rq.records import BATCH
from jobs.engine.rq.redis import PREFIX
from jobs.engine.rq.snapshots import Ref, Run, stored_id, time_in
from jobs.engine.rq.states import LOST
from jobs.models import Attempt
from jobs.worker.rq.intake import Intake
from jobs.worker.rq.opening import Opener

logger = logging.getLogger("jobs")
# Each step yields whether it is only waiting.
Steps = Iterator[bool]
# Each recorder renews a key with this prefix and its own name.
ALIVE = PREFIX + "alive:"
# After a flush or an outage, the other workers have this long to say what they have been running.
GRACE_SECONDS = 2.5
# A job that has left its queue has this long to be started.
START_SECONDS = 10
# How many of a queue's oldest jobs are looked for in it. A job that leaves is soon among the oldest.
OLDEST = 20
NOT_STARTED = "The job was taken from its queue in Redis, and never started"


class Maintenance:
    def __init__(
        self, opener: Opener, queues_to_take_in: Sequence[str], interruptions: Callable[[], int]
    ) -> None:
        self._server = opener.server
        self._opener = opener
        self._queues_to_take_in = queues_to_take_in
        self._interruptions = interruptions
        # Redis's mark and the count of interruptions: now, and when the last full round began.
        self._period = self._checked_period = ("", 0)
        self._steady_since = 0.0
        self._restored = 0
        self._are_some_left = False
        # The jobs that are neither in their queues nor started, and since when.
        self._left_queue: dict[Ref, float] = {}

    @property
    def is_disturbed(self) -> bool:
        """Whether Redis has lost its data, or something was out of reach, since the last full round began."""
        return self._period != self._checked_period

    def check_mark(self) -> None:
        if (period := (self._server.mark(), self._interruptions())) != self._period:
            self._period, self._steady_since = period, monotonic()

    def urgent_steps(self) -> Steps:
        """What costs little however many jobs are waiting."""
        for snapshots in self._server.backlog(BATCH):
            self._opener.store(snapshots)
            yield False
        if self._of_vanished_workers():
            yield from self._wait_for_others()
            self._fail(self._of_vanished_workers())

    def all_steps(self) -> Steps:
        self._server.notice_restart()
        self.check_mark()
        self._checked_period = self._period
        yield from self.urgent_steps()
        self._restored, restored_before = 0, -1
        # A deferred job goes back only after the jobs that it waits for, which may come later in a pass.
        while self._restored > restored_before and (restored_before < 0 or self._are_some_left):
            restored_before = self._restored
            yield from self._pass()
        if self._restored:
            logger.warning("Redis had lost %s of RQ's jobs. They are back in it.", f"{self._restored:,}")
        for queue in self._queues_to_take_in:
            yield from Intake(self._opener).steps(queue)

    def _pass(self) -> Steps:
        """Compare every unfinished job with Redis."""
        self._are_some_left = False
        oldest: dict[str, list[Ref]] = defaultdict(list)
        for batch in rq_checks.unfinished(self._server):
            batch = [job for job in batch if not job.runner]
            lost, abandoned = self._compare(batch)
            if lost or abandoned:
                yield from self._wait_for_others()
                self._fail(abandoned)
                restored = rq_restore.restore(self._server, [job.id for job in lost])
                self._restored += restored
                self._are_some_left |= restored < len(lost)
            for job in batch:
                if (
                    job.status == "queued"
                    and job.mark == self._period[0]
                    and len(oldest[job.ref.queue]) < OLDEST
                ):
                    oldest[job.ref.queue].append(job.ref)
            yield False
        now, left = (
            monotonic(),
            [ref for refs in oldest.values() for ref in refs if self._has_left_queue(ref)],
        )
        self._left_queue = {ref: self._left_queue.get(ref, now) for ref in left}
        self._fail_unstarted([ref for ref, since in self._left_queue.items() if now - since > START_SECONDS])

    def _wait_for_others(self) -> Steps:
        self.check_mark()
        while monotonic() - self._steady_since < GRACE_SECONDS:
            yield True
            self.check_mark()
        for snapshots in self._server.backlog(BATCH):
            self._opener.store(snapshots)

    def _compare(self, jobs: Sequence[Unfinished]) -> tuple[list[Unfinished], list[Unfinished]]:
        """Store what has changed. Returns the jobs that Redis has lost: waiting ones, and running ones."""
        with self._server.redis.pipeline() as pipeline:
            self._server.ask_for_mark(pipeline)
            for job in jobs:
                pipeline.hmget(self._server.job_class.key_for(job.ref.rq_id), "status", "created_at")
                if job.status == "scheduled":
                    pipeline.zscore(ScheduledJobRegistry.key_template.format(job.ref.queue), job.ref.rq_id)
            replies = pipeline.execute()
        mark, answers = self._server.read_mark(replies)[0], iter(replies[3:])
        lost, abandoned, changed = [], [], []
        for job in jobs:
            status, created = next(answers)
            run_at = next(answers) if job.status == "scheduled" else job.run_at
            if not created and job.state == RUNNING:
                abandoned.append(job)
            elif not created and job.mark != mark:
                lost.append(job)
            elif (
                (status, mark, run_at) != (job.status.encode(), job.mark, job.run_at)
                or not job.is_described
                or not created
                or stored_id(job.ref.rq_id, created) != job.ref.id
            ):
                changed.append(job.ref)
        for queue in {job.ref.queue for job in jobs if job.state == RUNNING}:
            self._started(queue).cleanup()  # Another kind of worker has the job, and may have died.
        snapshots = self._server.look(changed)
        for snapshot in snapshots:
            snapshot.run = self._opener.last_run(snapshot)
        self._opener.store(snapshots)
        return lost, abandoned

    def _of_vanished_workers(self) -> list[Unfinished]:
        jobs = rq_checks.running(self._server)
        runners = list({job.runner for job in jobs})
        answers = self._server.redis.mget([f"{ALIVE}{runner}" for runner in runners]) if runners else []
        vanished = {runner for runner, answer in zip(runners, answers, strict=True) if not answer}
        return [job for job in jobs if job.runner in vanished]

    def _fail(self, jobs: Sequence[Unfinished]) -> None:
        """End attempts whose workers have gone. RQ does its part as it would have ten minutes later."""
        snapshots = []
        for job in jobs:
            self._abandon(job)
            [snapshot] = self._server.look([job.ref])
            now = datetime.now(UTC)
            started = time_in(snapshot.fields or {}, "started_at") or now
            run = self._opener.last_run(snapshot)
            snapshot.run = (
                run if run and run.outcome != Attempt.LOST else Run(Attempt.LOST, started, now, error=LOST)
            )
            snapshot.run.id = job.attempt_id
            if job.attempt_id or not snapshot.fields:
                snapshots.append(snapshot)
        self._opener.store(snapshots)

    def _abandon(self, job: Unfinished) -> None:
        registry = self._started(job.ref.queue)
        entries = self._server.redis.zrange(registry.key, 0, -1)
        if own := {entry: 1 for entry in entries if entry.decode().startswith(f"{job.ref.rq_id}:")}:
            self._server.redis.zadd(registry.key, own, xx=True)
            registry.cleanup()

    def _started(self, queue: str) -> BaseRegistry:
        registry: BaseRegistry = self._server.queue(queue).started_job_registry
        registry.serializer = self._opener.serializer_for(queue)
        return registry

    def _has_left_queue(self, ref: Ref) -> bool:
        with suppress(ResponseError):  # LPOS came with Redis 6.0.6.
            return self._server.redis.lpos(self._server.queue(ref.queue).key, ref.rq_id) is None
        return False

    def _fail_unstarted(self, refs: Sequence[Ref]) -> None:
        """A worker died as it took the job, or someone removed it. Either way it must not wait for ever."""
        snapshots = [snapshot for snapshot in self._server.look(refs) if snapshot.status == "queued"]
        for snapshot in snapshots:
            now = datetime.now(UTC)
            # Else RQ would fail it again later, even after a retry.
            self._server.redis.lrem(
                self._server.queue(snapshot.queue).intermediate_queue_key, 1, snapshot.rq_id
            )
            snapshot.is_removed, snapshot.run = True, Run(Attempt.LOST, now, now, error=NOT_STARTED)
        self._opener.store(snapshots)
