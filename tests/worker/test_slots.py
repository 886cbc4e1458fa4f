"""Many jobs at once in one worker."""

import pytest
from django.db import connection

from jobs.models import Attempt, Job, Step, Worker
from tests.faults.fleet import fresh, outcomes, wait_for_state
from tests.faults.passes import on_postgres, on_sqlite
from tests.support.waiting import wait_until
from tests.worker.handlers import KINDS, coroutines, isolated, rated, serial, threads
from tests.worker.helpers import log_of, result_of


def test_each_handler_fills_its_slots_and_every_report_belongs_to_its_own_job(fleet, ledger):
    jobs = {}
    for handler in KINDS:
        keys = [f"{handler.name[0]}{number}" for number in range(1, handler.slots + 6)]
        jobs |= dict(
            zip(keys, handler.enqueue_many(("report_and_wait", key, "all") for key in keys), strict=True)
        )
    worker = fleet.start()
    slots = sum(handler.slots for handler in KINDS)
    ledger.wait_for("start", count=slots)

    def shown_while_running():
        return Attempt.objects.filter(outcome="running", logs__contains="printed by").count() == slots

    wait_until(shown_while_running)
    assert fresh(jobs["c7"]).progress == (7, 1000, "at c7")
    assert Job.objects.live().filter(state="ready").count() == 5 * len(KINDS), (
        "it claims only what it can run"
    )
    assert len(ledger.keys("start")) == slots
    ledger.open_gate("all")
    wait_for_state("succeeded", *jobs.values())

    logs = dict(Attempt.objects.values_list("job_id", "logs"))
    documents = dict(Job.objects.values_list("id", "document_count"))
    for key, job in jobs.items():
        assert [line.split(" by ")[1] for line in logs[job.id].splitlines()] == [key, key]
        assert documents[job.id] == int(key[1:])
    pids = {kind: {each.pid for each in ledger.entries("start") if each.key[0] == kind} for kind in "stci"}
    assert {kind: len(each) for kind, each in pids.items()} == {"s": 1, "t": 1, "c": 1, "i": 8}
    assert "printed by c7" in worker.log
    assert worker.stop() == 0
    fleet.wait_until_gone()


@pytest.mark.postgres
def test_connections_stay_within_the_limit_and_a_slow_query_holds_up_nobody(fleet, ledger):
    fleet.site.write_module("few", "from django.conf import settings; settings.JOBS_HANDLER_CONNECTIONS = 3")
    slow = [handler.using(timeout=300).enqueue("slow_query", "slow") for handler in KINDS[:3]]
    fleet.start(way="work")
    ledger.wait_for("start", count=3)

    in_threads = threads.enqueue_many(("write_and_wait", f"t{number}", "all") for number in range(30))
    in_tasks = coroutines.enqueue_many(("write_and_wait", f"c{number}", "all") for number in range(60))
    ledger.wait_for("start", count=93)

    with connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()")
        # The supervisor's five, and this test's own two.
        assert cursor.fetchone()[0] <= 1 + 2 * 3 + 5 + 2
    ledger.open_gate("all")
    wait_for_state("succeeded", *in_threads, *in_tasks)
    assert [fresh(job).result for job in in_threads] == [number % 10 != 0 for number in range(30)]
    assert all(fresh(job).result for job in in_tasks)

    before = [result_of(handler.enqueue("pid")) for handler in (threads, coroutines)]
    for job in slow:
        job.cancel()
    wait_until(lambda: [outcomes(job) for job in slow] == [["stopped"]] * 3)
    assert ledger.keys("queried-after") == ["7"] * 3
    assert [result_of(handler.enqueue("pid")) for handler in (threads, coroutines)] == before


@on_sqlite
def test_a_handler_that_blocks_the_loop_spends_no_neighbours_timeout_or_lease(fleet, ledger):
    neighbours = coroutines.using(timeout=2).enqueue_many(("await_the_blocker", str(n)) for n in range(5))
    blocker = coroutines.enqueue("block", "blocker", 3.5)
    fleet.start(lease=3)
    ledger.wait_for("start", "blocker")
    latecomer = coroutines.enqueue("quick", "latecomer")

    wait_for_state("succeeded", blocker, latecomer, *neighbours)

    assert len(ledger.keys("start")) == 7


def test_steps_postponing_and_spawning_work_in_every_kind_of_process(fleet, ledger):
    stepping = [job for handler in KINDS for job in handler.enqueue_many([("many_steps", 5)] * 4)]
    postponed = [handler.enqueue("postpone_then_spawn", handler.name) for handler in KINDS]
    crashing = isolated.using(max_attempts=2).enqueue("steps_then_crash", "a")

    assert fleet.launch("--burst").wait(90) == 0

    assert [fresh(job).result for job in stepping] == [10] * 16
    assert Step.objects.count() == 5 * 16 + 1
    assert all(fresh(job).state == "succeeded" and outcomes(job)[0] == "postponed" for job in postponed)
    assert sorted(ledger.keys("start")) == sorted(f"child-{handler.name}" for handler in KINDS)
    assert repr(fresh(crashing).result) == (fleet.site.folder / "crashed-a").read_text()
    assert ledger.keys("step") == ["a"]


@on_postgres
def test_a_rate_holds_across_workers_and_a_long_log_keeps_both_ends(fleet, ledger):
    jobs = rated.enqueue_many(("quick", str(number)) for number in range(50))
    chatty = serial.enqueue("chatter", 2000)
    fleet.start(size=2)

    wait_for_state("succeeded", chatty, *jobs)

    starts = sorted(entry.at for entry in ledger.entries("start"))
    assert min(later - earlier for earlier, later in zip(starts, starts[20:], strict=False)) > 0.9
    assert [list(each.limits) for each in Worker.objects.all()] == [["rated"]] * 2
    log = log_of(chatty)
    assert "line 0 " in log and "line 1999 " in log and "were left out" in log and len(log) < 64_100
