"""Times searches over HTTP with a key, newest 100, on a small history and one ten times as large.

With --opensearch, the same queries also go to OpenSearch holding the large history. Requests to the
servers take turns, so that all see the same machine.
"""

import argparse
import json
import math
import statistics
import tempfile
import time
from contextlib import ExitStack
from http.client import HTTPConnection
from urllib.parse import urlsplit

from benchmarks.history import ABSENT, COMMON, MIDDLING, RARE, WORDS
from benchmarks.opensearch import OpenSearch
from benchmarks.stage import benchmark_postgres, database_with_history
from tests.support.site import Site

# Each kind of query, and how OpenSearch writes it if differently.
KINDS = {
    "all": ("", None),
    "common word": (COMMON, None),
    "middling word": (MIDDLING, None),
    "rare word": (RARE, None),
    "infix": (f"*{MIDDLING[1:-1]}*", None),
    "OR with AND": (f"({COMMON} OR {MIDDLING}) AND data_source:video_posts", None),
    "state with dates": (
        "state:failed AND updated:[-30d TO -1d]",
        "state:failed AND updated:[now-30d TO now-1d]",
    ),
    "number range": ("document_count:[100 TO 1000]", None),
}
ABSENT_KINDS = {
    "absent word": (ABSENT, None),
    "absent label": (f"label:{ABSENT}", None),
    "absent error": (f"error:{ABSENT}", None),
}
WIDE_QUERIES = [
    *(f"label:{WORDS[rank]}" for rank in (0, 100, 5000)),
    *("ar", "qq", f"-{COMMON}", "NOT state:succeeded", "state:waiting", "label:null", "tags:priority"),
    *("handler:erase_account", "queue:billing", "error:memoryerror", f"query.keywords:{RARE}", "attempts:>5"),
    *("created:[-9d TO -8d]", "finished:[-9d TO -8d]", f"{COMMON} AND created:[-9d TO -8d]"),
    *(f"{RARE} OR error:memoryerror", "state:failed AND error:timeout AND updated:[-1h TO now]"),
]
WIDE_SORTS = """created job_id state queue handler error label tags job_name priority query attempts started
    preferred_start_time query_from work_item_id finished job_type data_source document_count"""
JOBS, WORK_ITEMS = "/api/pipelines/jobs/search", "/api/pipelines/work-items/search"


class Client:
    """One connection, kept open if the server allows."""

    def __init__(self, port, **headers):
        self.connection = HTTPConnection("127.0.0.1", port)
        self.headers = {"Content-Type": "application/json", **headers}

    def send(self, path, body=None):
        """The milliseconds until the last byte, and the reply."""
        encoded = body and json.dumps(body).encode()
        start = time.perf_counter()
        self.connection.request("POST" if body else "GET", path, encoded, self.headers)
        response = self.connection.getresponse()
        reply = response.read()
        elapsed = (time.perf_counter() - start) * 1000
        assert response.status == 200, reply[:1000]
        return elapsed, reply

    def every_job(self):
        cursor = ""
        while cursor is not None:
            page = json.loads(self.send(f"/api/jobs?size=1000&sort=created&order=ASC&cursor={cursor}")[1])
            self.connection.close()  # A server drops a connection that has been idle.
            yield page["records"]
            cursor = page["next"]


def serve(stack, database_url):
    site = stack.enter_context(
        Site(stack.enter_context(tempfile.TemporaryDirectory()), DATABASE_URL=database_url)
    )
    server = site.serve("--no-worker")
    user = "User.objects.get_or_create(username='bench', is_superuser=True)"
    site.run("shell", "-c", f"from django.contrib.auth.models import User; {user}")
    return Client(urlsplit(server.url).port, apikey=site.run("apikey", "bench").stdout.strip())


