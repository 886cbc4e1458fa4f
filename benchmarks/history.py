"""Fills a database with a varied history: `DATABASE_URL=... python -m benchmarks.history 1000000`.

Jobs arrive at 10,000 a day up to the present, so a larger history is a longer one. Labels, keywords and
handlers are skewed. The same number always gives the same jobs, apart from their times.
"""

import argparse
import os
import random
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from itertools import accumulate, islice, product
from uuid import UUID

import django

PER_DAY = 10_000
BATCH = 5_000
# Keywords, by the share of jobs that have them. No job has ABSENT.
COMMON, MIDDLING, RARE, ABSENT = "climate", "volcano", "quokka", "zeppelin"
KEYWORD_SHARES = {COMMON: 0.10, MIDDLING: 0.005, RARE: 0.0001}
# Queue, handler and weight. Those that start with `collect` have a data source and a query.
HANDLERS = [
    ("collection", "collect_posts", 380),
    ("collection", "collect_articles", 200),
    ("mailers", "send_receipt", 170),
    ("mailers", "send_digest", 50),
    ("default", "sync_account", 110),
    ("default", "resize_image", 70),
    ("reports", "build_report", 19),
    ("default", "erase_account", 0.2),
    ("billing", "close_invoices", 0.8),
]
STATES = {"succeeded": 945, "failed": 40, "cancelled": 8, "discarded": 5, "scheduled": 1.5, "notReady": 0.5}
SOURCES = {"rss_feeds": 45, "video_posts": 25, "photo_posts": 15, "forum_threads": 10, "press_releases": 5}
TAGS = {"prod": 60, "eu": 25, "us": 25, "staging": 8, "backfill": 4, "priority-customer": 1}
ERRORS = {
    "TimeoutError: no reply from the provider after {} ms": 50,
    "ConnectionResetError: connection {} reset by peer": 25,
    "KeyError: 'account_{}'": 15,
    "RateLimited: try again in {} seconds": 9.9,
    "MemoryError: cannot allocate {} bytes": 0.1,
}
_SYLLABLES = [
    first + vowel for first in "bcdfghklmnprstvw" for vowel in ("a", "e", "i", "o", "u", "ar", "en")
]
WORDS = random.Random(0).sample(["".join(parts) for parts in product(_SYLLABLES, repeat=3)], 20_000)
_ZIPF = list(accumulate(1 / (rank + 3) for rank in range(len(WORDS))))


def _weighted(chance, weights):
    return chance.choices(list(weights), list(weights.values()))[0]


def _words(chance, count):
    return chance.choices(WORDS, cum_weights=_ZIPF, k=count)


def _id(chance, moment):
    return UUID(int=int(moment.timestamp() * 1000) << 80 | 7 << 76 | 2 << 62 | chance.getrandbits(62))


def _description(chance, handler, created):
    fields = dict.fromkeys(
        ("job_name", "label", "tags", "data_source", "organization_id", "pipeline_id", "step_id", "query")
    )
    fields |= dict.fromkeys(("query_from", "query_to", "max_documents"))
    if chance.random() < 0.6:
        fields["label"] = "-".join(_words(chance, chance.choice((1, 1, 2)))).title()
    if chance.random() < 0.5:
        fields["tags"] = sorted({_weighted(chance, TAGS) for _ in range(2)})
    if handler.startswith("collect"):
        keywords = _words(chance, chance.randint(1, 3))
        keywords += [word for word, share in KEYWORD_SHARES.items() if chance.random() < share / 0.58]
        fields |= {
            "job_name": f"{keywords[0]}-{chance.randrange(10**6)}" if chance.random() < 0.2 else None,
            "data_source": _weighted(chance, SOURCES),
            "organization_id": f"org{int(chance.paretovariate(1)) % 200}",
            "pipeline_id": f"p{int(chance.paretovariate(0.5)) % 2000}",
            "step_id": f"s{chance.randint(1, 3)}",
            "query": {"search_type": "keywords", "keywords": keywords},
            "query_from": created - timedelta(days=chance.choice((1, 7, 30))),
            "query_to": created,
            "max_documents": chance.choice((100, 100, 1000, 10_000)),
        }
    return fields


