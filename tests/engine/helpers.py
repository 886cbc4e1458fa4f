from collections import Counter

from jobs.core.work import Outcome
from jobs.declaring.registry import registry
from jobs.engine.claim import Claimer
from jobs.engine.operate import Actor
from jobs.engine.settle import settle
from jobs.models import Job
from jobs.stats import counts

OPERATOR = Actor("operator", "python")


def claim(share=1.0, queues=None, **options):
    return Claimer("test", queues, registry.limits()).claim(lambda handler: share, **options)


def finish(batch, kind="succeeded", **details):
    return settle(batch, [(work, Outcome(kind, 0, 0, **details)) for work in batch.work])


def fresh(job):
    return Job.objects.live().get(id=job.id)


def item_states(job):
    return Counter(job.work_items.live().values_list("state", flat=True))


def assert_counts_are_exact():
    real = Counter(Job.objects.live().values_list("queue", "state"))
    kept = {(queue, state): n for queue, states in counts.by_queue().items() for state, n in states.items()}
    assert kept == real
