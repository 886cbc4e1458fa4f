"""Jobs Explorer with its default settings, under `jobs work`, or under `rqworker` when it has Redis."""

import os
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

from . import DATABASE_URL, PEER, REDIS_URL, SLOTS, STEPS, ledger

# The caller of `jobs-0.1` puts that release first on the Python path.
SITE = "config" if PEER == "jobs-0.1" else "jobs.site"
os.environ.update(
    DJANGO_SETTINGS_MODULE=f"{SITE}.settings",
    DATABASE_URL=DATABASE_URL or "",
    REDIS_URL=REDIS_URL or "",
    JOBS_MODULES=__name__,
)

from jobs import current, job  # noqa: E402

DESCRIPTION = {
    "label": "Spring-Campaign-2",
    "tags": ["production", "europe"],
    "query": {"search_type": "keywords", "keywords": ["periodic table", "chemistry"]},
}
TYPED = (UUID(int=1), datetime(2025, 1, 1, tzinfo=UTC), Decimal("9.99"))


def plain(payload):
    ledger.record(payload)


def with_steps(payload):
    ledger.record(payload)
    for number in range(STEPS):
        current().step(f"step {number}", int, number)


async def coroutine(payload):
    await ledger.record_async(payload)


def isolated(payload):
    ledger.record(payload, worker=1)  # Each attempt has a process of its own.


def annotated(payload: dict[str, int]) -> None:
    ledger.record(payload)


def typed(payload: dict[str, int], order: UUID, placed: datetime, total: Decimal) -> None:
    ledger.record(payload)


HANDLERS = {
    "jobs-async": coroutine,
    "jobs-isolated": isolated,
    "jobs-annotated": annotated,
    "jobs-typed": typed,
}
options = {"slots": SLOTS} if SLOTS else {}
if PEER == "jobs-isolated":
    options["isolated"] = True
noop = job(name="noop", queue="bench", **options)(HANDLERS.get(PEER, with_steps if STEPS else plain))
sender = noop.using(**DESCRIPTION) if PEER == "jobs-described" else noop
rest = TYPED if PEER == "jobs-typed" else ()


def setup():
    import django
    from django.core.management import call_command

    django.setup()
    call_command("migrate", verbosity=0, skip_checks=True)


def enqueue_each(payloads):
    for payload in payloads:
        sender.enqueue(payload, *rest)


def enqueue_bulk(payloads):
    sender.enqueue_many([(payload, *rest) for payload in payloads])


def worker_commands(count):
    command = ["rqworker", "bench"] if REDIS_URL else ["jobs", "work", "--queue", "bench"]
    return [["-c", f"from {SITE}.manage import main; main()", *command]] * count


def stored(state):
    from django.db.models import Sum

    from jobs.models import Tally

    return Tally.objects.filter(queue="bench", state=state).aggregate(jobs=Sum("count", default=0))["jobs"]


def unfinished():
    return stored("ready")


def history():
    return stored("succeeded")
