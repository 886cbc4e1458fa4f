"""The explorer's pages and bulk retry, beside other admins: `python -m benchmarks.explorer`.

Every request goes over HTTP to `manage.py serve`, with a logged-in session. Requests to the sites alternate,
so that a machine that drifts slows them alike. Times are medians.
"""

import argparse
import json
import statistics
import tempfile
import time
from contextlib import ExitStack
from http.client import HTTPConnection
from urllib.parse import urlencode

import psycopg
import redis
import rq

from benchmarks.history import COMMON, RARE
from benchmarks.stage import ROOT, benchmark_postgres, database_with_history
from tests.support.servers import Redis
from tests.support.site import Site

LIST_PAGES = {"list, first queue": "/jobs", "list, all queues": "/jobs?queue="}
PAGES = LIST_PAGES | {
    "list, page 40": "/jobs?queue=&page=40",
    "list, small queue": "/jobs?queue=reports",
    "list, waiting": "/jobs?queue=&status=waiting",
    "list, active": "/jobs?queue=&status=active",
    "list, completed": "/jobs?queue=mailers&status=completed",
    "list, failed": "/jobs?queue=&status=failed",
    "search, common word": f"/jobs?q={COMMON}",
    "search, rare word": f"/jobs?q={RARE}",
    "search, state and error": "/jobs?q=state:failed+AND+error:timeout+AND+updated:[-1d+TO+now]",
    "failures": "/jobs/failures",
    "queues and workers": "/jobs/queues",
    "schedules": "/jobs/schedules",
    "inspector": "/jobs/{job}",
}
# These have a time to meet on a million jobs, in milliseconds.
TIMED_PAGES = {
    "breakdown, all jobs": ("/jobs/breakdown?queue=", 150),
    "breakdown, failed": ("/jobs/breakdown?queue=&status=failed", 150),
    "breakdown, common word": (f"/jobs/breakdown?q={COMMON}", 150),
    "breakdown, rare word": (f"/jobs/breakdown?q={RARE}", 150),
    "breakdown, last day": ("/jobs/breakdown?q=handler:send_receipt+AND+created:[-1d+TO+now]", 150),
    "handlers, hour": ("/jobs/handlers", 50),
    "handlers, day": ("/jobs/handlers?window=1d", 50),
    "handlers, week": ("/jobs/handlers?window=1w", 50),
}
PAGES |= {name: path for name, (path, _) in TIMED_PAGES.items()}
PAGES["a handler's slowest"] = "/jobs?q=handler:send_receipt+AND+finished:[-1d+TO+now]&sort=duration"
WORKFLOW = """
from benchmarks.handlers import broken, noop
first = noop.enqueue()
parts = broken.using(after=[first]).enqueue_many((n,) for n in range({count}))
noop.using(after=parts).enqueue()
print(first.id)
"""
PEER_LIST = "/admin/django_tasks_database/dbtaskresult/"
PEER_REQUEUE = "/admin/django_rq/dashboard/queues/0/requeue-all/"
PEER_ROWS = """
    INSERT INTO django_tasks_database_dbtaskresult (
        id, status, enqueued_at, started_at, finished_at, args_kwargs, priority, task_path, worker_ids,
        queue_name, backend_name, run_after, exception_class_path, traceback)
    SELECT gen_random_uuid(), CASE WHEN n %% 25 = 0 THEN 'FAILED' ELSE 'SUCCESSFUL' END, at, at, at,
        jsonb_build_object('args', jsonb_build_array(n), 'kwargs', '{}'::jsonb), 0, 'shop.send_receipt', '[]',
        'default', 'default', '9999-01-01', '', ''
    FROM generate_series(%s, 1, -1) n, LATERAL (SELECT now() - n * interval '8.64 seconds') moment(at)
"""
LOG_IN = """
from django.contrib.auth.models import User
from django.test import Client, override_settings
client = Client()
with override_settings(AXES_ENABLED=False):
    client.force_login(User.objects.get(username="admin"))
print(client.cookies["sessionid"].value)
"""
CSRF_TOKEN = "x" * 32


