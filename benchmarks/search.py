"""Times searches over HTTP with a key, newest 100, on a small history and one ten times as large.

With --opensearch, the same queries also go to OpenSearch holding the large history. Requests to the
servers take turns, so that all see the same machine. Name parts to time only those, and --match to
choose among their rows.
"""

import argparse
import json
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
ODD_QUERIES = [
    *(f"label:{WORDS[rank]}" for rank in (0, 100, 5000)),
    *(f"-{COMMON}", "NOT state:succeeded", "state:waiting", "label:null", "tags:priority"),
    *("handler:erase_account", "queue:billing", "error:memoryerror", f"query.keywords:{RARE}", "attempts:>5"),
    *("created:[-9d TO -8d]", "finished:[-9d TO -8d]", f"{COMMON} AND created:[-9d TO -8d]"),
    *(f"{RARE} OR error:memoryerror", "state:failed AND error:timeout AND updated:[-1h TO now]"),
]
SORTS = """created job_id state queue handler error error_kind label tags job_name priority query attempts
    started finished duration preferred_start_time query_from work_item_id job_type data_source
    organization_id document_count max_documents workflow_id concurrency_key unique_key rq_job_id"""
SOME = ("", COMMON, RARE, f"-{COMMON}", "state:failed", "error:timeout")
FACETED = (
    *SOME,
    MIDDLING,
    ABSENT,
    "queue:billing",
    "created:[-1h TO now]",
    f"{COMMON} AND updated:[-9d TO now]",
)
JOBS, WORK_ITEMS = "/api/pipelines/jobs/search", "/api/pipelines/work-items/search"
FACETS = "/api/pipelines/jobs/facets"


def search(name, path=JOBS, **body):
    return name, path, {"query": body}


# The rows that OpenSearch is not asked: each has a name, a path and a body.
PARTS = {
    "sorts": [
        search(f"sort by {field} {order}", sort=[{"field": field, "order": order}])
        for field in SORTS.split()
        for order in ("DESC", "ASC")
    ],
    "totals": [
        *(
            search(f"total of {text or 'all'}", query=text, track_total_hits=True)
            for text in (*SOME, "state:succeeded", "queue:collection")
        ),
        *(search(f"two letters: {text}", query=text) for text in ("ar", "qq")),
    ],
    "facets": [(f"facets of {text or 'all'}", FACETS, {"query": text}) for text in FACETED],
    "odd": [
        *(search(text, query=text) for text in ODD_QUERIES),
        *(search(f"from 9,000 in {text or 'all'}", query=text, **{"from": 9000}) for text in SOME[:2]),
        search("from 100,000 in all", **{"from": 100_000}),
    ],
    "items": [search(f"work items: {text or 'all'}", WORK_ITEMS, query=text) for text in (*SOME, ABSENT)],
}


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


def compare(clients, opensearch, rounds, match):
    results = {}
    for name, (text, theirs) in (KINDS | ABSENT_KINDS).items():
        if match not in name:
            continue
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
        results[name] = times
    # OpenSearch is slow to sort all jobs, which would flatter the mean.
    fair = [times for name, times in results.items() if name != "all"]
    if len(fair) > 1:
        means = [statistics.geometric_mean(column) for column in zip(*fair, strict=True)]
        row("GEOMETRIC MEAN, leaving out all", means)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of: words, {', '.join(PARTS)}")
    parser.add_argument("--match", default="", metavar="TEXT", help="only the rows whose names hold this")
    parser.add_argument("--jobs", type=int, default=1_000_000, help="in the large history")
    parser.add_argument("--opensearch", metavar="FOLDER", help="its conda environment, made if missing")
    parser.add_argument("--rounds", type=int, default=150, help="for each row of the part `words`")
    options = parser.parse_args()
    parts = options.parts or ["words", *PARTS]
    if unknown := set(parts) - {"words", *PARTS}:
        parser.error(f"There is no part {min(unknown)!r}.")
    with ExitStack() as stack:
        postgres = stack.enter_context(benchmark_postgres())
        urls = [database_with_history(postgres, jobs) for jobs in (options.jobs // 10, options.jobs)]
        clients, peer = [serve(stack, url) for url in urls], None
        if options.opensearch and "words" in parts:
            opensearch = stack.enter_context(OpenSearch(options.opensearch))
            opensearch.load(clients[1].every_job())
            peer = Client(opensearch.port)
            for text, theirs in list(KINDS.values()) * 300:  # Its JVM compiles as it goes.
                peer.send(*OpenSearch.search(theirs or text))
        print(
            f"{'Median ms':56} {'small':>9} {'large':>9} {'ratio':>6} {' OpenSearch  ratio' if peer else ''}"
        )
        if "words" in parts:
            compare(clients, peer, options.rounds, options.match)
        for name, path, body in (case for part in parts for case in PARTS.get(part, ())):
            if options.match in name:
                row(name, race([(client, path, body) for client in clients], rounds=15, seconds=1)[0])


if __name__ == "__main__":
    main()