def race(requests, rounds, seconds=3):
    """The median time and the reply of each (client, path, body). The first third only warms up."""
    for client, _, _ in requests:
        client.connection.close()
    times, deadline = [], time.monotonic() + seconds
    while len(times) < 3 or (len(times) < rounds and time.monotonic() < deadline):
        results = []
        for client, path, body in requests:
            if times and sum(times[-1]) > 1000:
                client.connection.close()
            results.append(client.send(path, body))
        times.append([elapsed for elapsed, _ in results])
    medians = [statistics.median(column) for column in zip(*times[len(times) // 3 :], strict=True)]
    return medians, [json.loads(reply) for _, reply in results]


def row(name, times):
    small, large, *peer = times
    against = f"{peer[0]:11.1f} {large / peer[0]:6.2f}" if peer else ""
    print(f"{name[:56]:56} {small:9.1f} {large:9.1f} {large / small:6.2f} {against}", flush=True)


def compare(kinds, clients, opensearch, rounds):
    results = []
    for name, (text, theirs) in kinds.items():
        requests = [(client, JOBS, {"query": {"query": text}}) for client in clients]
        if opensearch:
            requests.append((opensearch, *OpenSearch.search(theirs or text)))
        times, replies = race(requests, rounds)
        if opensearch:
            ours = {record["job_id"] for record in replies[1]["records"]}
            found = {hit["_source"]["job_id"] for hit in replies[2]["hits"]["hits"]}
            # It keeps times to the millisecond, so the two may differ at the edge of a page or a range.
            assert len(ours ^ found) <= 4, f"OpenSearch finds other jobs for {text!r}"
        row(f"{name} ({replies[1]['count']} found)", times)
        results.append(times)
    return [math.exp(statistics.fmean(map(math.log, column))) for column in zip(*results, strict=True)]


def go_wide(clients):
    some = ("", COMMON, RARE, f"-{COMMON}", "state:failed", "error:timeout")
    cases = [(text, JOBS, {"query": text}) for text in WIDE_QUERIES]
    cases += [(f"sort by {field}", JOBS, {"sort": [{"field": field}]}) for field in WIDE_SORTS.split()]
    cases += [(f"total of {text or 'all'}", JOBS, {"query": text, "track_total_hits": True}) for text in some]
    cases += [(f"from 9,000 in {text or 'all'}", JOBS, {"query": text, "from": 9000}) for text in some[:2]]
    cases += [("from 100,000 in all", JOBS, {"from": 100_000})]
    cases += [(f"work items: {text or 'all'}", WORK_ITEMS, {"query": text}) for text in (*some, ABSENT)]
    for name, path, search in cases:
        row(name, race([(client, path, {"query": search}) for client in clients], rounds=15, seconds=1)[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1_000_000, help="in the large history")
    parser.add_argument("--opensearch", metavar="FOLDER", help="its conda environment, made if missing")
    parser.add_argument("--rounds", type=int, default=150)
    parser.add_argument("--no-wide", action="store_true", help="leave out sorts, totals and odd queries")
    options = parser.parse_args()
    with ExitStack() as stack:
        postgres = stack.enter_context(benchmark_postgres())
        urls = [database_with_history(postgres, jobs) for jobs in (options.jobs // 10, options.jobs)]
        clients, peer = [serve(stack, url) for url in urls], None
        if options.opensearch:
            opensearch = stack.enter_context(OpenSearch(options.opensearch))
            opensearch.load(clients[1].every_job())
            peer = Client(opensearch.port)
            for text, theirs in list(KINDS.values()) * 300:  # Its JVM compiles as it goes.
                peer.send(*OpenSearch.search(theirs or text))
        print(
            f"{'Median ms':56} {'small':>9} {'large':>9} {'ratio':>6} {' OpenSearch  ratio' if peer else ''}"
        )
        row("GEOMETRIC MEAN of these eight", compare(KINDS, clients, peer, options.rounds))
        compare(ABSENT_KINDS, clients, peer, options.rounds)
        if not options.no_wide:
            go_wide(clients)


if __name__ == "__main__":
    main()
