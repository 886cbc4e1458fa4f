"""The process that does a worker's database work for RQ's jobs.

RQ's own process forks for every job, so a database session of its own would be shared by them all. And a
database that is slow or away must not hold RQ up.
"""

import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from time import monotonic, sleep
from uuid import UUID

from msgspec.structs import replace
from redis import RedisError

from jobs.core.conf import setting
from jobs.core.states import CANCELLED, DELETED, DISCARDED
from jobs.engine.rq import records as rq_records
from jobs.engine.rq.snapshots import Ref, Run, Snapshot
from jobs.engine.rq.states import LOST
from jobs.models import Attempt, Job, PausedQueue
from jobs.worker.processes import ignore_stop_signals
from jobs.worker.rq import delivery
from jobs.worker.rq.maintenance import ALIVE, Maintenance
from jobs.worker.rq.messages import (
    PATIENCE_SECONDS,
    Answer,
    Began,
    Changes,
    End,
    Envelope,
    Line,
    Logged,
    Start,
)
from jobs.worker.rq.opening import Opener
from jobs.worker.rq.reports import QUIET_SECONDS, Reports
from jobs.worker.rq.rounds import Rounds

TICK_SECONDS = 1.0
# How long it has to store its last reports: once told to stop, and once its worker has vanished.
EXIT_SECONDS, LAST_SECONDS = 10, 5
NOT_BEGUN = "Redis failed before the job began"


@dataclass
class Current:
    """The attempt that the worker has in hand."""

    id: UUID
    ref: Ref
    run: Run
    pid: int | None = None
    logs: str = ""
    # What its record shows: which log, and which `meta`.
    shown: tuple[str, bytes | None] = ("", None)


