"""The actions on jobs that RQ runs. Each changes the real job in Redis, and its record with it."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, Protocol
from uuid import UUID, uuid4

from redis import RedisError
from rq.command import PUBSUB_CHANNEL_TEMPLATE

from jobs.core.states import CANCELLED, DISCARDED, ENDED, FAILED, READY, RUNNING
from jobs.db import sql
from jobs.engine.actions import ACTIONS, Action
from jobs.engine.items import FAILED_BY_HAND
from jobs.engine.rq import rows as rq_rows
from jobs.engine.rq import states as rq_states
from jobs.engine.rq.commands import Command, Commands, enqueued_now
from jobs.engine.rq.redis import Server
from jobs.engine.rq.snapshots import Fields, Ref, Run, Snapshot, number_in, text_in
from jobs.engine.rq.states import STATES, Record
from jobs.errors import Refused
from jobs.models import Attempt
from jobs.models.rq_job import RQJob

TRIES = 3
UNREACHABLE = "its Redis cannot be reached"
STOPPED_AS = {"fail": FAILED, "cancel": CANCELLED, "discard": DISCARDED}


class Identified(Protocol):
    id: UUID


class Target(NamedTuple):
    record: Record
    # The job that has its id in Redis now, which may be another.
    holder: Snapshot | None

    @property
    def held(self) -> Fields | None:
        return self.holder.fields if self.holder else None

    @property
    def fields(self) -> Fields | None:
        """Its own hash, if Redis has it."""
        return self.holder.fields if self.holder and self.holder.id == self.record.id else None

    @property
    def is_running(self) -> bool:
        return bool(self.record.copy.attempt_id or (self.fields and self.fields["status"] == "started"))


def refusals(action: Action, jobs: Sequence[Identified], states: Mapping[UUID, str]) -> dict[UUID, str]:
    """Why the action cannot be done, for those of these locked jobs whose state allows it."""
    reasons: dict[UUID, str] = {}
    for name, server, records in _by_server(rq_rows.lock([job.id for job in jobs]).values()):
        if server is None:
            # Nothing is left of an imported job but its record, which may end or go.
            if name and action.name != "delete":
                reasons |= {record.id: "its Redis is not in RQ_QUEUES" for record in records}
            elif action.name not in ("delete", "cancel"):
                reasons |= {record.id: "it is an imported RQ job, kept only as history" for record in records}
            continue
        try:
            targets = _targets(server, records)
        except RedisError:
            reasons |= {record.id: UNREACHABLE for record in records}
            continue
        claimed: set[str] = set()
        for target in reversed(targets):
            if reason := _refusal(action, target, target.record.rq_id in claimed):
                reasons[target.record.id] = reason
            else:
                claimed.add(target.record.rq_id)
    return reasons


def _refusal(action: Action, target: Target, is_id_claimed: bool) -> str | None:
    record, holder = target
    state = STATES.get(holder.status) if holder else None
    if action.revives:
        if record.state == RUNNING:
            return "RQ cannot put back a job that is running: fail it, then retry it"
        if is_id_claimed or (holder and not target.fields and state not in ENDED):
            return f"another job has the RQ id {record.rq_id} and has not ended"
        if target.is_running:
            return "RQ is still running it"
        if holder and state not in ENDED and holder.fields != record.copy.fields:
            return f"RQ already has it as {holder.status}"
    elif action.name == "promote" and holder and not target.fields:
        return f"another job now has the RQ id {record.rq_id}"
    elif action.name in ("promote", "discard") and target.is_running:
        return "it has just started"
    elif target.fields and state in ENDED and record.state not in ENDED:
        return f"RQ already has it as {target.fields['status']}"
    elif action.name == "promote" and state == READY:
        return "RQ has already queued it"
    elif (
        action.name == "delete"
        and target.fields
        and target.fields != record.copy.fields
        and state not in ENDED
    ):
        return f"RQ has it as {target.fields['status']}"
    return None


def perform(action: Action, jobs: Sequence[Identified], now: datetime) -> None:
    records = rq_rows.lock([job.id for job in jobs])
    before = rq_rows.remember(records.values())
    for _, server, alike in _by_server(records.values()):
        try:
            if server:
                targets = _targets(server, alike)
                for _ in range(TRIES):  # RQ may move a job between the look and the change.
                    if missed := _change(action, server, targets, now):
                        targets = [
                            each for each in _targets(server, missed) if not _refusal(action, each, False)
                        ]
                    if not missed or not targets:
                        break
            elif action.name == "cancel":
                for record in alike:
                    rq_states.move(record, CANCELLED, now)
        except RedisError as error:
            raise Refused(f"RQ's jobs could not be {action.past}: Redis cannot be reached.") from error
    if action.name == "delete":
        RQJob.objects.filter(id__in=sql.among(records)).delete()
    else:
        rq_rows.write(records.values(), before, now)


def remove(jobs: Sequence[Identified], now: datetime) -> None:
    """For `Job.delete`: stop these locked jobs, and take them out of Redis."""
    perform(ACTIONS["cancel"], jobs, now)
    perform(ACTIONS["delete"], jobs, now)


def _change(action: Action, server: Server, targets: Sequence[Target], now: datetime) -> list[Record]:
    """Returns those that RQ moved first."""
    commands, missed = Commands(server), []
    for target in targets:
        commands.add(target.record, target.held, _steps(action, commands, target))
    refs = [target.record.ref for target in targets]
    with server.redis.pipeline() as pipeline:
        commands.send(pipeline)
        server.ask(pipeline, refs)
        done, *replies = pipeline.execute()
    commands.admit_rate_limited()
    for target, is_done, snapshot in zip(targets, done, server.read(refs, replies), strict=True):
        record = target.record
        is_stopped = action.name in ("fail", "cancel") and (target.is_running or snapshot.status == "started")
        if not is_done and not is_stopped:
            missed.append(record)
        elif action.name != "delete":
            if is_stopped:
                _stop(server, record, snapshot, FAILED_BY_HAND if action.name == "fail" else None, now)
            elif action.revives:
                rq_states.move(record, READY, now)
            state = record.state
            rq_states.apply(record, snapshot, now)
            if action.name in STOPPED_AS:  # RQ has one word for these.
                record.state, record.event = state, None
                rq_states.move(record, STOPPED_AS[action.name], now)
    return missed


def _steps(action: Action, commands: Commands, target: Target) -> list[Command]:
    record, held = target.record, target.held
    if action.revives or action.name == "promote":
        fields = (target.fields or record.copy.fields) | enqueued_now()
        if action.revives:
            fields = fields | {"started_at": "", "ended_at": "", "worker_name": "", "number_of_retries": "0"}
            if "retries_left" in fields:
                fields["retries_left"] = str(record.max_attempts - 1)
        lifetime = number_in(fields, "ttl")
        expires = datetime.now().timestamp() + lifetime if lifetime > 0 else None
        taken_out = commands.take_out(record, held) if held else commands.unlist(record)
        return [*taken_out, *commands.enqueue(record, fields), *commands.expire(record, expires)]
    if not target.fields or (target.fields["status"] == "started" and action.name != "delete"):
        return []
    last = commands.delete(record) if action.name == "delete" else commands.cancel(record)
    return [*commands.take_out(record, target.fields), *last]


def _stop(server: Server, record: Record, snapshot: Snapshot, error: str | None, now: datetime) -> None:
    """Tell RQ's worker to kill the job's process, and end the attempt here at once."""
    attempt_id = record.copy.attempt_id or uuid4()
    stored = Attempt.objects.filter(id=attempt_id).values_list("worker", flat=True).first()
    worker = text_in(snapshot.fields or {}, "worker_name") or stored
    command = json.dumps({"command": "stop-job", "job_id": record.rq_id})
    is_heard = server.redis.publish(PUBSUB_CHANNEL_TEMPLATE % worker, command)
    if snapshot.status == "started" and not is_heard:  # Else RQ would retry it, once it missed the worker.
        commands = Commands(server)
        commands.add(record, snapshot.fields, commands.keep_as_ended(record, "stopped"))
        with server.redis.pipeline() as pipeline:
            commands.send(pipeline)
            pipeline.execute()
    run = Run(Attempt.STOPPED, record.started or now, now, attempt_id, worker, error=error)
    rq_states.take_run(record, run, now)


def _by_server(records: Collection[Record]) -> Iterator[tuple[str, Server | None, list[Record]]]:
    """Queues that share a Redis come together, since they share its ids."""
    named = {
        name: Server.named(name) if name else None for name in {record.copy.server for record in records}
    }
    groups = defaultdict(list)
    for record in records:
        server = named[record.copy.server]
        groups[server.address if server else record.copy.server].append(record)
    for name, alike in groups.items():
        yield name, named[alike[0].copy.server], alike


def _targets(server: Server, records: Sequence[Record]) -> list[Target]:
    holders = server.look([Ref(None, record.rq_id, record.queue) for record in records])
    by_id = {holder.rq_id: holder for holder in holders}
    return [Target(record, by_id.get(record.rq_id)) for record in records]
