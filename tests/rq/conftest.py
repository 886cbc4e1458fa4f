import contextlib
import os
import signal

import django_rq
import psutil
import pytest

from jobs.engine.operate import Actor
from jobs.models import Job
from jobs.worker.processes import fork, on_stop_signal
from jobs.worker.rq import delivery, maintenance, recorder, rounds
from jobs.worker.rq.recording import RecordingWorker
from tests.support.waiting import wait_until

OURS = {
    "WORKER_CLASS": "jobs.worker.rq.Worker",
    "QUEUE_CLASS": "jobs.worker.rq.Queue",
    "JOB_CLASS": "jobs.worker.rq.Job",
}
ME = Actor("tester", "python")


@pytest.fixture
def project(transactional_db, settings, redis_url, tmp_path, monkeypatch):
    """A django-rq project with our classes, in this process."""
    settings.RQ = OURS
    settings.RQ_QUEUES = {
        "default": {"URL": redis_url},
        "low-priority": {"URL": redis_url},
        "netbox_dns.sync": {"URL": redis_url.removesuffix("0") + "1"},
    }
    settings.JOBS_LEASE_SECONDS = 1
    monkeypatch.setenv("RQ_LEDGER", str(tmp_path / "ledger"))
    monkeypatch.setattr(delivery, "_resting_until", 0)
    monkeypatch.setattr(maintenance, "GRACE_SECONDS", 0.6)
    monkeypatch.setattr(recorder, "TICK_SECONDS", 0.2)
    monkeypatch.setattr(rounds, "SHARE", 0.5)
    return settings


@pytest.fixture
def queue(project):
    return django_rq.get_queue()


class Workers:
    """RQ's side of our worker, in forked processes, which start far sooner than `manage.py` does."""

    def __init__(self):
        self.processes = []
        self.descendants = set()

    def start(self, *queues, worker_class=RecordingWorker, serializer=None, **options):
        def work():
            on_stop_signal(signal.SIG_DFL)
            os.setpgrp()
            worker = django_rq.get_worker(*queues, worker_class=worker_class, serializer=serializer)
            worker.unsubscribe = lambda: None  # RQ's own can wait a minute for its listening thread.
            worker.work(**options)

        self.processes.append(fork(work))
        return self.processes[-1]

    def drain(self, *queues, **options):
        process = self.start(*queues, burst=True, **options)
        process.join(30)
        assert process.exitcode == 0

    def kill(self, process, alone=False):
        family = []
        with contextlib.suppress(psutil.Error):
            family = psutil.Process(process.pid).children(recursive=True) if process.is_alive() else []
        self.descendants.update(family)
        process.kill()
        for member in () if alone else family:
            with contextlib.suppress(psutil.Error):
                member.kill()
        process.join()

    def close(self):
        for process in self.processes:
            self.kill(process)
        for member in self.descendants:
            with contextlib.suppress(psutil.Error):
                member.kill()


@pytest.fixture
def workers(project):
    with contextlib.closing(Workers()) as workers:
        yield workers


def record_of(job):
    """The newest record of an RQ job, or of its id."""
    return Job.objects.live().filter(rq_job_id=getattr(job, "id", job)).order_by("created").last()


def wait_for(job, state):
    def reached():
        return (record := record_of(job)) and record.state == state and record

    return wait_until(reached, message=lambda: f"{(record := record_of(job)) and record.state}, not {state}")
