"""The mix of jobs that the demo enqueues, in its history and while it runs."""

import lzma
import random
import time
from typing import Any

from django.db import transaction

from jobs.models import Job
from jobs.site.demo import pipeline, tasks, webhooks
from jobs.site.demo.library import source_of

MODULES = ["abc", "bisect", "calendar", "cmd", "copy", "csv", "fnmatch", "gzip", "heapq", "queue", "shlex"]
REMOVED_MODULES = ["sets", "urllib2", "md5", "htmllib", "commands"]
PACKAGES = ["json", "html", "wsgiref", "tomllib", "dbm"]
KEYWORDS = ["string", "file", "error", "object", "return"]
LABELS = ["spring-sale", "catalogue", "onboarding", "audit", "docs-site"]
REGIONS = ["eu", "us", "apac"]


def receipt(chance: random.Random, currency: str, **options: Any) -> Job:
    handler = tasks.render_receipt.using(**_description(chance) | options)
    order = chance.randrange(10_000, 99_999)
    return handler.enqueue(order, chance.randrange(500, 40_000), currency, access_token=f"demo-{order}")


def collection(chance: random.Random, **options: Any) -> Job:
    query = {"package": chance.choice(PACKAGES), "keywords": chance.sample(KEYWORDS, 2)}
    source: dict[str, Any] = {
        "query": query,
        "data_source": "python_docstrings",
        "pipeline_id": "docs",
        "step_id": "collect",
    }
    return tasks.collect_docstrings.using(**_description(chance) | source | options).enqueue()


def workflow(chance: random.Random, *also: str, **options: Any) -> Job:
    modules = [*chance.sample(MODULES, 5), *also]
    return pipeline.extract.using(**_description(chance) | options).enqueue(modules)


def any_job(chance: random.Random, **options: Any) -> Job:
    described = _description(chance) | options
    module = chance.choice(MODULES)
    roll = chance.random()
    if roll < 0.40:
        return receipt(chance, chance.choice(list(tasks.CURRENCY_SIGNS)), **options)
    if roll < 0.70:
        return tasks.count_words.using(**described).enqueue(module)
    if roll < 0.85:
        return tasks.verify_checksum.using(**described).enqueue(module)
    if roll < 0.87:
        return tasks.verify_checksum.using(**described).enqueue(chance.choice(REMOVED_MODULES))
    if roll < 0.97:
        budget = len(lzma.compress(source_of(module), preset=0)) * chance.uniform(0.86, 1.3)
        return tasks.compress_module.using(**described).enqueue(module, int(budget))
    return collection(chance, **options)


@transaction.atomic
def enqueue_next_minute() -> None:
    """A job every other second. Keys name the second, so calls that overlap add no duplicates."""
    now = int(time.time())
    for second in range(now + now % 2, now + 62, 2):
        any_job(random.Random(second), delay=second - now, unique_key=f"second-{second}")
    minute = now // 60
    workflow(random.Random(minute), delay=20, unique_key=f"minute-{minute}")
    for delay in (5, 25, 45):
        webhooks.publish_order(random.Random(f"{minute} {delay}"), delay=delay)
    # Only one runs at a time, so the other waits its turn.
    for key in ("first", "second"):
        tasks.crawl_library.using(label="catalogue", tags=["slow"], unique_key=key).enqueue(55)


def _description(chance: random.Random) -> dict[str, Any]:
    return {
        "label": chance.choice(LABELS),
        "tags": [chance.choice(REGIONS)],
        "priority": chance.choices(["high", "normal", "low"], weights=[1, 7, 2])[0],
    }
