"""Times every route of the REST API over HTTP with a key, on a small history and on a large one.

The key's user has the operator group, and is no superuser. Requests to the two servers take turns.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from http.client import HTTPConnection
from urllib.parse import urlsplit

from benchmarks.history import COMMON, WORDS
from benchmarks.stage import benchmark_postgres, database_with_history
from tests.support.site import Site

HANDLERS = "from jobs import job\n\njob(name='posted', queue='posted', api=True)(lambda number=0: None)\n"
OPERATOR = """
from django.contrib.auth.models import Group, User
User.objects.get_or_create(username="operator")[0].groups.set([Group.objects.get(name="Jobs operator")])
"""
START_WORK = """
from jobs.core.work import Limits, Room
from jobs.engine.claim import Claimer
batch = Claimer("bench", ["running"], {"posted": Limits()}).claim(lambda name: Room(6), 6)
print(*(work.job_id for work in batch.work))
"""
READS = f"""health schema dashboard queues/summary metrics jobs jobs?size=1000 jobs?track_total_hits=true
    jobs?state=failed&queue=mailers jobs?label={WORDS[100]} jobs?tag=eu&q={COMMON} jobs?from=9000
    work-items work-items?size=1000 work-items?state=failed work-items?queue=billing
    queues/collection/jobs/list queues/billing/jobs/list?states=failed queues/default/jobs/list?states=waiting
    queues/collection/jobs/list?offset=5000 handlers/summary handlers/summary?window=1w"""


class Server:
    def __init__(self, stack, url):
        self.site = stack.enter_context(
            Site(stack.enter_context(tempfile.TemporaryDirectory()), DATABASE_URL=url)
        )
        self.site.write_module("posted", HANDLERS)
        self.connection = HTTPConnection(urlsplit(self.site.serve("--no-worker").url).netloc)
        self.site.run("shell", "-c", OPERATOR)
        self.key = self.site.run("apikey", "operator").stdout.strip()
        self.times = defaultdict(list)
        self.last_used = 0

    def call(self, method, path, body=None, *, name=None):
        """With a name, the time is recorded under it."""
        if time.perf_counter() - self.last_used > 1:
            self.connection.close()  # The server drops a connection that has been idle.
        encoded, start = body and json.dumps(body).encode(), time.perf_counter()
        self.connection.request(method, f"/api/{path}", encoded, {"apikey": self.key})
        response = self.connection.getresponse()
        reply = response.read()
        self.last_used = time.perf_counter()
        assert response.status in (200, 201), (path, reply[:1000])
        if name:
            self.times[f"{method} {name}"].append((self.last_used - start) * 1000)
        return reply if path == "metrics" else json.loads(reply)

    def newest(self, query):
        return self.call("GET", f"jobs?size=1&q={query}")["records"][0]["job_id"]


def read(server):
    for path in READS.split():
        server.call("GET", path, name=path)
    for path in ("pipelines/jobs/search", "pipelines/work-items/search"):
        server.call("POST", path, {"query": {"size": 100}}, name=path)
    for query in ("", "state:failed", COMMON):
        server.call(
            "POST", "pipelines/jobs/facets", {"query": query}, name=f"pipelines/jobs/facets ({query})"
        )
    cursor = server.call("GET", "jobs?from=9000")["next"]
    server.call("GET", f"jobs?cursor={cursor}", name="jobs?cursor=")
    server.call("GET", f"jobs/{server.newest('state:failed')}", name="jobs/:id")


def act_on_one(server):
    def act(job_id, *actions):
        for action in actions:
            server.call("POST", f"jobs/{job_id}/{action}", name=f"jobs/:id/{action}")

    job_id = server.call("POST", "jobs", {"handler": "posted", "delay": 3600}, name="jobs")["job"]["job_id"]
    server.call("POST", f"jobs/{job_id}/reschedule", {"priority": 5}, name="jobs/:id/reschedule")
    after = server.call("POST", "jobs", {"handler": "posted", "after": [job_id]}, name="jobs (after)")["job"]
    server.call("GET", f"jobs/{after['job_id']}", name="jobs/:id (waiting)")
    debounced = {"handler": "posted", "unique_key": 1, "debounce": 3600}
    server.call("POST", "jobs", debounced, name="jobs (debounce)")
    act(job_id, "promote", "discard", "retry", "discard")
    server.call("POST", "queues/posted/dlq/retry", {"id": job_id}, name="queues/:q/dlq/retry")
    server.call("DELETE", f"jobs/{job_id}", name="jobs/:id")
    act(job_id, "delete")
    periodic = server.call("POST", "jobs", {"handler": "posted", "schedule": "@yearly"})["job"]["job_id"]
    act(periodic, "disable", "enable", "cancel")
    done = "state:succeeded%20AND%20queue:mailers"
    act(server.newest(done), "requeue")
    server.call(
        "POST",
        "queues/mailers/retry-completed",
        {"id": server.newest(done)},
        name="queues/:q/retry-completed",
    )
    for switch in ("pause", "resume"):
        server.call("POST", f"queues/posted/{switch}", name=f"queues/:q/{switch}")


def stop_running(server):
    server.call("POST", "jobs", [{"handler": "posted", "queue": "running"}] * 6)
    for number, job_id in enumerate(server.site.run("shell", "-v0", "-c", START_WORK).stdout.split()):
        action = ("fail", "move-to-wait")[number % 2]
        server.call("POST", f"jobs/{job_id}/{action}", name=f"jobs/:id/{action}")


def act_on_many(server):
    records = [{"handler": "posted", "args": [number], "label": "batch"} for number in range(10_000)]
    ids = [job["job_id"] for job in server.call("POST", "jobs", records, name="jobs (10,000)")["jobs"]]
    steps = [
        ("10,000 ids", {"action": "discard", "ids": ids}),
        (
            "10,000 matches, dry run",
            {"action": "retry", "query": "queue:posted AND state:discarded", "dry_run": True},
        ),
        ("10,000 matches", {"action": "cancel", "query": "label:batch AND state:discarded"}),
    ]
    for name, body in steps:
        assert server.call("POST", "jobs/bulk", body, name=f"jobs/bulk ({name})")["done"] == 10_000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, nargs=2, default=(10_000, 1_000_000), metavar=("SMALL", "LARGE"))
    parser.add_argument("--rounds", type=int, default=30)
    options = parser.parse_args()
    with ExitStack() as stack:
        postgres = stack.enter_context(benchmark_postgres())
        urls = [database_with_history(postgres, jobs) for jobs in options.jobs]
        servers = [Server(stack, url) for url in urls]
        for step, rounds in (
            (read, options.rounds),
            (act_on_one, options.rounds),
            (stop_running, 1),
            (act_on_many, 3),
        ):
            for server in servers * rounds:
                step(server)
        print(f"{'Median ms':56} {'small':>9} {'large':>9} {'ratio':>6}")
        for name in servers[0].times:
            small, large = (statistics.median(server.times[name]) for server in servers)
            print(f"{name:56} {small:9.1f} {large:9.1f} {large / small:6.2f}")


if __name__ == "__main__":
    main()
