import io
from datetime import UTC, datetime

import pytest

from jobs.models import Job
from jobs.testing import run_jobs


@pytest.mark.parametrize("arguments", ["[1, 2]", '{"a": 1, "b": 2}', "\ufeff [3]\r\n"])
def test_enqueue_prints_the_id_of_a_job_that_gets_its_arguments(cli, arguments):
    result = cli("enqueue", "cli_add", arguments)
    run_jobs()
    assert Job.objects.get(id=result.out.strip()).result == 3


def test_arguments_can_come_from_standard_input(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO('["é"]'))
    cli("enqueue", "cli_add", "-")
    assert Job.objects.get().args == ["é"]


def test_options_describe_the_job(cli):
    options = "--queue bulk --priority -5 --label spring --tag a --tag b --run-at 2999-01-01T10:00+02:00"
    cli("enqueue", "cli_add", "[1]", *options.split(), "--query", '{"q": 1}')
    job = Job.objects.get()
    assert (job.queue, job.priority, job.label, job.tags) == ("bulk", -5, "spring", ["a", "b"])
    assert (job.query, job.preferred_start_time) == ({"q": 1}, datetime(2999, 1, 1, 8, tzinfo=UTC))


def test_a_job_can_be_held_periodic_or_unique(cli):
    def enqueue(*options):
        return Job.objects.get(id=cli("enqueue", "cli_add", "[1]", *options).out.strip())

    assert enqueue("--hold").state == "notReady"
    assert enqueue("--schedule", "0 3 * * *", "--timezone", "Europe/Paris").next_tick
    assert enqueue("--unique-key", "k") == enqueue("--unique-key", "k")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cli_ad", "[1]"], "Did you mean 'cli_add'?"),
        (["cli_add", "{'a': 1}"], "JSON_ARGUMENTS is not JSON"),
        (["cli_add", "[NaN]"], "JSON_ARGUMENTS is not JSON"),
        (["cli_add", '["\udcff"]'], "JSON_ARGUMENTS is not JSON"),
        (["cli_add", "[" * 100_000], "JSON_ARGUMENTS is not JSON"),
        (["cli_add", "42"], "must be a list"),
        (["cli_add"], "missing a required argument: 'a'"),
        (["cli_add", f'["{"x" * 2**20}"]'], "the limit is 1 MB"),
        (["cli_add", "[1]", "--priority", "urgent"], "priority must be"),
        (["cli_add", "[1]", "--delay", "nan"], "delay must be"),
        (["cli_add", "[1]", "--schedule", "61 * * * *"], "not a valid cron expression"),
    ],
)
def test_bad_input_is_one_line_and_no_job(cli, arguments, message):
    result = cli("enqueue", *arguments)
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
    assert message in result.err
    assert not Job.objects.exists()
