"""Run by 0.1.0: leaves jobs in every condition, each labelled with its name, and prints two API keys."""

import time
from datetime import UTC, datetime
from io import StringIO

from django.contrib.auth.models import Group, User
from django.core.management import call_command
from jobs.registry import registry
from shop import chatty, collect, echo, flaky, log_in, loosely_annotated, pages

from jobs.engine.claim import Claimer
from jobs.testing import run_jobs


def command(*arguments):
    call_command(*map(str, arguments), stdout=(printed := StringIO()))
    return printed.getvalue().strip()


def add(label, **options):
    return echo.using(label=label, **options).enqueue(label)


def start(queue, count):
    """Claim work as a worker does, which then never reports."""
    assert len(Claimer("gone", [queue], registry.limits()).claim(lambda handler: 1 / count).work) == count


call_command("migrate", verbosity=0)

described = echo.using(label="described", tags=["eu", "b2b"], query={"z": ["volcano"], "a": None})
described.enqueue("described", "1", 1.0, None, text='{"a": 1}', nested={"é": [True]})
chatty.using(label="chatty").enqueue()
log_in.using(label="failed").enqueue("alice", password="correct-horse-battery")
flaky.using(label="retrying").enqueue()
pages.using(label="fanned-out").enqueue("whole")
pages.using(label="failed-child").enqueue("broken")
requeued, deleted = add("requeued"), add("deleted")
periodic = collect.using(label="periodic", schedule="0 3 1 1 *", query_from=datetime(2020, 1, 1, tzinfo=UTC))
command("jobs", "promote", periodic.enqueue().id)
run_jobs()
pages.using(label="half-done", queue="halves").enqueue("half")
run_jobs(["halves"], limit=2)

command("jobs", "requeue", requeued.id)
command("jobs", "delete", deleted.id)
command("jobs", "discard", add("discarded").id)
command("jobs", "cancel", add("cancelled").id)
command("jobs", "disable", collect.using(label="disabled", schedule="0 3 1 1 *").enqueue().id)
add("waiting")
add("urgent", priority="high")
add("delayed", delay=86_400)
add("held", ready=False, unique_key="once")
loosely_annotated.using(label="loose").enqueue("A-17", when=None)
add("paused", queue="backfill")
command("jobs", "pause", "backfill")

add("running", queue="stopped")
cancelled = add("cancelled-while-running", queue="stopped")
start("stopped", 2)
start("halves", 1)
command("jobs", "cancel", cancelled.id)
time.sleep(0.6)  # until those leases have expired, so that nothing changes between two looks

User.objects.create_superuser("operator")
User.objects.create_user("viewer").groups.add(Group.objects.get(name="Jobs viewer"))
print(command("apikey", "operator"), command("apikey", "viewer"))
