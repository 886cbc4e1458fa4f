"""The ready-made site on a database of its own, which this process fills and real workers drain."""

import os
import tempfile
import time
from contextlib import contextmanager

import django
import psutil
from django.apps import apps
from django.core.management import call_command
from django.db import connection, transaction
from django.db.models import Max, Min
from django.utils import timezone

from benchmarks.handlers import noop
from benchmarks.stage import ROOT
from tests.support.site import Site
from tests.support.waiting import wait_until

STARTED = "started, serving"


@contextmanager
def installation(database_url, **env):
    """Models can be imported only inside this. The first one fixes all settings but the database's name."""
    env |= {"JOBS_MODULES": "benchmarks.handlers", "DATABASE_URL": database_url}
    with tempfile.TemporaryDirectory() as folder, Installation(folder, PYTHONPATH=ROOT, **env) as site:
        if not apps.ready:
            os.environ.update(site.environment(DJANGO_SETTINGS_MODULE="jobs.site.settings"))
            django.setup()
        connection.settings_dict["NAME"] = database_url.rpartition("/")[2]
        call_command("migrate", verbosity=0, skip_checks=True)
        try:
            yield site
        finally:
            connection.close()


class Installation(Site):
    @contextmanager
    def workers(self, count=1, command=("jobs", "work"), **env):
        started = [self.start(*command, **env) for _ in range(count)]
        for worker in started:
            worker.wait_for_log(STARTED)
        yield started
        for worker in started:
            worker.stop()


def fill(count, handler=noop, **options):
    for start in range(0, count, 10_000):
        handler.using(**options).enqueue_many([()] * min(10_000, count - start))


@contextmanager
def paused(*queues):
    """Workers see all that is enqueued inside this at once."""
    from jobs.engine import pauses
    from jobs.engine.operate import Actor

    for queue in queues:
        pauses.pause(queue, Actor("benchmark", "python"))
    yield
    with transaction.atomic():
        for queue in queues:
            pauses.resume(queue)


def succeeded():
    from jobs.stats import counts

    return counts.lifetime().completed


def jobs_since(moment):
    from jobs.models import Job

    return Job.objects.filter(created__gte=moment)


def wait_for(jobs, goal):
    """Until these jobs have ended. That query is slow, so first wait for `goal` successes in all."""
    wait_until(lambda: succeeded() >= goal, timeout=900, interval=0.1)
    wait_until(lambda: not jobs.filter(finished=None).exists(), timeout=900, interval=0.25)


def rate_of(jobs):
    """Jobs a second, from the end of the first until the last was stored."""
    span = jobs.aggregate(first=Min("finished"), last=Max("updated"))
    return jobs.count() / (span["last"] - span["first"]).total_seconds()


def drain_rate(count, enqueue=None, queues=("default",)):
    """The rate at which running workers finish `count` jobs: those that `enqueue` adds, or empty ones."""
    jobs, goal = jobs_since(timezone.now()), succeeded() + count
    with paused(*queues):
        enqueue() if enqueue else fill(count, queue=queues[0])
    wait_for(jobs, goal)
    return rate_of(jobs)


def family(process):
    return [psutil.Process(process.pid), *process.children()]


def megabytes(process, kind="pss"):
    """Of a command and all its processes. PSS counts a shared page once."""
    return sum(getattr(member.memory_full_info(), kind) for member in family(process)) / 2**20


def share_of_a_core(processes, seconds):
    def used():
        return sum(sum(process.cpu_times()[:2]) for process in processes if process.is_running())

    before = used()
    time.sleep(seconds)
    return (used() - before) / seconds
