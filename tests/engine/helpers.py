from collections import Counter
from datetime import UTC, datetime, timedelta

from jobs.core.work import Outcome, Report, Room
from jobs.declaring.registry import registry
from jobs.engine.claim import MAX_BATCH, Claimer
from jobs.engine.operate import Actor
from jobs.engine.settle import settle
from jobs.models import Job, Lease
from jobs.stats import counts

OPERATOR = Actor("operator", "python")


def claim(share=1.0, queues=None, **options):
    """By default, one item. A `share` of 0 takes all that is ready."""
    return Claimer("test", queues, registry.handler_limits()).claim(room(share), **options)


def room(share=1.0):
    return lambda handler: Room(MAX_BATCH, share or 1 / MAX_BATCH)


def expire(*batches):
    leases = Lease.objects.filter(id__in=[batch.lease for batch in batches]) if batches else Lease.objects
    leases.update(expires=datetime.now(UTC) - timedelta(seconds=1))


def finish(batch, kind="succeeded", **details):
    reports = [Report(batch, work, Outcome(kind, 0, 0, **details)) for work in batch.work]
    return settle(reports, registry.handler_limits()).ended


def claim_all(**options):
    """As a worker with a slot for everything would."""
    return Claimer("test", None, registry.handler_limits()).claim(lambda handler: Room(MAX_BATCH), **options)


def job_ids(batch):
    return [work.job_id for work in batch.work] if batch else []


def finish_job(batch, job, kind="succeeded", **details):
    reports = [
        Report(batch, work, Outcome(kind, 0, 0, **details)) for work in batch.work if work.job_id == job.id
    ]
    assert reports
    return settle(reports, registry.handler_limits())


def states(*jobs):
    return [fresh(job).state for job in jobs]


def fresh(job):
    return Job.objects.live().get(id=job.id)


def item_states(job):
    return Counter(job.work_items.live().values_list("state", flat=True))


def assert_counts_are_exact():
    real = Counter(Job.objects.live().values_list("queue", "state"))
    kept = {(queue, state): n for queue, states in counts.by_queue().items() for state, n in states.items()}
    assert kept == real
