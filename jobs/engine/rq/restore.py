"""Puts back the waiting jobs that Redis has lost."""

from collections.abc import Collection, Sequence
from datetime import datetime
from uuid import UUID

from redis import WatchError

from jobs.core.states import CANCELLED, DISCARDED, FAILED, NOT_READY, SCHEDULED, SUCCEEDED, WAITING
from jobs.db import sql
from jobs.engine.rq import rows as rq_rows
from jobs.engine.rq import states as rq_states
from jobs.engine.rq.commands import Command, Commands, dependencies
from jobs.engine.rq.redis import Server
from jobs.engine.rq.states import Record
from jobs.models import History, Job
from jobs.models.rq_job import RQJob


def restore(server: Server, ids: Collection[UUID]) -> int:
    """Returns how many went back. Their rows stay locked until they have, so that none can start twice."""
    with sql.atomic() as now:
        records = rq_rows.lock(ids)
        before = rq_rows.remember(records.values())
        with server.redis.pipeline() as pipeline:
            server.ask_for_mark(pipeline)
            mark, clock = server.read_mark(pipeline.execute())
        lost = [record for record in records.values() if record.state in WAITING and record.copy.mark != mark]
        lost = [record for record in lost if not record.copy.attempt_id]
        latest = _latest(server, {record.rq_id for record in lost})
        plain: list[Record] = []
        deferred: list[Record] = []
        for record in lost:
            if latest.get(record.rq_id, (record.id,))[0] != record.id:
                _discard(record, "its id was given to another job", now)
            elif record.copy.expires and record.copy.expires <= clock:
                _discard(record, "its ttl ran out", now)
            else:
                (deferred if record.state == NOT_READY else plain).append(record)
        restored = _put_back(server, plain)
        restored += [record for record in deferred if _put_back_deferred(server, record)]
        rq_rows.write(records.values(), before, now)
        note = {"action": "restore", "note": "Redis had lost it", "at": now} | rq_rows.RQ_ITSELF
        sql.insert(sql.Rows(History, [{"job_id": record.id} for record in restored], note))
    return len(restored)


def _discard(record: Record, reason: str, now: datetime) -> None:
    record.event = "discard", reason
    rq_states.move(record, DISCARDED, now)


def _latest(server: Server, rq_ids: Collection[str]) -> dict[str, tuple[UUID, str]]:
    """The id and state of the newest job that each of RQ's ids has been given to on this server."""
    jobs = list(Job.objects.filter(rq_job_id__in=rq_ids).values_list("id", "rq_job_id", "stored_state"))
    names = dict(RQJob.objects.filter(id__in=sql.among([id for id, *_ in jobs])).values_list("id", "server"))
    here = {name for name in set(names.values()) if server.holds(name)}
    return {str(rq_id): (id, state) for id, rq_id, state in sorted(jobs) if names.get(id) in here}


def _put_back(server: Server, records: Sequence[Record]) -> list[Record]:
    commands = Commands(server)
    for record in records:
        if record.state == SCHEDULED and record.copy.run_at:
            steps = commands.schedule(record, record.copy.run_at)
        else:
            steps = commands.enqueue(record, record.copy.fields)
        commands.add(record, None, steps + commands.expire(record, record.copy.expires))
    with server.redis.pipeline() as pipeline:
        server.ask_for_mark(pipeline)
        commands.send(pipeline)
        replies = pipeline.execute()
    commands.admit_rate_limited()
    restored = [record for record, is_done in zip(records, replies[-1], strict=True) if is_done]
    for record in restored:
        record.copy.status = "scheduled" if record.state == SCHEDULED else "queued"
        record.copy.mark, record.copy.seen = server.read_mark(replies)
    return restored


def _put_back_deferred(server: Server, record: Record) -> bool:
    """RQ takes a missing job for one that has succeeded. So this waits for any that is not back yet."""
    rq_ids = dependencies(record)
    keys = [server.job_class.key_for(rq_id) for rq_id in rq_ids]
    met = (
        ("finished", "failed")
        if record.copy.fields.get("allow_dependency_failures") == "1"
        else ("finished",)
    )
    commands, unmet = Commands(server), []
    with server.redis.pipeline() as pipeline:
        if keys:
            pipeline.watch(*keys)
        recorded = _latest(server, rq_ids)
        for rq_id, key in zip(rq_ids, keys, strict=True):
            status, created = pipeline.hmget(key, "status", "created_at")
            job_id, state = recorded.get(rq_id, (None, SUCCEEDED))
            if created:
                unmet += [] if status.decode() in met else [rq_id]
            elif state == SUCCEEDED or (state == FAILED and "failed" in met):
                continue
            elif job_id and state in (FAILED, CANCELLED, DISCARDED):
                unmet.append(rq_id)
                if state == FAILED:  # It goes back as well, so that retrying it releases this job.
                    failed = rq_rows.lock([job_id])[job_id]
                    commands.add(failed, None, commands.keep_as_ended(failed, "failed"))
            else:
                return False
        steps: list[Command] = (
            commands.defer(record, unmet) if unmet else commands.enqueue(record, record.copy.fields)
        )
        commands.add(record, None, steps + commands.expire(record, record.copy.expires))
        pipeline.multi()
        server.ask_for_mark(pipeline)
        commands.send(pipeline)
        try:
            replies = pipeline.execute()
        except WatchError:  # One of them has moved on. The next round sees where to.
            return False
    commands.admit_rate_limited()
    if is_done := bool(replies[-1][-1]):
        record.copy.status = "deferred"  # If it was enqueued, the next round notices.
        record.copy.mark, record.copy.seen = server.read_mark(replies)
    return is_done
