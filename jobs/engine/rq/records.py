"""Brings the records of RQ's jobs in line with snapshots of them, whichever route those came by."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from uuid import UUID

from django.db import Error, IntegrityError

from jobs.core import values
from jobs.core.states import ENDED, RUNNING
from jobs.db import sql
from jobs.db.errors import is_contention, is_outage
from jobs.engine.rq import states as rq_states
from jobs.engine.rq.rows import Ended, insert, lock, remember, write
from jobs.engine.rq.snapshots import Snapshot, number_in
from jobs.engine.rq.states import Copy, Record

logger = logging.getLogger("jobs")
BATCH = 500


def add(snapshots: Sequence[Snapshot]) -> None:
    """`store` for jobs that were enqueued a moment ago: usually one statement."""
    now = datetime.now(UTC)
    records = [_new(snapshot, now) for snapshot in snapshots if rq_states.is_enqueued(snapshot)]
    if all(record.state not in ENDED and not record.runs for record in records):
        try:
            return insert(records, now)
        except IntegrityError:  # A worker was quicker.
            pass
    store(snapshots)


def store(snapshots: Sequence[Snapshot]) -> Ended:
    """Raises only if the database is unavailable. A snapshot that it refuses is logged, and left out."""
    ended: Ended = {}
    for start in range(0, len(snapshots), BATCH):
        batch = snapshots[start : start + BATCH]
        try:
            ended |= _store_despite_races(batch)
        except Exception as error:
            if isinstance(error, Error) and (is_outage(error) or is_contention(error)):
                raise
            if len(batch) == 1:
                logger.exception("RQ job %s could not be recorded.", values.shown(batch[0].rq_id))
            for snapshot in batch if len(batch) > 1 else ():
                ended |= store([snapshot])
    return ended


def _store_despite_races(snapshots: Sequence[Snapshot]) -> Ended:
    with suppress(IntegrityError):  # Someone else has just inserted one of them.
        return _store(snapshots)
    return _store(snapshots)


def _store(snapshots: Sequence[Snapshot]) -> Ended:
    with sql.atomic() as now:
        records = lock({snapshot.id for snapshot in snapshots}, snapshots)
        before = remember(records.values())
        first: dict[UUID, Snapshot] = {}
        for snapshot in snapshots:
            if record := records.get(snapshot.id):
                rq_states.apply(record, snapshot, now)
            elif snapshot.call and rq_states.is_enqueued(snapshot):
                records[snapshot.id], first[snapshot.id] = _new(snapshot, now), snapshot
        fresh = [records[id] for id in first]
        # A new job that has ended already is inserted as running, so that it ends as any other does.
        ending = {record.id for record in fresh if record.state in ENDED and not first[record.id].is_history}
        insert(fresh, now, as_running=ending)
        before |= remember(fresh)
        for record in fresh:
            record.call = record.meta = None
            if record.id in ending:
                before[record.id][0]["stored_state"] = RUNNING
        return write(records.values(), before, now)


def start(job_id: UUID, queue: str, attempt_id: UUID, runner: str) -> bool:
    """Note that a job is about to run, so that a flush cannot make it run twice. The rest is stored later.

    False if the job needs a closer look: it is unknown, running or ended, or its queue is paused.
    """
    statement = """
        UPDATE jobs_rqjob SET attempt_id = %s, runner = %s
        WHERE id = %s AND is_unfinished AND attempt_id IS NULL
            AND NOT EXISTS (SELECT 1 FROM jobs_pausedqueue WHERE name = %s)
        RETURNING 1
    """
    return bool(sql.run(statement, [attempt_id, runner, job_id, queue], prepare=True))


def _new(snapshot: Snapshot, now: datetime) -> Record:
    record = Record(Copy(snapshot.id, snapshot.server, {}), snapshot.rq_id, snapshot.queue)
    record.max_attempts = min(number_in(snapshot.fields or {}, "retries_left") + 1, values.MAX_ATTEMPTS)
    rq_states.apply(record, snapshot, now)
    return record
