"""What only a real process shows: start-up, signals, pipes, and a database that cannot be used."""

import os
import subprocess
import sys

import pytest
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from tests.cli.handlers import add
from tests.support.servers import free_port

DECLARATIONS = """
from jobs import job, recurring

@job(name="zebra")
def zebra(): ...

@job
def apple(): ...

recurring("nightly", "0 3 * * *", zebra, timezone="Europe/Paris")
"""


@pytest.mark.once
def test_help_list_and_recurring_touch_nothing(empty_site):
    empty_site.write_module("declared", DECLARATIONS)
    assert "retry a failed or discarded job" in empty_site.run("jobs").stdout
    assert empty_site.run("jobs", "list").stdout == "zebra\ndeclared.apple\n"
    assert empty_site.run("jobs", "recurring").stdout == "nightly\t0 3 * * *\tzebra\n"
    assert not (empty_site.folder / "var").exists()


@pytest.mark.once
def test_a_bad_schedule_is_shown_with_file_line_and_excerpt(empty_site):
    empty_site.write_module("declared", DECLARATIONS.replace("0 3", "0 25"))
    result = empty_site.run("jobs", "recurring", check=False)
    assert result.returncode == 1
    problem, excerpt = result.stderr.splitlines()
    assert "declared.py:10" in problem
    assert excerpt.strip().startswith('recurring("nightly"')


@pytest.mark.once
def test_work_with_no_jobs_says_so_before_it_asks_for_a_database(empty_site):
    result = empty_site.run("jobs", "work", check=False)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "NoJobsRegistered" in result.stderr


@pytest.mark.once
def test_a_command_in_the_wrong_folder_names_the_missing_database_and_makes_none(empty_site):
    result = empty_site.run("jobs", "status", check=False)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "There is no database at" in result.stderr
    assert "var/jobs.sqlite3" in result.stderr
    assert not (empty_site.folder / "var").exists()


@pytest.mark.once
def test_an_unmigrated_database_is_one_line(empty_site):
    empty_site.run("migrate", "contenttypes")
    result = empty_site.run("jobs", "status", check=False)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "out of date; run the `migrate` command" in result.stderr


@pytest.mark.once
def test_an_unreachable_database_is_one_line_without_its_password(empty_site):
    url = f"postgres://jobs:hunter2@127.0.0.1:{free_port()}/orders"
    result = empty_site.run("jobs", "prune", check=False, DATABASE_URL=url)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "PostgreSQL database orders at 127.0.0.1" in result.stderr
    assert "hunter2" not in result.stderr


def test_a_database_from_a_newer_release_is_refused(cli):
    MigrationRecorder(connection).record_applied("jobs", "9999_future")
    result = cli("prune")
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
    assert "newer release" in result.err


def test_only_commands_that_change_a_named_database_name_it(cli, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "set")
    assert connection.settings_dict["NAME"] in cli("prune").err
    assert cli("status").err == ""


def test_work_in_burst_runs_only_the_chosen_queues(site):
    chosen, other = add.enqueue(1), add.using(queue="other").enqueue(1)
    site.run("jobs", "work", "--burst", "--queue", "cli_sums", JOBS_MODULES="tests.cli.handlers")
    assert (chosen.state, other.state) == ("succeeded", "ready")


@pytest.mark.once
def test_a_closed_pipe_is_quiet(site):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*site.program, "jobs", "status"]
    result = subprocess.run(command, env=site.environment(), stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, b"")


@pytest.mark.once
def test_everyday_commands_load_no_heavy_library(site):
    imports = site.run("jobs", "status", PYTHONPROFILEIMPORTTIME=1).stderr
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in imports.splitlines()}
    assert "django" in loaded
    assert not loaded & {"luqum", "rest_framework", "rich"}


@pytest.mark.once
def test_a_worker_says_when_no_job_uses_its_queue(site):
    result = site.run("jobs", "work", "--burst", "--queue", "cli_sumz", JOBS_MODULES="tests.cli.handlers")
    assert "no job uses the queue cli_sumz" in result.stderr


@pytest.mark.once
def test_enqueue_without_jobs_modules_names_that_setting(site):
    result = site.run("jobs", "enqueue", "cli_add", check=False, JOBS_MODULES="")
    assert result.returncode == 1
    assert "JOBS_MODULES" in result.stderr


@pytest.mark.once
def test_a_file_in_jobs_modules_is_refused_with_its_module_name(empty_site):
    result = empty_site.run("jobs", "list", check=False, JOBS_MODULES="./shop/jobs.py")
    assert result.returncode == 1
    assert "write 'shop.jobs'" in result.stderr


@pytest.mark.once
def test_enqueueing_from_a_bare_script_says_how_to_set_django_up(empty_site):
    script = "from jobs import job; job(lambda: None).enqueue()"
    result = subprocess.run([sys.executable, "-c", script], env=empty_site.environment(), capture_output=True)
    assert b"django.setup()" in result.stderr.splitlines()[-1]
