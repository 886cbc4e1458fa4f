"""A program for django-rq that returns all that it can observe. It knows nothing of Jobs Explorer."""

from datetime import UTC, datetime, timedelta

import django_rq
from django.db import transaction
from rq import Callback, Repeat, Retry
from rq.exceptions import DuplicateJobError, InvalidJobOperation
from rq.job import Dependency, Job

from tests.rq import tasks

REGISTRIES = ("started", "finished", "failed", "deferred", "scheduled", "canceled")
FAR_AWAY = datetime(2100, 1, 1, tzinfo=UTC)


def run(work):
    """`work` runs a worker on the queues that it is given, until they are empty."""
    queue, low = django_rq.get_queue(), django_rq.get_queue("low-priority")
    seen = {}
    callbacks = {"on_success": Callback(tasks.on_success), "on_failure": Callback(tasks.on_failure)}

    plain = queue.enqueue(tasks.add, 1, 2, job_id="plain", meta={"a": 1}, **callbacks)
    queue.enqueue("tests.rq.tasks.chatty", "Ada", job_id="by-path", description="Greeting", at_front=True)
    queue.enqueue(tasks.Mailer().send, "a@example.com", "token", job_id="method", result_ttl=-1)
    queue.enqueue(tasks.later, [1], job_id="coroutine", result_ttl=0)
    failing = queue.enqueue(tasks.flaky, "fails", 1, job_id="fails", failure_ttl=100, **callbacks)
    queue.enqueue(tasks.flaky, "retried", 1, job_id="retried", retry=Retry(max=2))
    queue.enqueue(tasks.flaky, "retried-later", 1, job_id="retried-later", retry=Retry(max=2, interval=3600))
    queue.enqueue(tasks.ask_again, "asks", 1, job_id="asks")
    queue.enqueue(tasks.note, "repeats", job_id="repeats", repeat=Repeat(times=1))
    queue.enqueue(tasks.die, "dies", job_id="dies", **callbacks)
    queue.enqueue(tasks.nap, "slow", 30, job_id="slow", job_timeout=1)
    queue.enqueue("no.such.function", job_id="missing")
    queue.enqueue(tasks.note, "after", job_id="after", depends_on=plain)
    queue.enqueue(tasks.note, "blocked", job_id="blocked", depends_on=failing)
    low.enqueue(tasks.note, "anyway", job_id="anyway", depends_on=Dependency([failing], allow_failure=True))
    low.enqueue_at(FAR_AWAY, tasks.nothing, job_id="far")
    low.enqueue_in(timedelta(seconds=-1), tasks.note, "due", job_id="due")
    low.enqueue_many([low.prepare_data(tasks.note, [f"many-{n}"], job_id=f"many-{n}") for n in range(2)])
    django_rq.job("low-priority", ttl=1000)(tasks.add).delay(3, 4, job_id="delayed")
    django_rq.get_queue(is_async=False).enqueue(tasks.add, 5, 6, job_id="inline", **callbacks)
    queue.enqueue(tasks.nothing, job_id="cancelled").cancel()
    queue.enqueue(tasks.nothing, job_id="deleted").delete()

    with transaction.atomic():
        seen["in a transaction"] = queue.enqueue(tasks.note, "committed", job_id="committed"), queue.job_ids
    with queue.connection.pipeline() as pipeline:
        queue.enqueue(tasks.nothing, job_id="piped", pipeline=pipeline)
        seen["replies"] = pipeline.execute()
    for name, mistake in {
        "duplicate": lambda: queue.enqueue(tasks.nothing, job_id="plain", unique=True),
        "cancelled twice": lambda: queue.fetch_job("cancelled").cancel(),
        "not failed": plain.requeue,
    }.items():
        try:
            mistake()
        except (DuplicateJobError, InvalidJobOperation) as error:
            seen[name] = repr(error)

    seen["before"] = observe(queue, low)
    work("default", "low-priority")
    seen["after"] = observe(queue, low)
    fetched = Job.fetch("fails", connection=queue.connection)
    seen["RQ's own class"] = fetched == failing, failing == fetched, fetched in queue.failed_job_registry
    queue.failed_job_registry.requeue(fetched)
    work("default")
    low.enqueue(tasks.nothing, job_id="emptied")
    seen["emptied"] = low.empty()
    seen["at last"] = observe(queue, low)
    return seen


def observe(*queues):
    redis = queues[0].connection
    seen = {"ran": tasks.notes()}
    for queue in queues:
        seen[queue.name] = queue.job_ids
        for name in REGISTRIES:
            seen[queue.name, name] = sorted(getattr(queue, f"{name}_job_registry").get_job_ids())
    for key in redis.keys("rq:job:*"):
        if redis.type(key) == b"set":
            seen[key] = redis.smembers(key)
            continue
        job = Job.fetch(key.decode().removeprefix("rq:job:"), connection=redis)
        changing = (b"_at", b"heartbeat", b"worker_name")
        fields = redis.hgetall(key).items()
        seen[key] = (
            {name: bool(value) if name.endswith(changing) else value for name, value in fields},
            redis.ttl(key) > 0,
            [(each.type, repr(each.return_value), last_line(each.exc_string)) for each in job.results()],
        )
    return seen


def last_line(text):
    return text and text.strip().splitlines()[-1]
