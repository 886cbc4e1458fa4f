"""A handler that misbehaves fails its own job and no other."""

import psutil
from django.contrib.auth.models import Group

from jobs.core.work import MAX_LOGS
from jobs.declaring.handler import Handler
from jobs.engine.operate import act
from jobs.models import Attempt, WorkItem
from tests.faults import handlers
from tests.faults.fleet import (
    OPERATOR,
    fresh,
    outcomes,
    supervisor_pids,
    wait_for_death,
    wait_for_state,
    wait_until_let_go,
)
from tests.faults.passes import on_postgres, on_sqlite


def test_a_handler_that_ends_its_process_in_the_middle_of_a_batch_harms_no_neighbour(fleet, ledger):
    tricks = {200: "sigkill", 300: "os._exit", 400: "sys.exit", 500: "unstorable text"}
    jobs = handlers.mostly_quick.enqueue_many((str(number), tricks.get(number)) for number in range(600))
    culprits = [jobs[number] for number in tricks]
    worker = fleet.start()

    wait_for_state("succeeded", *(job for job in jobs if job not in culprits))
    wait_for_state("failed", *culprits)

    assert [fresh(job).error.split(" (")[0].split(", long")[0] for job in culprits] == [
        "HandlerDied: the handler's process was killed by signal 9",
        "HandlerDied: the handler's process exited with status 0",
        "SystemExit: 3",
        "ValueError: nul \ufffd, half a pair \ufffd",
    ]
    assert sorted(ledger.keys("start"), key=int) == [str(number) for number in range(600)]
    assert len(supervisor_pids(worker)) == 1
    assert WorkItem.objects.values("claimed").distinct().count() < 300, "they were claimed in batches"


def test_a_transaction_that_is_left_open_or_broken_is_rolled_back_and_spoils_no_later_job(fleet, ledger):
    fleet.start()
    tricks = (
        "atomic left open",
        "raw transaction left open",
        "broken transaction",
        "closed in a transaction",
    )
    for number, trick in enumerate(tricks):
        culprit = handlers.mostly_quick.enqueue("uncommitted", trick)
        wait_for_state("succeeded", handlers.use_the_database.enqueue(str(number)))
        assert fresh(culprit).error.startswith("TransactionLeftOpen"), trick

    written = Group.objects.exclude(name__startswith="Jobs ").values_list("name", flat=True)
    assert sorted(written) == ["0", "1", "2", "3"]


@on_sqlite
def test_a_handler_may_fork_and_use_a_process_pool(fleet, ledger):
    jobs = handlers.mostly_quick.enqueue_many([("pool", "process pool"), ("fork", "fork"), ("next",)])
    worker = fleet.start()

    wait_for_state("succeeded", *jobs)

    assert sorted(ledger.keys("start")) == ["fork", "next", "pool"]
    assert worker.stop() == 0
    fleet.wait_until_gone()


@on_postgres
def test_an_endless_log_is_cut_and_a_huge_result_is_refused(fleet, ledger):
    chatty = handlers.log_without_end.enqueue("a")
    fleet.start()
    ledger.wait_for("logged", count=3)
    act("fail", chatty.id, OPERATOR)
    wait_until_let_go()
    huge = handlers.return_something_huge.enqueue()
    wait_for_state("failed", huge)

    logs = Attempt.objects.get(job_id=chatty.id).logs
    assert MAX_LOGS < len(logs) < MAX_LOGS + 100
    assert "characters of the log were left out here" in logs
    assert "the limit is 1 MB" in fresh(huge).error
    assert outcomes(huge) == ["failed"]


@on_postgres
def test_when_only_the_child_is_killed_its_subprocess_goes_too_and_the_job_is_retried(fleet, ledger):
    job = handlers.stubborn.enqueue("a")
    fleet.start()

    psutil.Process(ledger.wait_for("start").pid).kill()

    wait_for_death(ledger.wait_for("subprocess"))
    ledger.wait_for("start", count=2)
    assert (outcomes(job), fresh(job).attempts) == (["failed"], 2)


@on_sqlite
def test_a_job_that_the_worker_cannot_import_waits_and_stalls_nothing(fleet, ledger):
    unknown = Handler(handlers.plain, name="not.deployed.yet", priority=100).enqueue("unknown")
    job = handlers.quick.enqueue("known")

    assert fleet.launch("--burst").wait(60) == 0

    assert (fresh(job).state, fresh(unknown).state, fresh(unknown).attempts) == ("succeeded", "ready", 0)
