import io
import json
import re
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from django.core.management import call_command
from django.db import connection
from django.utils import timezone

from jobs.models import Job
from jobs.testing import run_jobs
from tests.cli.handlers import add, pay, split
from tests.engine.helpers import claim, expire

HOSTILE = "=cmd()\tx\ny\r\x1b[2J\x9b\u202e\u2028[bold]"


def test_status_counts_each_state_by_queue(cli, failed_job, completed_job):
    failed_job(), completed_job(), completed_job()
    cli("discard", add.enqueue(1).id)
    add.enqueue(1), add.using(delay=60).enqueue(1), add.using(ready=False).enqueue(1)
    assert cli("status").out == "pending\t3\nrunning\t0\ncompleted\t2\nfailed\t1\ndiscarded\t1\n"
    counts = json.loads(cli("status", "--queue", "cli_mail", "--json").out)
    assert counts == {"pending": 0, "running": 0, "completed": 0, "failed": 1, "discarded": 0}


def test_only_an_unexpired_lease_counts_as_running(cli):
    add.enqueue(1)
    claim()
    assert dict(cli("status").rows)["running"] == "1"
    expire()
    status = dict(cli("status", "--details").rows)
    assert (status["running"], status["pending"], status["expired_leases"]) == ("0", "1", "1")


def test_details_give_eligibility_and_work_that_nobody_can_take(cli):
    empty = dict(cli("status", "--details").rows)
    assert empty["oldest_ready_age_ms"] == empty["next_eligible_at_us"] == "none"

    add.using(run_at=timezone.now() - timedelta(minutes=1)).enqueue(1)
    add.using(run_at=datetime(2100, 1, 1, 0, 0, 0, 1, tzinfo=UTC)).enqueue(1)
    status = json.loads(cli("status", "--details", "--json").out)
    assert (status["ready"], status["scheduled"], status["next_eligible_at_us"]) == (1, 1, 4102444800000001)
    assert status["oldest_ready_age_ms"] >= 60_000
    assert status["unserved"] == [{"queue": "cli_sums", "handler": "cli_add", "jobs": 1}]


def test_failed_lists_the_newest_first(cli, failed_job):
    _, second, elsewhere = failed_job("one"), failed_job("two"), failed_job("three", queue="other")
    assert cli("failed").rows[0][0] == str(elsewhere.id)
    rows = cli("failed", "--queue", "cli_mail", "--limit", 1).rows
    assert rows == [[str(second.id), "cli_break", "cli_mail", "1", "RuntimeError: two"]]


