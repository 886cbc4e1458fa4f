"""The process that does a worker's database work for RQ's jobs.

RQ's own process forks for every job, so a database session of its own would be shared by them all. And a
database that is slow or away must not hold RQ up.
"""

import logging
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from time import monotonic, sleep
from uuid import UUID

from django.db import Error, connection, reset_queries
from msgspec.structs import replace
from redis import RedisError

from jobs.core.conf import setting
from jobs.core.states import CANCELLED, DELETED, DISCARDED
from jobs.engine import rq_records
from jobs.engine.rq_redis import PREFIX, Server
from jobs.engine.rq_snapshots import Ref, Run, Snapshot
from jobs.engine.rq_states import LOST
from jobs.models import Attempt, Job, PausedQueue
from jobs.worker.processes import ignore_stop_signals
from jobs.worker.rq import delivery
from jobs.worker.rq.maintenance import ALIVE, Maintenance, Steps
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

logger = logging.getLogger("jobs")
TURN = PREFIX + "maintenance"
# Reports are stored together: once none has come for the first of these, or the oldest is the second old.
QUIET_SECONDS, BATCH_SECONDS = 0.03, 0.25
TICK_SECONDS = 1.0
# Comparing all waiting jobs with Redis takes at most this share of the time.
MAINTENANCE_SHARE = 0.03
# How many snapshots are held for the database during an outage, besides their copies in Redis.
MAX_HELD = 2_000
EXIT_SECONDS = 10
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
        self,
        line: Line,
        name: str,
        queues: Sequence[str],
        server: Server,
        opener: Opener,
        take_in: Sequence[str],
    ) -> None:
        self._line = line
        self._name = name
        self._queues = queues
        self._server = server
        self._opener = opener
        self._maintenance = Maintenance(server, opener, take_in)
        self._worker_pid = os.getpid()
        self._current: Current | None = None
        # Reports that still need a look at Redis, and snapshots that wait for the database.
        self._reports: list[Snapshot] = []
        self._held: list[Snapshot] = []
        self._oldest_report = self._latest_report = 0.0
        self._paused: list[int] = []
        self._steps: Steps | None = None
        self._is_waiting = False
        self._has_caught_up = False
        self._spent = self._next_tick = self._next_round = self._database_due = 0.0
        self._is_out = False

    def run(self) -> None:
        os.setpgrp()  # It outlives the worker for as long as the worker's job does.
        ignore_stop_signals()
        self._line.outlet.close()
        delivery.forward = self._take
        threading.Thread(target=self._stay_alive, daemon=True).start()
        while (envelopes := self._line.receive(self._patience())) is not None:
            for envelope in envelopes:
                self._handle(envelope)
            if not envelopes and self._is_abandoned():
                break
            self._do_what_is_due()
        if self._current:
            self._end(End(self._current.id))
        self._store()
        with suppress(RedisError):
            self._server.redis.delete(ALIVE + self._name)

    def _patience(self) -> float:
        if self._steps and not self._is_waiting:
            return 0
        return QUIET_SECONDS if self._reports or self._steps else TICK_SECONDS / 4

    def _handle(self, envelope: Envelope) -> None:
        message, may_run = envelope.message, True
        if isinstance(message, Start):
            may_run = self._start(message, envelope.asked)
        elif isinstance(message, Changes):
            self._take(message.snapshots, are_new=envelope.asked is not None)
        elif isinstance(message, End):
            self._end(message)
        elif isinstance(message, Began) and self._current:
            self._current.pid = message.pid
        elif isinstance(message, Logged) and self._current:
            self._current.logs = ("" if message.is_whole else self._current.logs) + message.text
        elif envelope.asked:
            self._read_paused()
        if envelope.asked:
            self._line.answer(Answer(envelope.asked, may_run, self._paused, self._has_caught_up))

    def _start(self, start: Start, asked: float | None) -> bool:
        ref, run = start.ref, start.run
        assert ref.id and run.id
        run.runner, is_noted, may_run = self._name, False, True
        if monotonic() >= self._database_due:
            with self._tolerated():
                is_noted = rq_records.start(ref.id, ref.queue, run.id, self._name)
                may_run = is_noted or self._may_run(ref.id, ref)
        # A worker that has stopped waiting for the answer is running the job.
        if not may_run and asked and monotonic() - asked < PATIENCE_SECONDS - 1:
            return False
        self._current = Current(run.id, ref, run)
        self._report(ref, run)
        if not is_noted:
            self._store()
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
        if monotonic() >= self._database_due:
            with self._tolerated():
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
        self._take([report], are_new=False)

    def _take(self, snapshots: Sequence[Snapshot], are_new: bool) -> bool:
        self._latest_report = monotonic()
        if not self._reports:
            self._oldest_report = self._latest_report
        self._reports += snapshots
        if are_new:
            self._store()
        return True

    def _do_what_is_due(self) -> None:
        now = monotonic()
        is_due = now - self._latest_report >= QUIET_SECONDS or now - self._oldest_report >= BATCH_SECONDS
        if (self._reports and is_due) or (self._held and now >= self._database_due):
            self._store()
        if now >= self._next_tick:
            self._next_tick = now + TICK_SECONDS
            with self._tolerated():
                self._show_progress()
                self._plan_maintenance()
        if self._steps:
            steps, self._steps = self._steps, None
            with self._tolerated():
                self._is_waiting = next(steps)
                self._steps = steps
            self._spent += 0 if self._is_waiting else monotonic() - now

    def _show_progress(self) -> None:
        if current := self._current:
            meta = self._server.redis.hget(self._server.job_class.key_for(current.ref.rq_id), "meta")
            if current.shown != (shown := (current.logs, meta)):
                current.shown = shown
                self._report(current.ref, replace(current.run, logs=current.logs or None))

    def _plan_maintenance(self) -> None:
        """One worker on each Redis has the turn. Any other only catches up once, when it starts."""
        if self._maintenance.is_disturbed():
            self._next_round = 0
        redis = self._server.redis
        redis.set(TURN, self._name, nx=True, ex=5)
        if has_turn := redis.get(TURN) == self._name.encode():
            redis.expire(TURN, 5)
        if not self._steps and monotonic() >= self._database_due and (has_turn or not self._has_caught_up):
            self._steps = self._round(is_full=monotonic() >= self._next_round)

    def _round(self, is_full: bool) -> Steps:
        self._spent = 0
        yield from self._maintenance.all_steps() if is_full else self._maintenance.urgent_steps()
        if is_full:
            self._has_caught_up = True
            self._next_round = monotonic() + min(self._spent / MAINTENANCE_SHARE, 60)

    def _store(self) -> None:
        snapshots, self._reports = self._reports, []
        with suppress(RedisError):
            refs = {report.ref for report in snapshots if not report.seen}
            seen = {snapshot.id: snapshot for snapshot in self._server.look(list(refs))}
            snapshots = [
                each if each.seen else replace(seen[each.id], run=each.run, meta=each.meta)
                for each in snapshots
            ]
        self._held = [*self._held[-MAX_HELD:], *snapshots]
        if self._held and monotonic() >= self._database_due:
            with self._tolerated():
                self._opener.store(self._held)
                self._held = []
                if self._is_out:
                    logger.info("RQ's jobs are being recorded again.")
                self._is_out = False
        if self._held:
            with suppress(RedisError):
                self._server.postpone(snapshots)

    @contextmanager
    def _tolerated(self) -> Iterator[None]:
        try:
            yield
        except StopIteration:
            pass
        except RedisError:
            self._maintenance.interrupt()
        except Exception as error:
            if not isinstance(error, Error):
                logger.exception("Recording RQ's jobs failed. It will be tried again.")
            elif not self._is_out:
                logger.warning("RQ's jobs cannot be recorded now (%s). They still run.", str(error).strip())
            self._is_out, self._has_caught_up = True, True
            self._database_due = monotonic() + TICK_SECONDS / 2
            self._maintenance.interrupt()
            with suppress(Error):
                connection.close()
        finally:
            reset_queries()

    def _is_abandoned(self) -> bool:
        """Whether RQ's process has gone, and its job's as well."""
        if os.getppid() == self._worker_pid:
            return False
        try:
            os.kill(((current := self._current) and current.pid) or self._worker_pid, 0)
        except OSError:
            return True
        return not (current and current.pid)

    def _stay_alive(self) -> None:
        """In a thread, so that waiting for the database is not taken for death."""
        left = EXIT_SECONDS / TICK_SECONDS * 2
        while left > 0:
            with suppress(RedisError):
                lifetime = max(setting("JOBS_LEASE_SECONDS"), 3 * TICK_SECONDS)
                self._server.redis.set(ALIVE + self._name, 1, px=int(lifetime * 1000))
            sleep(TICK_SECONDS / 2)
            left -= self._is_abandoned()
        os._exit(1)
