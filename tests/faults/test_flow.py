"""Limits, keys, fan-out, pausing, pruning and signals, with several workers at once."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from threading import Barrier

from django.db import connection

from jobs.engine import pauses
from jobs.models import Job, WorkItem
from jobs.stats import counts
from tests.faults import handlers
from tests.faults.fleet import OPERATOR, expire_leases, fresh, supervisor_of, wait_for_death, wait_for_state
from tests.faults.passes import on_postgres, on_sqlite
from tests.support.waiting import wait_until

RECEIVERS = """
from django.dispatch import receiver
from jobs.signals import job_failed, job_succeeded
from tests.faults.ledger import note

@receiver([job_succeeded, job_failed])
def go_wrong(**_):
    raise RuntimeError("a receiver's own fault")

@receiver([job_succeeded, job_failed])
def hear(signal, job, **_):
    note("succeeded" if signal is job_succeeded else "failed", f"{job.id}:{job.state}")
"""


def test_concurrency_holds_across_workers_and_a_full_handler_blocks_no_other(fleet, ledger):
    limited = handlers.two_at_a_time.using(priority=10).enqueue_many((str(number),) for number in range(40))
    fleet.start(size=4)
    ledger.wait_for("start", count=2)

    wait_for_state("succeeded", handlers.quick.enqueue("bystander"))
    assert len(ledger.keys("start")) == 3
    ledger.open_gate("all")
    wait_for_state("succeeded", *limited)

    steps = (1 if each.event == "start" else -1 for each in ledger.entries() if each.key != "bystander")
    assert max(accumulate(steps)) == 2


@on_sqlite
def test_a_killed_workers_slot_comes_back(fleet, ledger):
    jobs = handlers.one_at_a_time.enqueue_many([("a",), ("b",)])
    fleet.start(size=2)
    holder = ledger.wait_for("start", "a")

    supervisor_of(holder).kill()
    wait_for_death(holder)
    ledger.open_gate("a", "b")
    expire_leases(jobs[0])

    wait_for_state("succeeded", *jobs)
    assert Counter(ledger.keys("start")) == {"a": 2, "b": 1}


@on_postgres
def test_racing_enqueues_of_a_unique_key_never_make_two_unfinished_jobs(fleet, ledger):
    fleet.start(size=2)
    together = Barrier(4)

    def enqueue_each_key(_):
        ids = []
        try:
            for key in map(str, range(15)):
                together.wait(60)
                ids.append(handlers.gated.using(unique_key=key).enqueue("gate").id)
        finally:
            connection.close()
        return tuple(ids)

    with ThreadPoolExecutor(4) as pool:
        [ids] = set(pool.map(enqueue_each_key, range(4)))
    ledger.open_gate("gate")

    wait_for_state("succeeded", *Job.objects.all())
    assert len(ledger.keys("start")) == Job.objects.count() == 15
    assert handlers.gated.using(unique_key="0").enqueue("gate").id not in ids


def test_children_that_end_together_finish_their_parent_once_and_each_ending_is_signalled(fleet, ledger):
    fleet.site.write_module("receivers", RECEIVERS)
    parents = [handlers.fan_out.enqueue("together", 3, "gate")]
    workers = fleet.start(size=3)
    ledger.wait_for("start", count=4)
    parents += handlers.fan_out.enqueue_many((f"parent{number}", 30) for number in range(20))
    failure = handlers.always_fail.enqueue()
    ledger.open_gate("gate")

    wait_for_state("succeeded", *parents)
    wait_for_state("failed", failure)
    assert workers.stop() == 0

    assert sorted(ledger.keys("succeeded")) == sorted(f"{job.id}:succeeded" for job in parents)
    assert ledger.keys("failed") == [f"{failure.id}:failed"]
    assert counts.lifetime() == (21, 1)
    assert [fresh(job).document_count for job in parents] == [4] + [31] * 20
    assert set(Counter(ledger.keys("start")).values()) == {1}


@on_sqlite
def test_a_paused_queue_finishes_what_runs_and_starts_nothing_until_it_is_resumed(fleet, ledger):
    running = handlers.gated.enqueue("running")
    fleet.start(size=2, way="work")
    ledger.wait_for("start")

    pauses.pause("default", OPERATOR)
    held = handlers.quick.using(priority=100).enqueue("held")
    ledger.open_gate("running")
    wait_for_state("succeeded", running, handlers.quick.using(queue="other").enqueue("other"))
    assert fresh(held).state == "ready"

    pauses.resume("default")
    wait_for_state("succeeded", held)


@on_sqlite
def test_workers_prune_only_when_asked_to_and_only_what_is_past_retention(fleet, ledger):
    handlers.quick.enqueue_many((str(number),) for number in range(1200))
    kept = handlers.always_fail.enqueue(), handlers.quick.using(delay=3600).enqueue("later")
    for _ in range(2):  # The second would find what the first has finished.
        assert fleet.launch("--burst", JOBS_KEEP_COMPLETED_DAYS=0).wait(60) == 0
    assert Job.objects.count() == 1202

    fleet.start(size=2, JOBS_KEEP_COMPLETED_DAYS=0, JOBS_AUTO_PRUNE="on")

    wait_until(lambda: Job.objects.count() == 2)
    assert set(WorkItem.objects.values_list("job_id", flat=True)) == {job.id for job in kept}
    assert counts.totals() == {"failed": 1, "scheduled": 1}