def test_completed_lists_twenty_with_utc_times(cli, settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    add.enqueue_many([(n,) for n in range(21)])
    run_jobs()
    rows = cli("completed").rows
    assert len(rows) == 20
    assert rows[0][1:4] == ["cli_add", "cli_sums", "1"]
    assert rows[0][4].endswith("Z")
    assert abs(datetime.fromisoformat(rows[0][4]) - timezone.now()) < timedelta(hours=1)


@pytest.mark.parametrize(
    "arguments",
    [
        "failed --limit 0",
        "completed --limit 1001",
        "failed --limit ten",
        "prune --limit 10001",
        "prune --limit -1",
        "handlers --windows",
        "work --processes 0",
        "enqueue cli_add --backoff soon",
        "frobnicate",
    ],
)
def test_usage_errors_exit_with_2_and_name_the_value(cli, arguments):
    result = cli(*arguments.split())
    assert (result.status, result.out) == (2, "")
    assert arguments.split()[-1] in result.err


@pytest.mark.parametrize(
    "arguments", ["status --details", "failed", "completed", "search *", "search * --json"]
)
def test_inspection_never_reads_arguments(cli, failed_job, completed_job, arguments):
    failed_job(), completed_job()
    statements = []

    def note(execute, sql, *rest):
        statements.append(sql)
        return execute(sql, *rest)

    with connection.execute_wrapper(note):
        assert cli(*arguments.split()).out
    assert "jobs_job" in " ".join(statements)
    assert not re.search(r"\b(kw)?args\b", " ".join(statements))


def test_search_lists_matches_and_says_how_it_read_the_query(cli, failed_job, completed_job):
    job, _ = failed_job(label="spring"), completed_job(label="spring")
    result = cli("search", "label:spring AND state:failed")
    assert [row[:5] for row in result.rows] == [[str(job.id), "failed", "cli_break", "cli_mail", "spring"]]
    assert result.err.startswith("Read as: label:spring AND state:failed")
    assert json.loads(cli("search", "state:failed", "--json").out)["job_id"] == str(job.id)
    assert cli("search", "label:spring", "--count").out == "2\n"


def test_search_says_when_it_shows_only_some(cli):
    for label in "bca":
        add.using(label=label).enqueue(1)
    result = cli("search", "*", "--limit", 2, "--sort", "label", "--ascending")
    assert [row[4] for row in result.rows] == ["a", "b"]
    assert "More than 2 jobs match" in result.err


def test_a_query_may_start_with_a_minus(cli):
    kept, _ = add.enqueue(1), add.using(label="spring").enqueue(1)
    assert [row[0] for row in cli("search", "-label:spring").rows] == [str(kept.id)]


def test_a_bad_query_is_refused_with_advice(cli):
    result = cli("search", "lable:spring")
    assert (result.status, result.out) == (1, "")
    assert "label" in result.err


def test_show_gives_arguments_attempts_and_history(cli, failed_job):
    job = failed_job("disk full")
    cli("retry", job.id)
    text = cli("show", job.id).out
    for expected in ("state\tready", 'args\t["disk full"]', "raise RuntimeError(message)", "retry by"):
        assert expected in text
    assert json.loads(cli("show", job.id, "--json").out)["args"] == ["disk full"]


def test_show_lists_work_items(cli):
    job = split.enqueue(2)
    run_jobs()
    assert [row[2] for row in cli("show", job.id).rows if row[0] == "work_item"] == ["completed"] * 3


def test_show_says_why_a_job_waits(cli):
    first = add.using(ready=False).enqueue(1)
    rows = cli("show", add.using(after=first).enqueue(1).id).rows
    assert ["dependency", str(first.id), "pending"] in rows
    assert [str(first.id)] in [row[2:] for row in rows if row[0] == "waiting"]


def test_show_lists_steps_and_progress(cli):
    job = pay.enqueue(uuid.uuid4(), 2)
    run_jobs()
    rows = cli("show", job.id).rows
    assert ["progress", "1 of 2", "charged"] in rows
    assert [(row[1], row[3]) for row in rows if row[0] == "step"] == [("charge", '{"cents":200}')]
    assert json.loads(cli("show", job.id, "--json").out)["steps"][0]["result"] == {"cents": 200}


def test_status_tells_of_an_overdue_schedule(cli):
    job = add.using(schedule="@daily", job_name="sums").enqueue(1)
    assert cli("status").err == ""
    Job.objects.update(next_tick=datetime(2020, 1, 1, tzinfo=UTC))
    assert "Schedule sums: Its tick of 2020-01-01 00:00 UTC is overdue" in cli("status").err
    details = dict(cli("status", "--details").rows)
    assert details["overdue_schedules"] == "1" and str(job.id) in details["schedule_overdue"]
    assert json.loads(cli("status", "--details", "--json").out)["schedule_problems"][0]["kind"] == "overdue"


def test_handlers_gives_outcomes_and_percentiles(cli, failed_job, completed_job):
    failed_job(), completed_job(), completed_job()
    rows = cli("handlers", "--window", "1d").rows
    assert [row[:3] for row in rows] == [["cli_add", "2", "0"], ["cli_break", "0", "1"]]
    assert all(float(milliseconds) > 0 for milliseconds in rows[0][3:])
    assert json.loads(cli("handlers", "--json").out.splitlines()[0])["run_ms"]["p50"] == float(rows[0][3])


def test_search_suggests_the_handler_that_was_meant(cli):
    add.enqueue(1)
    assert "Did you mean: handler:cli_add" in cli("search", "handler:cli_adf").err


def test_show_refuses_an_unknown_id(cli):
    result = cli("show", "0199a1c4-62c8-7d11-8c1a-6e61498e74b1")
    assert result.status == 1
    assert "No job has the id" in result.err


@pytest.mark.parametrize("terminal", [False, True])
@pytest.mark.parametrize("arguments", ["failed", "search *", "search * --json", "show ID", "show ID --json"])
def test_text_from_jobs_stays_text(cli, failed_job, monkeypatch, arguments, terminal):
    job = failed_job(HOSTILE, label=HOSTILE)
    monkeypatch.setattr("jobs.cli.output.on_terminal", lambda: terminal)
    monkeypatch.setenv("COLUMNS", "400")
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    result = cli(*arguments.replace("ID", str(job.id)).split())
    assert "[bold]" in result.out
    assert not re.search("[\r\x1b\x9b\u202e\u2028]", result.out)
    assert not re.search(r"(^|\t)\s*=|^y", result.out, re.MULTILINE)
    if "--json" in arguments:
        assert json.loads(result.out)["label"] == HOSTILE


@pytest.mark.parametrize("columns", [60, 80, 200])
def test_a_terminal_gets_headings_and_whole_ids(cli, failed_job, monkeypatch, columns):
    job = failed_job("the disk is full")
    monkeypatch.setattr("jobs.cli.output.on_terminal", lambda: True)
    monkeypatch.setenv("COLUMNS", str(columns))
    text = cli("failed").out
    for expected in ("attempts", str(job.id), "the disk is full"):
        assert expected in text.lower()
    assert max(map(len, text.splitlines())) <= columns


def test_djangos_own_options_work_after_a_sub_command(cli):
    assert cli("status", "-v", 2, "--no-color", "--settings", "tests.settings").status == 0


def test_call_command_gets_the_output(db):
    out = io.StringIO()
    call_command("jobs", "status", "--json", stdout=out)
    assert json.loads(out.getvalue())["pending"] == 0


@pytest.mark.parametrize("words", ["cli_break", "mail", "refused", "connection refused", "Failed"])
def test_plain_words_that_find_nothing_suggest_a_query_that_does(cli, failed_job, words):
    job = failed_job("Connection refused")
    result = cli("search", words)
    assert result.out == ""
    assert cli("search", result.err.partition("Try: ")[2]).rows[0][0] == str(job.id)


@pytest.mark.parametrize("command", ["status", "failed", "completed"])
def test_a_misspelt_queue_does_not_pass_for_an_empty_one(cli, command):
    assert "no job uses the queue cli_sumz" in cli(command, "--queue", "cli_sumz").err
    assert cli(command, "--queue", "cli_sums").err == ""