class Browser:
    """A served site, and a session on it."""

    def __init__(self, stack, database_url, **env):
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        site = stack.enter_context(Site(folder, DATABASE_URL=database_url, PYTHONPATH=ROOT, **env))
        self.site = site
        self.database = stack.enter_context(psycopg.connect(database_url, autocommit=True))
        self.address = site.serve("--no-worker", WEB_CONCURRENCY=1).url.removeprefix("http://")
        session = site.run("shell", "--no-imports", "-c", LOG_IN).stdout.strip()
        self.headers = {
            "Cookie": f"sessionid={session}; csrftoken={CSRF_TOKEN}",
            "X-CSRFToken": CSRF_TOKEN,
            "Content-Type": "application/x-www-form-urlencoded",
        }

    def ask(self, path, form=None, refresh=False, expect=200):
        """The body of the answer, and the seconds that it took."""
        connection = HTTPConnection(self.address)
        headers = self.headers | ({"HX-Request": "true"} if refresh else {})
        began = time.perf_counter()
        connection.request("GET" if form is None else "POST", path, form and urlencode(form), headers)
        response = connection.getresponse()
        body = response.read().decode()
        took = time.perf_counter() - began
        connection.close()
        assert response.status == expect, f"{path} answered {response.status}"
        assert 'id="problem"' not in body, f"{path} refused its search"
        return body, took

    def one(self, statement):
        return self.database.execute(statement).fetchone()[0]


def medians_ms(requests, rounds):
    """Time each (browser, path, refresh) in turn. The first rounds warm the caches and do not count."""
    rows = [
        [site.ask(path, refresh=refresh)[1] for site, path, refresh in requests] for _ in range(rounds + 5)
    ]
    return [1000 * statistics.median(column) for column in zip(*rows[5:], strict=True)]


def verdict(met):
    return "met" if met else "MISSED"


def compare_lists(large, peer, rounds):
    for path in LIST_PAGES.values():
        assert "<tr id=" in large.ask(path)[0], f"{path} lists no jobs"
    requests = [(peer, PEER_LIST, False), *((large, path, False) for path in LIST_PAGES.values())]
    theirs, *ours = medians_ms(requests, rounds)
    print(f"\ndjango-tasks-db's admin list: {theirs:.0f} ms")
    for name, ms in zip(LIST_PAGES, ours, strict=True):
        print(f"{name}: {ms:.1f} ms, {theirs / ms:.1f}x as fast (target 10x: {verdict(theirs / ms >= 10)})")


def compare_sizes(sites, rounds):
    sizes = [site.one("SELECT count(*) FROM jobs_job") for site in sites]
    jobs = [site.one("SELECT id FROM jobs_job WHERE stored_state = 'failed' LIMIT 1") for site in sites]
    columns = f"{sizes[0]:>11,}{sizes[1]:>11,}{'growth':>8}"
    print(f"\n{'ms':26}{'whole page':>30}{'refresh':>30}\n{'':26}{columns}{columns}")
    growths = []
    for name, path in PAGES.items():
        pairs = list(zip(sites, jobs, strict=True))
        requests = [(site, path.format(job=job), refresh) for refresh in (False, True) for site, job in pairs]
        times = medians_ms(requests, rounds)
        cells = ""
        for small, large in (times[:2], times[2:]):
            growths.append(large / small)
            cells += f"{small:11.1f}{large:11.1f}{large / small:7.2f}x"
        print(f"{name:26}{cells}", flush=True)
    print(f"Worst growth: {max(growths):.2f}x (target 2x at most: {verdict(max(growths) <= 2)})")


def meet_times(site, rounds):
    print()
    times = medians_ms([(site, path, False) for path, _ in TIMED_PAGES.values()], rounds)
    for (name, (_, target)), ms in zip(TIMED_PAGES.items(), times, strict=True):
        print(f"{name}: {ms:.1f} ms (target {target} ms: {verdict(ms < target)})")


