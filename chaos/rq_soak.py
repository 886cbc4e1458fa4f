"""RQ's own jobs under flushes, restarts and kills: python -m chaos.rq_soak.

At the end every job has ended, none has run more often than its Retry allows, each that failed
says why, and those that were removed have not run.
"""

import argparse
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from datetime import timedelta

import django
import psutil
from rq import Retry, Worker
from rq.command import send_kill_horse_command

from tests.rq import tasks
from tests.rq.processes import Project
from tests.support.servers import Postgres, Redis
from tests.support.waiting import wait_until

WORKERS = 2


class Soak:
    def __init__(self, site, redis, postgres, seed):
        self.site, self.redis, self.postgres = site, redis, postgres
        self.random = random.Random(seed)
        self.workers = [self.start_worker() for _ in range(WORKERS)]
        # By RQ id, how many times each job may run.
        self.allowed = {}
        self.faults = Counter()

    def start_worker(self):
        return self.site.start("rqworker", "default", "low-priority", "--with-scheduler")

    def enqueue(self):
        import django_rq

        queue = django_rq.get_queue(self.random.choice(["default", "low-priority"]))
        key, retries = f"job-{len(self.allowed)}", self.random.choice([0, 0, 2])
        options = {
            "args": (key, self.random.choice([0, 0, 0.05, 0.3])),
            "job_id": key,
            "retry": Retry(max=retries, interval=self.random.choice([0, 1])) if retries else None,
            "result_ttl": self.random.choice([0, 500]),
        }
        kind = self.random.choice(["now", "now", "now", "later", "after", "removed"])
        if kind == "removed":
            queue.enqueue_in(timedelta(seconds=5), tasks.nap, **options).delete()
        elif kind == "later":
            queue.enqueue_in(timedelta(seconds=2), tasks.nap, **options)
        elif kind == "after" and self.allowed:
            queue.enqueue(tasks.nap, depends_on=next(reversed(self.allowed)), **options)
        else:
            queue.enqueue(tasks.nap, **options)
        self.allowed[key] = 0 if kind == "removed" else retries + 1

    def strike(self):
        faults = self.flush, self.restart_redis, self.kill_horse, self.kill_worker, self.kill_machine
        fault = self.random.choice([*faults, self.restart_database])
        self.faults[fault.__name__] += 1
        fault()

    def flush(self):
        self.redis.flush()

    def restart_redis(self):
        self.redis.restart(crash=True)

    def restart_database(self):
        """Jobs go on meanwhile. Redis is then their only copy, so it is spared until the records catch up."""
        from jobs.models import Job

        self.postgres.stop(crash=True)
        for _ in range(5):
            self.enqueue()
        self.postgres.start()
        django.db.connection.close()
        expected = {key for key, allowed in self.allowed.items() if allowed}
        wait_until(lambda: expected <= set(Job.objects.values_list("rq_job_id", flat=True)), 90)

    def kill_horse(self):
        import django_rq

        connection = django_rq.get_connection()
        for worker in Worker.all(connection):
            if worker.get_state() == "busy":
                send_kill_horse_command(connection, worker.name)

    def kill_worker(self, with_descendants=False):
        worker = self.workers.pop(0)
        descendants = worker.children() if with_descendants and worker.poll() is None else []
        worker.stop(signal.SIGKILL)
        for process in descendants:
            with suppress(psutil.Error):
                process.kill()
        self.workers.append(self.start_worker())

    def kill_machine(self):
        self.kill_worker(with_descendants=True)
        self.flush()

    def is_settled(self):
        """A job that waits for one that failed or was removed waits for ever, as it does in RQ."""
        from jobs.models import Job

        states = dict(Job.objects.values_list("rq_job_id", "stored_state"))
        return not any(
            state in ("ready", "running", "scheduled")
            or (state == "notReady" and states.get(f"job-{int(key[4:]) - 1}") == "succeeded")
            for key, state in states.items()
        )

    def problems(self):
        from jobs.models import Attempt, Job

        runs = Counter(tasks.notes())
        records = {job.rq_job_id: job for job in Job.objects.live()}
        for key, allowed in self.allowed.items():
            if (job := records.get(key)) is None:
                yield from [f"{key} has no record"] * bool(allowed or runs[key])
            elif runs[key] > allowed:
                yield f"{key} ran {runs[key]} times, and may run {allowed}"
            elif job.state == "succeeded" and not runs[f"{key}-done"]:
                yield f"{key} succeeded without running to its end"
            elif job.state == "failed" and not Attempt.objects.filter(job_id=job.id, error__gt="").exists():
                yield f"{key} failed, and does not say why"
            elif job.state not in (("succeeded", "failed", "notReady") if allowed else ("discarded",)):
                yield f"{key} is {job.stored_state}"
        print(f"{len(records)} RQ jobs: {dict(Counter(job.state for job in records.values()))}")
        print(f"Faults: {dict(self.faults)}")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args(argv)
    with (
        Postgres(durable=True) as postgres,
        Redis() as redis,
        tempfile.TemporaryDirectory() as folder,
        Project(folder, postgres.url, redis.url) as site,
    ):
        site.run("migrate")
        names = "DJANGO_SETTINGS_MODULE", "DATABASE_URL", "REDIS_URL", "RQ_LEDGER"
        os.environ.update({name: site.env[name] for name in names})
        django.setup()
        soak = Soak(site, redis, postgres, options.seed)
        end = time.monotonic() + options.seconds
        while time.monotonic() < end:
            for _ in range(soak.random.randrange(10, 40)):
                soak.enqueue()
                time.sleep(0.1)
            soak.strike()
        with suppress(AssertionError):  # The audit says which have not.
            wait_until(soak.is_settled, 120, interval=0.5)
        problems = list(soak.problems())
        django.db.connection.close()
    print(*problems, f"Seed {options.seed}: {len(problems)} problems", sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
