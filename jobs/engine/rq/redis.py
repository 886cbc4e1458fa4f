"""Reads RQ's jobs from Redis as raw bytes. Nothing here opens a pickle, or touches the database."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from typing import Any

import msgspec
import rq
from django.conf import settings
from django.core.signals import setting_changed
from django.dispatch import receiver
from django_rq import get_connection
from django_rq.jobs import get_job_class
from django_rq.queues import get_queue_class
from redis import Redis, ResponseError
from redis.client import Pipeline
from rq.registry import ScheduledJobRegistry

from jobs.engine.rq.snapshots import Fields, Ref, Snapshot, number_in, record_id, text_in, time_in

PREFIX = "rq:jobs-explorer:"
# A random value that lasts as long as Redis keeps its data.
MARK = PREFIX + "mark"
# Snapshots that could not be stored when they were taken.
BACKLOG = PREFIX + "backlog"


class Server:
    """One Redis database that holds RQ's jobs."""

    def __init__(self, connection: Redis, job_class: type[rq.job.Job] | None = None) -> None:
        self.redis: Any = connection
        self.job_class = job_class or get_job_class()
        self.address = _address(connection)

    @classmethod
    def named(cls, name: str) -> "Server | None":
        """The server that `name_for` gave this name, if the settings say how to reach it."""
        if _address_of_queue(name):
            return cls(get_connection(name))
        known = (queue for queue in configured_queues() if _address_of_queue(queue) == name)
        return next((cls(get_connection(queue)) for queue in known), None)

    def name_for(self, queue: str) -> str:
        """The queue's name where possible, so that jobs follow the settings to a new Redis."""
        return queue if self.holds(queue) else self.address

    def holds(self, name: str) -> bool:
        return self.address in (name, _address_of_queue(name))

    def queue(self, name: str) -> rq.Queue:
        """A queue for its keys and registries."""
        config = settings.RQ_QUEUES[name] if _address_of_queue(name) else None
        return get_queue_class(config)(name, connection=self.redis, job_class=self.job_class)

    def look(self, refs: Sequence[Ref]) -> list[Snapshot]:
        """A snapshot for each job, except those that have neither an `id` nor a hash."""
        if not refs:
            return []
        with self.redis.pipeline() as pipeline:
            self.ask(pipeline, refs)
            snapshots = self.read(refs, pipeline.execute())
        asked = {ref.rq_id: ref.queue for ref in refs}
        # A job that has moved to another queue has its time in that queue's registry.
        moved = [
            each.ref for each in snapshots if each.status == "scheduled" and each.queue != asked[each.rq_id]
        ]
        again = {each.id: each for each in self.look(moved)}
        return [again.get(each.id, each) for each in snapshots]

    def ask(self, pipeline: Pipeline, refs: Sequence[Ref], known: Mapping[str, Fields] = {}) -> None:
        """Add the commands whose replies `read` takes. `known` has queued jobs' hashes, by RQ's id."""
        self.ask_for_mark(pipeline)
        for ref in refs:
            if ref.rq_id not in known:
                key = self.job_class.key_for(ref.rq_id)
                pipeline.hgetall(key)
                pipeline.pttl(key)
                pipeline.zscore(ScheduledJobRegistry.key_template.format(ref.queue), ref.rq_id)

    def ask_for_mark(self, pipeline: Pipeline) -> None:
        pipeline.execute_command("SETNX", MARK, secrets.token_hex(8))
        pipeline.execute_command("GET", MARK)
        pipeline.execute_command("TIME")

    def read_mark(self, replies: Sequence[Any]) -> tuple[str, float]:
        """Redis's mark and its clock."""
        _, mark, (seconds, microseconds) = replies[:3]
        return mark.decode(), seconds + microseconds / 1e6

    def read(
        self, refs: Sequence[Ref], replies: Sequence[Any], known: Mapping[str, Fields] = {}
    ) -> list[Snapshot]:
        mark, seen = self.read_mark(replies)
        snapshots, rest = [], iter(replies[3:])
        for ref in refs:
            if fields := known.get(ref.rq_id):
                ttl, run_at = 1000 * number_in(fields, "ttl"), None
            else:
                raw, ttl, run_at = islice(rest, 3)
                fields = {name.decode("latin-1"): value.decode("latin-1") for name, value in raw.items()}
            # After a flush, a running job's heartbeat makes a hash with nothing else in it.
            created = time_in(fields, "created_at") if "data" in fields else None
            holder = record_id(ref.rq_id, created) if created else None
            if holder and ref.id in (None, holder):
                queue = text_in(fields, "origin") or ref.queue
                expires = seen + ttl / 1000 if ttl > 0 else None
                name = self.name_for(queue)
                snapshots.append(
                    Snapshot(holder, ref.rq_id, queue, name, seen, mark, fields, run_at, expires)
                )
            elif ref.id:
                name, is_replaced = self.name_for(ref.queue), holder is not None
                snapshots.append(
                    Snapshot(ref.id, ref.rq_id, ref.queue, name, seen, mark, is_removed=is_replaced)
                )
        return snapshots

    def mark(self) -> str:
        with self.redis.pipeline() as pipeline:
            self.ask_for_mark(pipeline)
            return self.read_mark(pipeline.execute())[0]

    def notice_restart(self) -> None:
        """Change the mark if Redis has restarted or failed over, since its data may then be an older copy."""
        try:
            process = self.redis.info("server").get("run_id")
        except ResponseError:  # Some hosts disable INFO.
            return
        previous = self.redis.getset(PREFIX + "process", str(process))
        if previous and previous.decode() != str(process):
            self.redis.delete(MARK)

    def postpone(self, snapshots: Sequence[Snapshot]) -> None:
        """Leave these for a worker to store."""
        with self.redis.pipeline() as pipeline:
            for snapshot in snapshots:
                pipeline.xadd(BACKLOG, {"snapshot": msgspec.json.encode(snapshot)})
            pipeline.execute()

    def backlog(self, size: int) -> Iterator[list[Snapshot]]:
        """Each batch leaves Redis when the next is asked for."""
        while entries := self.redis.xrange(BACKLOG, count=size):
            yield [msgspec.json.decode(entry[b"snapshot"], type=Snapshot) for _, entry in entries]
            self.redis.xdel(BACKLOG, *(entry_id for entry_id, _ in entries))


def configured_queues() -> list[str]:
    return list(getattr(settings, "RQ_QUEUES", ()))


def _address(connection: Redis) -> str:
    pool = connection.connection_pool
    options = pool.connection_kwargs
    place = getattr(pool, "service_name", None) or options.get("path")
    place = place or f"{options.get('host', 'localhost')}:{options.get('port', 6379)}"
    return f"{place}/{options.get('db') or 0}"


@cache
def _address_of_queue(name: str) -> str | None:
    if not getattr(settings, "RQ_QUEUES", None):
        return None
    try:
        return _address(get_connection(name))
    except Exception:  # It is not there, or django-rq cannot use its settings either.
        return None


@receiver(setting_changed)
def _forget_addresses(**_: object) -> None:
    _address_of_queue.cache_clear()
