"""Changes RQ's jobs in Redis as RQ itself would, but without loading them, which would open their pickles."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from time import time

import rq
from redis.client import Pipeline
from rq import registry
from rq.group import Group
from rq.results import Result
from rq.utils import utcformat

from jobs.engine.rq.redis import Server
from jobs.engine.rq.snapshots import Fields, text_in
from jobs.engine.rq.states import Record

Command = tuple[str | bytes | float, ...]
REGISTRIES: dict[str, type[registry.BaseRegistry]] = {
    "deferred": registry.DeferredJobRegistry,
    "scheduled": registry.ScheduledJobRegistry,
    "finished": registry.FinishedJobRegistry,
    "failed": registry.FailedJobRegistry,
    "stopped": registry.FailedJobRegistry,
    "canceled": registry.CanceledJobRegistry,
}
# ARGV holds, for each job: its key, the status and creation time expected, and its commands with lengths.
_IF_UNCHANGED = """
local done, at = {}, 1
while at <= #ARGV do
    local job = redis.call('HMGET', ARGV[at], 'status', 'created_at')
    local unchanged = (job[2] or '') == ARGV[at + 2] and (not job[2] or job[1] == ARGV[at + 1])
    local commands = tonumber(ARGV[at + 3])
    at = at + 4
    for _ = 1, commands do
        local length = tonumber(ARGV[at])
        if unchanged then redis.call(unpack(ARGV, at + 1, at + length)) end
        at = at + length + 1
    end
    done[#done + 1] = unchanged and 1 or 0
end
return done
"""


class Commands:
    """Collects changes to many jobs. Each is made only if its job is still as it was last seen."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self._queue = cache(server.queue)
        self._arguments: list[str | bytes | float] = []
        self._rate_limits: dict[str, int] = {}

    def add(self, record: Record, expected: Fields | None, commands: Sequence[Command]) -> None:
        """`expected` is the hash that has the job's id, or None if none should."""
        status, created = (expected["status"], expected["created_at"]) if expected else ("", "")
        self._arguments += self._key(record), status, created, len(commands)
        for command in commands:
            self._arguments += len(command), *command

    def send(self, pipeline: Pipeline) -> None:
        """Adds one command, whose reply says for each job whether its change was made."""
        pipeline.eval(_IF_UNCHANGED, 0, *self._arguments)

    def admit_rate_limited(self) -> None:
        """Call once they have been sent. RQ has had `RateLimit` since 3.0."""
        for key, concurrency in self._rate_limits.items():
            from rq.rate_limit import RateLimitRegistry

            RateLimitRegistry(key, self.server.redis).acquire_and_enqueue(concurrency)

    def save(self, record: Record, fields: Fields) -> list[Command]:
        key = self._key(record)
        pairs = (part.encode("latin-1") for pair in fields.items() for part in pair)
        return [("DEL", key), ("HSET", key, *pairs), *self._in_group(record, "SADD")]

    def enqueue(self, record: Record, fields: Fields) -> list[Command]:
        queue = self._queue(record.queue)
        fields = enqueued_now() | fields | {"status": "queued"}
        place: list[Command] = [("RPUSH", queue.key, record.rq_id)]
        if limit := self._rate_limit(record):
            fields["status"] = "rate_limited"
            place = [
                ("SADD", limit.rl_keys_key, limit.key),
                ("HSET", limit.config_key, "concurrency", self._rate_limits[limit.key]),
                ("ZADD", limit.rate_limited_key, time(), record.rq_id),
            ]
        return [*self.save(record, fields), *self._announce(record), *place]

    def schedule(self, record: Record, at: float) -> list[Command]:
        saved = self.save(record, record.copy.fields | {"status": "scheduled"})
        return [*saved, *self._announce(record), self._register(record, "scheduled", int(at))]

    def defer(self, record: Record, unmet: Sequence[str]) -> list[Command]:
        job = self._job(record)
        return [
            *self.save(record, record.copy.fields),
            *self._announce(record),
            ("SADD", job.dependencies_key, *dependencies(record)),
            *(("SADD", job.dependents_key_for(rq_id), job.id) for rq_id in unmet),
            self._register(record, "deferred", int(time())),
        ]

    def keep_as_ended(self, record: Record, status: str) -> list[Command]:
        saved = self.save(record, record.copy.fields | {"status": status})
        return [*saved, self._register(record, status, "+inf")]

    def expire(self, record: Record, at: float | None) -> list[Command]:
        return [("PEXPIREAT", self._key(record), int(at * 1000))] if at else []

    def take_out(self, record: Record, fields: Fields) -> list[Command]:
        """Out of its queue or registry, and out of the way of the jobs that it waits for."""
        status, job = fields["status"], self._job(record)
        queue = self._queue(text_in(fields, "origin") or record.queue)
        commands: list[Command] = [
            ("SREM", job.dependents_key_for(id), job.id) for id in dependencies(record)
        ]
        if status == "queued":
            commands.append(("LREM", queue.key, 1, job.id))
        elif status in REGISTRIES:
            commands.append(("ZREM", REGISTRIES[status].key_template.format(queue.name), job.id))
        if limit := self._rate_limit(record):
            commands += ("ZREM", limit.rate_limited_key, job.id), ("ZREM", limit.allowed_key, job.id)
        return commands

    def unlist(self, record: Record) -> list[Command]:
        """A registry may still list a job that has ended and expired."""
        keys = (
            REGISTRIES[status].key_template.format(record.queue)
            for status in ("finished", "failed", "canceled")
        )
        return [("ZREM", key, record.rq_id) for key in keys]

    def cancel(self, record: Record) -> list[Command]:
        marked: Command = ("HSET", self._key(record), "status", "canceled")
        return [marked, self._register(record, "canceled", int(time()))]

    def delete(self, record: Record) -> list[Command]:
        job = self._job(record)
        keys = job.key, job.dependents_key, job.dependencies_key, Result.get_key(job.id)
        return [("DEL", *keys), *self._in_group(record, "SREM")]

    def _key(self, record: Record) -> str:
        return self.server.job_class.key_for(record.rq_id)

    def _job(self, record: Record) -> rq.job.Job:
        """An empty job, for the names of its keys."""
        return self.server.job_class(record.rq_id, connection=self.server.redis)

    def _announce(self, record: Record) -> list[Command]:
        queue = self._queue(record.queue)
        return [("SADD", queue.redis_queues_keys, queue.key)]

    def _register(self, record: Record, status: str, score: int | str) -> Command:
        return "ZADD", REGISTRIES[status].key_template.format(record.queue), score, record.rq_id

    def _in_group(self, record: Record, command: str) -> list[Command]:
        if not (name := text_in(record.copy.fields, "group_id")):
            return []
        listed: list[Command] = [("SADD", Group.REDIS_GROUP_KEY, name)] if command == "SADD" else []
        return [*listed, (command, Group.get_key(name), record.rq_id)]

    def _rate_limit(self, record: Record) -> "rq.rate_limit.RateLimitRegistry | None":
        if not (key := text_in(record.copy.fields, "rate_limit_key")):
            return None
        from rq.rate_limit import RateLimitRegistry

        self._rate_limits[key] = int(record.copy.fields["rate_limit_concurrency"])
        return RateLimitRegistry(key, self.server.redis)


def enqueued_now() -> Fields:
    return {"enqueued_at": utcformat(datetime.now(UTC))}


def dependencies(record: Record) -> list[str]:
    return list(json.loads(record.copy.fields.get("dependency_ids") or "[]"))