def generate(count, now):
    """Each job's columns, with `query` and `tags` as values, and those of its work items."""
    from jobs.engine.job_errors import error_columns

    chance = random.Random(count)
    handlers = {(queue, handler): weight for queue, handler, weight in HANDLERS}
    for age in range(count, 0, -1):
        created = now - timedelta(days=(age + chance.random()) / PER_DAY, minutes=5)
        (queue, handler), state = _weighted(chance, handlers), _weighted(chance, STATES)
        ran = state in ("succeeded", "failed")
        due = now + timedelta(days=chance.uniform(30, 60)) if state == "scheduled" else created
        started = created + timedelta(seconds=chance.uniform(0.01, 60))
        ended = started + timedelta(seconds=min(200, chance.lognormvariate(0, 1.5)))
        waits = state in ("scheduled", "notReady")
        attempts = 3 if state == "failed" else ran * chance.choices((1, 2, 3), (97, 2.5, 0.5))[0]
        error = _weighted(chance, ERRORS).format(chance.randrange(10**5)) if state == "failed" else None
        description = _description(chance, handler, created)
        limit = description["max_documents"] if state == "succeeded" else None
        shared = {
            "queue": queue,
            "handler": handler,
            "created": created,
            "updated": created if waits else ended,
            "finished": None if waits else ended,
        }
        job = shared | description | error_columns(error, None)
        job |= {
            "id": _id(chance, created),
            "stored_state": state,
            "priority": chance.choices((0, 10, -10), (94, 4, 2))[0],
            "args": f"[{chance.randrange(10**7)}]",
            "execution": int(state != "notReady"),
            "document_count": min(limit, int(chance.lognormvariate(3, 1.7))) if limit else 0,
            "stored_attempts": attempts,
            "preferred_start_time": due,
            "schedule_time": None if state == "notReady" else created,
            "stored_started": started if ran else None,
        }
        root = shared | {
            "id": job["id"],
            "job_id": job["id"],
            "parent_id": None,
            "stored_state": "completed" if state == "succeeded" else state,
            "rank": -job["priority"],
            "due": due,
            "attempts": attempts,
            "failure_count": attempts - (state == "succeeded"),
            "action_id": (job["id"] if attempts == 1 else _id(chance, started)) if ran else None,
            "actioned": job["stored_started"],
            "document_count": job["document_count"],
            "error": error,
        }
        children = chance.randint(2, 6) if limit and chance.random() < 0.03 else 0
        job |= {"fanned_out": bool(children), "execution_documents": job["document_count"]}
        # A job that succeeds at its first attempt stands for its only work item.
        job["single_item"] = state == "succeeded" and attempts == 1 and not children
        job["secret_args"] = "[]"
        child = root | {"parent_id": root["id"], "document_count": 0}
        items = [root, *(child | {"id": _id(chance, started)} for _ in range(children))]
        yield job, items if job["execution"] and not job["single_item"] else []


def record_endings(jobs, now):
    """By the minute for the last day, as the charts show it, and by the hour before that."""
    from jobs.core.work import Ending
    from jobs.stats import counts

    endings = defaultdict(list)
    for job in jobs:
        if started := job["stored_started"]:
            moment = job["finished"].replace(second=0, microsecond=0)
            moment = moment if now - moment < timedelta(hours=25) else moment.replace(minute=0)
            seconds = (span.total_seconds() for span in (job["finished"] - started, started - job["created"]))
            endings[moment].append(Ending(job["queue"], job["handler"], not job["error"], *seconds))
    for moment, ended in endings.items():
        counts.record_endings(ended, moment)


def fill(count):
    """Migrate the configured database and add that many jobs to it."""
    from django.core.management import call_command
    from django.db import connection, transaction

    from jobs.db import sql
    from jobs.models import Job, JobText, WorkItem
    from jobs.models.text import search_text
    from jobs.stats import counts

    call_command("migrate", verbosity=0)
    if Job.objects.exists():
        raise SystemExit("The database already has jobs. Give DATABASE_URL an empty one.")
    history = generate(count, now := datetime.now(UTC))
    while batch := list(islice(history, BATCH)):
        jobs = [job for job, _ in batch]
        texts = [{"job_id": job["id"], "text": text} for job in jobs if (text := search_text(job))]
        for job, name in product(jobs, ("query", "tags")):
            job[name] = job[name] and sql.to_json(job[name])
        items = [item for _, items in batch for item in items]
        with transaction.atomic():
            sql.insert(sql.Rows(Job, jobs), sql.Rows(WorkItem, items), sql.Rows(JobText, texts))
            record_endings(jobs, now)
    counts.fold()
    sql.run("VACUUM ANALYZE" if connection.vendor == "postgresql" else "ANALYZE")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", type=int)
    options = parser.parse_args()
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "jobs.site.settings")
    django.setup()
    fill(options.jobs)
