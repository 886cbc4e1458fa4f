import uuid
from datetime import timedelta

import pytest
from django.utils import timezone

from jobs.engine.recurring import Declaration, declare
from jobs.models import Job, Tally
from jobs.stats import queues
from jobs.testing import run_jobs
from tests.cli.handlers import add
from tests.engine.helpers import claim


def test_retry_resets_a_failed_job_and_records_who_did_it(cli, failed_job):
    job = failed_job()
    assert cli("retry", job.id) == (0, f"retried {job.id}\n", "")
    job = Job.objects.get(id=job.id)
    assert (job.state, job.attempts, job.error, job.finished) == ("ready", 0, None, None)
    assert job.history.get(action="retry").interface == "command"


def test_a_discarded_job_does_not_run_until_it_is_retried(cli):
    job = add.enqueue(1)
    assert cli("discard", f" {str(job.id).upper()} ").out == f"discarded {job.id}\n"
    assert run_jobs() == 0
    cli("retry", job.id)
    assert run_jobs() == 1


@pytest.mark.parametrize("action", ["retry", "discard"])
def test_retry_and_discard_refuse_a_running_job(cli, action):
    job = add.enqueue(1)
    claim()
    result = cli(action, job.id)
    assert (result.status, result.out) == (1, "")
    assert "it is running" in result.err
    assert job.state == "running"


@pytest.mark.parametrize(("action", "state"), [("fail", "failed"), ("move-to-wait", "ready")])
def test_a_running_job_can_be_stopped(cli, action, state):
    job = add.enqueue(1)
    claim()
    assert cli(action, job.id).status == 0
    assert job.state == state


def test_a_job_can_be_taken_through_its_life(cli):
    job = add.using(ready=False).enqueue(1)
    assert cli("promote", job.id).out == f"promoted {job.id}\n"
    run_jobs()
    for action, state in [("requeue", "ready"), ("cancel", "cancelled"), ("delete", "deleted")]:
        assert cli(action, job.id).status == 0
        assert job.state == state


def test_a_periodic_job_can_be_switched_off_and_on(cli):
    job = add.using(schedule="0 3 1 1 *").enqueue(1)
    for action, state in [("disable", "disabled"), ("enable", "scheduled")]:
        assert cli(action, job.id).out == f"{action}d {job.id}\n"
        assert job.state == state


def test_each_of_several_ids_is_answered(cli, failed_job):
    failed, ready, unknown = failed_job(), add.enqueue(1), uuid.uuid4()
    result = cli("retry", ready.id, failed.id, unknown, failed.id)
    assert (result.status, result.out) == (1, f"retried {failed.id}\n")
    assert str(ready.id) in result.err
    assert f"No job has the id {unknown}" in result.err


def test_one_malformed_id_changes_nothing(cli, failed_job):
    job = failed_job()
    result = cli("retry", job.id, "12345")
    assert result.status == 1
    assert "'12345' is not a job id" in result.err
    assert job.state == "failed"


@pytest.mark.parametrize("arguments", [[], [uuid.uuid4(), "--query", "label:x"], ["--yes"]])
def test_an_action_takes_either_ids_or_a_query(cli, arguments):
    assert cli("retry", *map(str, arguments)).status == 2


def test_a_query_only_counts_until_it_is_confirmed(cli, failed_job):
    wanted, other = failed_job(label="spring"), failed_job(label="autumn")
    add.using(label="spring").enqueue(1)

    counted = cli("retry", "--query", "label:spring")
    assert counted[:2] == (0, "2 jobs match: 1 would be retried, 1 not eligible\n")
    assert "--yes" in counted.err
    assert wanted.state == "failed"

    assert cli("retry", "--query", "label:spring", "--yes").out == "retried 1 jobs, 1 not eligible\n"
    assert (wanted.state, other.state) == ("ready", "failed")


