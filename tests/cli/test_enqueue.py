import io
from datetime import UTC, datetime

import pytest

from jobs.models import Job
from jobs.testing import run_jobs

ORDER = "0199a1c4-62c8-7d11-8c1a-6e61498e74b1"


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


def test_a_duplicate_is_said_to_be_one(cli):
    first = cli("enqueue", "cli_add", "[1]", "--unique-key", "k", "--debounce", 60)
    again = cli("enqueue", "cli_add", "[2]", "--unique-key", "k")
    assert (first.err, again.out, Job.objects.get().args) == ("", first.out, [1])
    assert "duplicate" in again.err and "nothing was enqueued" in again.err
    assert "replaced" in cli("enqueue", "cli_add", "[3]", "--unique-key", "k", "--debounce", 60).err
    assert Job.objects.get().args == [3]


def test_options_set_attempts_keys_and_dependencies(cli):
    first = cli("enqueue", "cli_add", "[1]").out.strip()
    options = f"--after {first} --when ended --timeout 9 --max-attempts 7 --backoff 5,60 --concurrency-key c"
    job = Job.objects.get(id=cli("enqueue", "cli_add", "[1]", *options.split()).out.strip())
    assert (job.state, job.when, job.concurrency_key) == ("notReady", "ended", "c")
    assert (job.timeout, job.max_attempts, job.backoff, run_jobs()) == (9, 7, [5, 60], 2)


def test_text_reaches_the_handler_as_its_annotated_type(cli):
    cli("enqueue", "cli_pay", f'["{ORDER}", 2]')
    run_jobs()
    assert Job.objects.get().result == ORDER.replace("-", "")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cli_ad", "[1]"], "Did you mean 'cli_add'?"),
        (["cli_add", "{'a': 1}"], "JSON_ARGUMENTS is not JSON"),
        (["cli_add", "[NaN]"], "JSON_ARGUMENTS is not JSON"),
        (["cli_add", '["\udcff"]'], "JSON_ARGUMENTS is not JSON"),
        (["cli_add", "[" * 100_000], "JSON_ARGUMENTS is not JSON"),
        (["cli_pay", '["the first", 2]'], "order"),
        (["cli_pay", f'["{ORDER}", "two"]'], "euros"),
        (["cli_add", "[1]", "--after", ORDER], "no job has that id"),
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
