"""Jobs Explorer with its default settings: `rqworker` on PostgreSQL and Redis, or `jobs work` on SQLite."""

import os

from . import DATABASE_URL, PEER, REDIS_URL, ledger

os.environ.update(
    DJANGO_SETTINGS_MODULE="jobs.site.settings",
    DATABASE_URL=DATABASE_URL or "",
    REDIS_URL=REDIS_URL or "",
    JOBS_MODULES=__name__,
)

from jobs import job

DESCRIPTION = {
    "label": "Spring-Campaign-2",
    "tags": ["production", "europe"],
    "query": {"search_type": "keywords", "keywords": ["periodic table", "chemistry"]},
}


@job(name="noop", queue="bench")
def noop(payload):
    ledger.record(payload)


sender = noop.using(**DESCRIPTION) if PEER == "jobs-described" else noop


def setup():
    import django
    from django.core.management import call_command

    django.setup()
    call_command("migrate", verbosity=0, skip_checks=True)


def enqueue_each(payloads):
    for payload in payloads:
        sender.enqueue(payload)


def enqueue_bulk(payloads):
    sender.enqueue_many([(payload,) for payload in payloads])


def worker_commands(count):
    command = ["rqworker", "bench"] if REDIS_URL else ["jobs", "work", "--queue", "bench"]
    return [["-m", "jobs.site", *command]] * count


def stored(state):
    from jobs.stats import counts

    return counts.stored()["bench", "noop", state]


def unfinished():
    return stored("ready")


def history():
    return stored("succeeded")