def draw_workflow(site, count):
    first = site.site.run(
        "shell", "--no-imports", "-c", WORKFLOW.format(count=count), timeout=600
    ).stdout.strip()
    site.database.execute("ANALYZE")
    picture, inspector = medians_ms([(site, f"/jobs/{path}{first}", False) for path in ("workflows/", "")], 5)
    print(f"\na workflow of {count:,} jobs: picture {picture:.0f} ms, Inspector {inspector:.0f} ms")


def bad_deploy(site, count):
    enqueue = f"from benchmarks.handlers import broken; broken.enqueue_many((n,) for n in range({count}))"
    site.run("shell", "-c", enqueue)
    site.run("jobs", "work", "--burst", "--queue", "deploy", JOBS_MODULES="benchmarks.handlers")


def retry_all(site, queue):
    """Select all failed jobs, confirm, and follow the steps to the end, as the page does. Returns jobs/s."""
    count = f"SELECT count(*) FROM jobs_job WHERE '{queue}' IN (queue, '') AND stored_state = "
    failed, ready = site.one(count + "'failed'"), site.one(count + "'ready'")
    # After a checkpoint, the first change to each page writes all of it to the log.
    site.database.execute("CHECKPOINT")
    body, seconds = site.ask(f"/jobs/matches/confirm?queue={queue}&status=failed&action=retry")
    while token := json.loads(body)["token"]:
        body, took = site.ask("/jobs/matches/step", {"token": token})
        seconds += took
    assert site.one(count + "'ready'") == ready + failed > 0
    return failed / seconds


def requeue_all(peer, redis_url, count):
    queue = rq.Queue(connection=redis.Redis.from_url(redis_url))
    queue.empty()
    with queue.connection.pipeline() as pipeline:
        for number in range(count):
            job = queue.create_job("builtins.int", args=(number,), status=rq.job.JobStatus.FAILED)
            queue.failed_job_registry.add(job, ttl=3600, pipeline=pipeline)
            job.save(pipeline=pipeline)
        pipeline.execute()
    _, seconds = peer.ask(PEER_REQUEUE, {"confirmed": "yes"}, expect=302)
    assert queue.count == count
    return count / seconds


def compare_retries(postgres, jobs, peer, redis_url):
    """Three rounds, each on a fresh copy of the history, of which one job in 25 has failed."""
    count, rounds = jobs // 25, []
    for _ in range(3):
        with ExitStack() as stack:
            site = Browser(stack, database_with_history(postgres, jobs))
            bad_deploy(site.site, count)
            rounds.append(
                (retry_all(site, "deploy"), retry_all(site, ""), requeue_all(peer, redis_url, count))
            )
    *ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(f"\ndjango-rq's requeue all, {count:,} jobs: {theirs:,.0f} jobs/s")
    for name, rate in zip(
        ("a bad deploy's failures", "failures scattered through history"), ours, strict=True
    ):
        ratio = f"{rate / theirs:.1f}x as fast (target 5x: {verdict(rate / theirs >= 5)})"
        print(f"retry all matching, {name}: {rate:,.0f} jobs/s, {ratio}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--jobs", type=int, default=1_000_000, help="the larger history; the other is a tenth"
    )
    parser.add_argument("--rounds", type=int, default=21)
    options = parser.parse_args()
    with ExitStack() as stack:
        postgres = stack.enter_context(benchmark_postgres())
        redis_url = stack.enter_context(Redis()).url
        sizes = options.jobs // 10, options.jobs
        urls = [database_with_history(postgres, size) for size in sizes]
        small, large = (Browser(stack, url) for url in urls)
        peer_settings = {"DJANGO_SETTINGS_MODULE": "benchmarks.explorer_peers", "REDIS_URL": redis_url}
        peer = Browser(stack, postgres.create_database(), **peer_settings)
        peer.database.execute(PEER_ROWS, [large.one("SELECT count(*) FROM jobs_job")])
        peer.database.execute("VACUUM ANALYZE")
        peer.database.execute("CHECKPOINT")
        compare_lists(large, peer, options.rounds)
        compare_sizes([small, large], options.rounds)
        meet_times(large, options.rounds)
        draw_workflow(large, min(100_000, options.jobs // 10))
        compare_retries(postgres, options.jobs, peer, redis_url)


if __name__ == "__main__":
    main()
