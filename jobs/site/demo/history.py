"""A day of history. The jobs really run, here and now; then their times are moved into the past."""

import logging
import random
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from django.db.models import DateTimeField, F, Q, QuerySet

from jobs.core.states import FAILED, SUCCEEDED
from jobs.core.work import Ending
from jobs.engine import pauses
from jobs.engine.operate import Actor, act
from jobs.models import Attempt, History, Job, Step, Throughput, WorkItem
from jobs.models.counts import EndedBatch, HandlerStats
from jobs.site.demo import tasks, webhooks, workload
from jobs.stats import counts
from jobs.testing import run_jobs

OPERATOR = Actor("demo", "python")


def make() -> None:
    chance = random.Random(1)
    # Denser towards now, so that the last hour's chart is as full as the day's.
    ages = {workload.any_job(chance): 1400 * chance.random() ** 1.6 + 2 for _ in range(300)}
    ages |= {workload.workflow(chance): minutes for minutes in (12, 95, 610)}
    # One of its parts fails, so it raises its alert and its last job still waits.
    ages[workload.workflow(chance, workload.REMOVED_MODULES[0])] = 18
    for minutes in range(6, 400, 40):
        ages |= dict.fromkeys(webhooks.publish_order(chance), minutes)
    _run_to_the_end()
    with _bad_release():
        burst = {"label": "spring-sale", "tags": ["eu", "release-2.4"]}
        ages |= {workload.receipt(chance, "CHF", **burst): chance.uniform(25, 40) for _ in range(32)}
        _run_to_the_end()
    for job, minutes in ages.items():
        _move_back(job, timedelta(minutes=minutes))
    _record_endings_again()
    _add_every_other_state(chance)


@contextmanager
def _bad_release() -> Iterator[None]:
    """For a while, one currency was missing. That is fixed now, so retrying these failures works."""
    sign = tasks.CURRENCY_SIGNS.pop("CHF")
    yield
    tasks.CURRENCY_SIGNS["CHF"] = sign


def _run_to_the_end() -> None:
    """Run what is waiting, and its retries without their delays."""
    [stderr] = logging.getLogger().handlers
    stderr.setLevel(logging.CRITICAL)  # these failures are not news
    run_jobs(delayed=True)
    stderr.setLevel(logging.NOTSET)


def _move_back(job: Job, age: timedelta) -> None:
    """With the jobs that it spawned."""
    jobs = Job.objects.filter(Q(id=job.id) | Q(workflow_id=job.id))
    jobs.update(preferred_start_time=F("created"))
    for manager in (WorkItem.stored, Attempt.objects, History.objects, Step.objects):
        _shift(manager.filter(job_id__in=jobs.values("id")), age)
    _shift(jobs, age)


def _shift(rows: QuerySet[Any], age: timedelta) -> None:
    times = [field.name for field in rows.model._meta.fields if isinstance(field, DateTimeField)]
    rows.update(**{name: F(name) - age for name in times})


def _record_endings_again() -> None:
    """The charts have every job ending just now."""
    for model in (EndedBatch, HandlerStats, Throughput):
        model.objects.all().delete()
    for job in Job.objects.filter(stored_state__in=(SUCCEEDED, FAILED)):
        if job.finished and (started := job.stored_started):
            ran, waited = (job.finished - started).total_seconds(), (started - job.created).total_seconds()
            ending = Ending(job.queue, job.handler, job.stored_state == SUCCEEDED, ran, waited)
            counts.record_endings([ending], job.finished)
    counts.fold()


def _add_every_other_state(chance: random.Random) -> None:
    workload.collection(chance, job_name="collect_every_minute", schedule="* * * * *", max_documents=200)
    weekly = workload.collection(chance, job_name="collect_on_mondays", schedule="0 6 * * 1")
    act("disable", weekly.id, OPERATOR)
    for actions in ([], ["discard"], ["discard"], ["cancel"], ["cancel", "delete"]):
        held = workload.receipt(chance, "EUR", label="needs-approval", ready=False)
        for action in actions:
            act(action, held.id, OPERATOR)
    pauses.pause("backfill", OPERATOR)
    backfill = tasks.count_words.using(queue="backfill", label="backfill", priority="low")
    backfill.enqueue_many((module,) for module in workload.MODULES[:6])