@pytest.mark.parametrize("query", ["", "state:failed queue:other", "a OR b AND state:failed", "stat:failed"])
def test_a_doubtful_query_acts_on_nothing(cli, failed_job, query):
    job = failed_job()
    assert cli("cancel", "--query", query, "--yes")[:2] == (1, "")
    assert job.state == "failed"


def test_prune_takes_one_bounded_batch_past_retention(cli, completed_job, failed_job):
    for _ in range(3):
        completed_job()
    kept = failed_job()
    assert cli("prune").out == "pruned 0 jobs\n"
    then = timezone.now() - timedelta(days=8)
    Job.objects.update(created=then, updated=then, finished=then)
    assert [cli("prune", "--limit", 2).out for _ in range(2)] == ["pruned 2 jobs\n", "pruned 1 jobs\n"]
    assert Job.objects.get().id == kept.id


def test_pause_holds_a_queue_until_resume(cli):
    add.enqueue(1)
    assert cli("pause", "cli_sums") == (0, "paused cli_sums\n", "")
    assert run_jobs() == 0
    assert cli("resume", "cli_sums") == (0, "resumed cli_sums\n", "")
    assert run_jobs() == 1


def test_a_misspelt_queue_does_not_pass_unnoticed(cli):
    assert "no job uses the queue cli_sumz" in cli("pause", "cli_sumz").err
    assert "was not paused" in cli("resume", "cli_sums").err
    assert list(queues.paused()) == ["cli_sumz"]


@pytest.mark.django_db(transaction=True)
def test_an_import_names_the_queues_that_it_pauses(cli, tmp_path):
    cli("pause", "cli_sums")
    (tmp_path / "jobs.jsonl").write_text(cli("export").out)
    cli("resume", "cli_sums")
    assert "paused, as in the file: cli_sums" in cli("import", tmp_path / "jobs.jsonl").err


@pytest.mark.parametrize("queue", ["low-priority", "netbox_dns.sync", "Bulk Mail"])
def test_rqs_queue_names_work_in_every_command(cli, queue):
    job_id = cli("enqueue", "cli_add", "[1]").out.strip()
    assert cli("reschedule", job_id, "--queue", queue).status == cli("pause", queue).status == 0
    assert (run_jobs(), dict(cli("status", "--queue", queue).rows)["pending"]) == (0, "1")
    assert (cli("resume", queue).err, run_jobs()) == ("", 1)
    assert cli("completed", "--queue", queue).rows[0][:3] == [job_id, "cli_add", queue]


def test_reschedule_previews_changes_and_reverts_a_declaration(cli):
    declare([Declaration("nightly", "0 3 * * *", "UTC", add.fields)])
    job_id, change = Job.objects.get().id, ["--schedule", "30 4 * * *", "--timezone", "Asia/Tokyo"]
    first, *runs = cli("reschedule", "nightly", *change, "--dry-run").rows
    assert (first, Job.objects.get().schedule) == ([f"would reschedule {job_id}"], "0 3 * * *")
    assert [time[10:] for _, time in runs] == ["T04:30:00+09:00"] * 5
    assert "schedule from 0 3 * * * to 30 4 * * *" in cli("reschedule", job_id, *change).err
    assert "differs_from_code\t0 3 * * *\tUTC" in cli("show", job_id).out
    assert cli("reschedule", job_id, "--revert", *change).status == 1
    assert cli("reschedule", job_id, "--revert").rows[1][1].endswith("T03:00:00+00:00")
    assert "differs_from_code" not in cli("show", job_id).out


def test_recount_names_what_it_corrects(cli):
    add.enqueue_many([(1,), (2,)])
    Tally.objects.all().delete()
    assert cli("recount") == (
        0,
        "corrected 1 counts\n",
        "cli_add in cli_sums: the count of ready jobs was 2 too low.\n",
    )
    assert (dict(cli("status").rows)["pending"], cli("recount").out) == ("2", "corrected 0 counts\n")
