"""`jobs run` and `jobs work --reload`."""

import subprocess
import time

from jobs.declaring.handler import Handler
from tests.faults.fleet import STARTED, fresh, outcomes, wait_for_state
from tests.faults.passes import on_postgres, on_sqlite
from tests.support.waiting import wait_until
from tests.worker.handlers import coroutines, serial
from tests.worker.helpers import log_of, result_of

VERSIONED = """
from jobs import job

@job(name="version")
def version():
    return {}
"""


@on_postgres
def test_run_holds_its_lease_through_a_pause_in_the_debugger_and_opens_it_again_at_the_failure(fleet):
    job = serial.using(delay=3600).enqueue("debug_me")
    site = fleet.site
    runner = subprocess.Popen(
        [*site.program, "jobs", "run", str(job.id), "--pdb"],
        cwd=site.folder,
        env=site.environment(JOBS_LEASE_SECONDS=3),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    wait_for_state("running", job)
    paused = time.monotonic()
    fleet.start(way="work")
    wait_until(lambda: time.monotonic() > paused + 4)

    output, _ = runner.communicate("p secret_number\ncontinue\np secret_number + 1\ncontinue\n", timeout=60)

    assert "(Pdb) 42" in output and "(Pdb) 43" in output and "failed: ValueError: as planned" in output
    assert (runner.returncode, fresh(job).state, outcomes(job)) == (1, "failed", ["failed"])
    assert "42" not in log_of(job)


@on_sqlite
def test_run_stores_the_outcome_refuses_an_ended_job_and_obeys_cancel(fleet, ledger):
    ledger.open_gate("open")
    job = coroutines.enqueue("report_and_wait", "c3", "open")

    shown = fleet.site.run("jobs", "run", job.id).stdout
    again = fleet.site.run("jobs", "run", job.id, check=False)

    assert shown.startswith("printed by c3\nsucceeded ")
    assert "logged by c3" in log_of(job) and fresh(job).document_count == 3
    assert again.returncode == 1 and "only a waiting or failed job" in again.stderr

    waiting = coroutines.enqueue("wait", "a")
    runner = fleet.site.start("jobs", "run", waiting.id)
    ledger.wait_for("start", "a")
    waiting.cancel()
    assert runner.wait(30) == 1
    assert ledger.keys("CancelledError") == ["a"]


@on_sqlite
def test_reload_takes_up_new_code_survives_a_syntax_error_and_loses_no_job(fleet, ledger):
    site, version = fleet.site, Handler(lambda: None, name="version")
    site.write_module("versioned", VERSIONED.format(1))
    worker = fleet.start("--reload", way="work")
    assert result_of(version.enqueue()) == 1
    throughout = serial.enqueue("wait", "throughout")
    ledger.wait_for("start")

    (site.folder / "versioned.py").write_text("def broken(:")
    worker.wait_for_log("Waiting for the code to change")
    meanwhile = version.enqueue()
    (site.folder / "versioned.py").write_text(VERSIONED.format(2))
    worker.wait_for_log(STARTED, 2)

    assert result_of(meanwhile) == 2
    ledger.open_gate("throughout")
    result_of(throughout)
    assert ledger.keys("start") == ["throughout"]
    assert worker.stop() == 0
    fleet.wait_until_gone()

    fleet.start("--reload", way="work").kill()
    fleet.wait_until_gone()