class Recorder:
    def __init__(
        self, line: Line, name: str, queues: Sequence[str], opener: Opener, take_in: Sequence[str]
    ) -> None:
        self._line = line
        self._name = name
        self._queues = queues
        self._server = opener.server
        self._reports = Reports(opener)
        self._rounds = Rounds(
            opener.server, name, Maintenance(opener, take_in, lambda: self._reports.interruptions)
        )
        self._worker_pid = os.getpid()
        self._current: Current | None = None
        self._paused: list[int] = []
        self._next_tick = 0.0

    def run(self) -> None:
        os.setpgrp()  # It outlives the worker for as long as the worker's job does.
        ignore_stop_signals()
        self._line.outlet.close()
        delivery.forward = self._reports.add
        for duty in self._say_alive, self._exit_if_abandoned:
            threading.Thread(target=duty, daemon=True).start()
        while (envelopes := self._line.receive(self._patience())) is not None:
            for envelope in envelopes:
                self._handle(envelope)
            if not envelopes and self._is_abandoned():
                break
            self._do_what_is_due()
        if self._current:
            self._end(End(self._current.id))
        self._reports.store()
        with suppress(RedisError):
            self._server.redis.delete(ALIVE + self._name)

    def _patience(self) -> float:
        if self._rounds.is_under_way:
            return QUIET_SECONDS if self._rounds.is_waiting else 0
        return QUIET_SECONDS if self._reports.are_waiting else TICK_SECONDS / 4

    def _handle(self, envelope: Envelope) -> None:
        message, may_run = envelope.message, True
        if isinstance(message, Start):
            may_run = self._start(message, envelope.asked)
        elif isinstance(message, Changes):
            self._reports.add(message.snapshots, at_once=envelope.asked is not None)
        elif isinstance(message, End):
            self._end(message)
        elif isinstance(message, Began) and self._current:
            self._current.pid = message.pid
        elif isinstance(message, Logged) and self._current:
            self._current.logs = ("" if message.is_whole else self._current.logs) + message.text
        elif envelope.asked:
            self._read_paused()
        if envelope.asked:
            has_caught_up = self._rounds.has_caught_up or self._reports.is_database_away
            self._line.answer(Answer(envelope.asked, may_run, self._paused, has_caught_up))

    def _start(self, start: Start, asked: float | None) -> bool:
        ref, run = start.ref, start.run
        assert ref.id and run.id
        if self._current:  # Its end was not delivered.
            self._end(End(self._current.id))
        run.runner, is_noted, may_run = self._name, False, True
        if self._reports.may_query:
            with self._reports.tolerated():
                is_noted = rq_records.start(ref.id, ref.queue, run.id, self._name)
                may_run = is_noted or self._may_run(ref.id, ref)
        # A worker that has stopped waiting for the answer is running the job.
        if not may_run and asked and monotonic() - asked < PATIENCE_SECONDS - 1:
            return False
        self._current = Current(run.id, ref, run)
        self._report(ref, run)
        if not is_noted:
            self._reports.store()
        return True

    def _may_run(self, job_id: UUID, ref: Ref) -> bool:
        self._read_paused()
        if ref.queue in [self._queues[position] for position in self._paused]:
            return False
        # It was cancelled between leaving its queue and now.
        if Job.objects.filter(id=job_id, stored_state__in=(CANCELLED, DISCARDED, DELETED)).exists():
            return self._server.look([ref])[0].status not in ("canceled", "")
        return True

    def _read_paused(self) -> None:
        if self._reports.may_query:
            with self._reports.tolerated():
                names = set(PausedQueue.objects.filter(name__in=self._queues).values_list("name", flat=True))
                self._paused = [position for position, name in enumerate(self._queues) if name in names]

    def _end(self, end: End) -> None:
        if not (current := self._current) or current.id != end.attempt_id:
            return
        self._current, started, now = None, current.run.started, datetime.now(UTC)
        unknown = (Attempt.LOST, LOST) if current.pid else (Attempt.POSTPONED, NOT_BEGUN)
        run = end.run or Run(unknown[0], started, now, error=unknown[1])
        logs = run.logs or current.logs or None
        run = replace(run, id=end.attempt_id, worker=current.run.worker, started=started, logs=logs)
        run.finished = max(run.finished or now, started)
        self._report(current.ref, run, end.meta)

    def _report(self, ref: Ref, run: Run, meta: dict[str, object] | None = None) -> None:
        assert ref.id
        report = Snapshot(ref.id, ref.rq_id, ref.queue, self._server.name_for(ref.queue), run=run, meta=meta)
        self._reports.add([report])

    def _do_what_is_due(self) -> None:
        self._reports.store_if_due()
        if monotonic() >= self._next_tick:
            self._next_tick = monotonic() + TICK_SECONDS
            with self._reports.tolerated():
                self._show_progress()
                if self._reports.may_query:
                    self._rounds.plan()
        if self._rounds.is_under_way:
            with self._reports.tolerated():
                self._rounds.step()

    def _show_progress(self) -> None:
        if current := self._current:
            meta = self._server.redis.hget(self._server.job_class.key_for(current.ref.rq_id), "meta")
            if current.shown != (shown := (current.logs, meta)):
                current.shown = shown
                self._report(current.ref, replace(current.run, logs=current.logs or None))

    def _is_abandoned(self) -> bool:
        """Whether RQ's process has gone, and its job's as well."""
        if os.getppid() == self._worker_pid:
            return False
        current = self._current
        if current and current.pid:
            with suppress(OSError):
                os.kill(current.pid, 0)
                return False
        return True

    def _say_alive(self) -> None:
        """In a thread, so that waiting for the database is not taken for death."""
        lifetime = max(setting("JOBS_LEASE_SECONDS"), 3 * TICK_SECONDS)
        while True:
            with suppress(RedisError):
                self._server.redis.set(ALIVE + self._name, 1, px=int(lifetime * 1000))
            sleep(TICK_SECONDS / 2)

    def _exit_if_abandoned(self) -> None:
        """In a thread, since the others may be waiting for a server that hangs."""
        while not self._is_abandoned():
            sleep(TICK_SECONDS / 2)
        sleep(LAST_SECONDS)
        os._exit(1)
