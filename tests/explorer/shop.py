"""Handlers, and quick ways to get their jobs into each state."""

import json
import logging
from datetime import timedelta

from django.utils import timezone

from jobs import current
from jobs.core.work import Outcome, Progress, Report
from jobs.declaring.handler import Handler
from jobs.declaring.registry import registry
from jobs.engine import leases
from jobs.engine.claim import Claimer
from jobs.engine.operate import Actor, act
from jobs.models import Job, Worker
from jobs.testing import run_jobs
from tests.engine.helpers import room

COLLEAGUE = Actor("colleague", "python")


def _charge(*args, error=None, **kwargs):
    logging.getLogger("shop").info("charging %s", kwargs.get("note"))
    if error:
        raise ValueError(error)
    return kwargs.get("reply")


def _sign_in(user, password):
    return json.loads("not JSON")


def _collect(page=None):
    """Spawns as many pages as its query says. Page 1 has a child of its own, and page 2 fails."""
    if page is None:
        for number in range(1, current().query["pages"] + 1):
            current().spawn(number)
        return
    current().set_provider_task_id(f"provider-{page}")
    if page == 1:
        current().spawn("appendix")
    if page == 2:
        raise LookupError("page 2 is gone")
    current().add_documents(10)


def _gather(page=None):
    if page is not None:
        return current().add_documents(10)
    for number in range(5):
        current().spawn(number)


def _report():
    current().progress(3, 4)


def _echo(api_key):
    logging.getLogger("shop").info("trying %s", api_key)
    raise ValueError(f"rejected {api_key}")


def _broken():
    raise OSError("the printer is on fire")


def _extract(parts):
    spawned = [charge.spawn(error=None if part else "the first part is torn") for part in range(parts)]
    collect.using(after=spawned).spawn()
    mail.using(after=spawned, when="failed").spawn()


charge = Handler(_charge, name="charge", queue="billing", max_attempts=1)
mail = Handler(_charge, name="mail", queue="mailers", max_attempts=1)
sign_in = Handler(_sign_in, name="sign_in", max_attempts=2)
collect = Handler(_collect, name="collect", max_attempts=1)
gather = Handler(_gather, name="gather")
report = Handler(_report, name="shop.accounting.monthly.tasks.build_quarterly_report")
echo = Handler(_echo, name="echo", max_attempts=1)
broken = Handler(_broken, name="broken", max_attempts=1)
extract = Handler(_extract, name="extract")
HANDLERS = charge, mail, sign_in, collect, gather, report, echo, broken, extract


def failed(count=1, error="card 17 was declined", handler=charge, **options):
    jobs = [handler.using(**options).enqueue(error=error) for _ in range(count)]
    run_jobs()
    return jobs


def completed(count=1, **options):
    return failed(count, error=None, **options)


def active(**options):
    job = charge.using(**options).enqueue()
    claim("billing")
    return job


def claim(queue):
    return Claimer("box:1", [queue], registry.handler_limits()).claim(room())


def show_progress(batch, *progress):
    outcome = Outcome("running", 0, 0, progress=Progress(*progress))
    leases.show_progress([Report(batch, work, outcome) for work in batch.work])


def delayed(**options):
    return charge.using(delay=3600, **options).enqueue()


def after(action, job):
    act(action, job.id, COLLEAGUE)
    return job


def live_worker(*handlers):
    now = timezone.now()
    times = {"started": now, "seen": now, "expires": now + timedelta(hours=1)}
    Worker.objects.create(name="box:1", host="box", pid=1, handlers=handlers, recurring={}, **times)


def states(jobs):
    found = dict(Job.objects.live("state").values_list("id", "state"))
    return [found[job.id] for job in jobs]
