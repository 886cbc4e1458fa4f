"""Real workers, started in any of the three ways, and what tests need to know about them."""

import re
from datetime import timedelta

import psutil
from django.utils import timezone

from jobs.engine.operate import Actor
from jobs.models import Attempt, Job, Lease, WorkItem
from tests.support.waiting import wait_until

WAYS = ("work", "rqworker", "rqworker-pool")
OPERATOR = Actor("operator", "python")
STARTED = "started, serving"


class Fleet:
    def __init__(self, site, way, redis_url):
        self.site = site
        self.way = way
        self.redis_url = redis_url

    def launch(self, *options, way=None, size=1, lease=None, **env):
        """Start `size` workers under one command, without waiting for them."""
        way = way or self.way
        if way == "rqworker" and size > 1:
            way = "rqworker-pool"
        command = {
            "work": ["jobs", "work", "--processes", size],
            "rqworker": ["rqworker", "default"],
            "rqworker-pool": ["rqworker-pool", "default", "--num-workers", size],
        }[way]
        env.setdefault("REDIS_URL", None if way == "work" else self.redis_url)
        if way != "work":  # The checks import every view, which slows each start.
            command.append("--skip-checks")
        return self.site.start(*command, *options, JOBS_LEASE_SECONDS=lease, **env)

    def start(self, *options, size=1, **keywords):
        process = self.launch(*options, size=size, **keywords)
        process.wait_for_log(STARTED, size)
        return process

    def wait_until_gone(self):
        wait_until(lambda: not self.site.survivors(), message=lambda: f"orphans: {self.site.survivors()}")


def supervisor_of(entry):
    """The worker whose handler wrote this entry. The watchdog is between them."""
    return psutil.Process(entry.pid).parent().parent()


def supervisor_pids(process):
    return [int(pid) for pid in re.findall(rf":(\d+):\w+ {STARTED}", process.log)]


def wait_for_death(*entries):
    def is_alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    # Far less than the default lease, which would also end a handler.
    wait_until(lambda: not any(is_alive(entry.pid) for entry in entries), 15, f"the end of {entries}")


def fresh(job):
    return Job.objects.live().get(id=job.id)


def wait_for_state(state, *jobs):
    others = Job.objects.live("state").filter(id__in=[job.id for job in jobs]).exclude(state=state)
    wait_until(
        lambda: not others.exists(),
        message=lambda: f"{state}, not {list(others.values_list('handler', 'state', 'error')[:5])}",
    )


def wait_until_let_go():
    wait_until(lambda: not WorkItem.stored.filter(lease__isnull=False).exists())


def outcomes(job):
    """Of the attempts that left a record, which a silent success does not."""
    return list(Attempt.objects.filter(job_id=job.id).order_by("started").values_list("outcome", flat=True))


def expire_leases(*jobs):
    """Spares a test the wait for the leases that cover these jobs, or for every lease."""
    leases = Lease.objects.all()
    if jobs:
        leases = leases.filter(
            id__in=WorkItem.objects.filter(job_id__in=[job.id for job in jobs]).values("lease")
        )
    assert leases.update(expires=timezone.now() - timedelta(seconds=1))


def hurry_rescues_until(condition):
    """Spares a test the wait for the leases of each worker that dies meanwhile."""

    def expire_and_look():
        dead = [
            each.id for each in Lease.objects.all() if not psutil.pid_exists(int(each.worker.split(":")[1]))
        ]
        Lease.objects.filter(id__in=dead).update(expires=timezone.now())
        return condition()

    wait_until(expire_and_look, 90, interval=0.1)
