"""Imported jobs that had not ended really run: when asked, once, and from where they stood."""

from datetime import timedelta

import msgspec
import pytest
from django.utils import timezone

from jobs import records
from jobs.engine.operate import act
from jobs.engine.recurring import Declaration, declare
from jobs.errors import InvalidInput
from jobs.models import Job, WorkItem
from jobs.testing import run_jobs
from tests.support.sample_jobs import TESTER, job_in, start_one
from tests.transfer.helpers import as_lines, exported, imported, move, parsed, wipe


def jobs_only(record):
    return record["type"] == "job"


def pages(sample):
    return sorted(page or 0 for page, *_ in sample.runs)


with_and_without_items = pytest.mark.parametrize("keep", [bool, jobs_only], ids=["with items", "jobs only"])


@with_and_without_items
@pytest.mark.parametrize("state", ["ready", "running", "scheduled", "notReady"])
def test_an_unfinished_job_is_held_until_promoted(sample, state, keep):
    job = job_in(state, sample)
    assert move(resume=False, keep=keep).held == (state != "notReady")
    assert job.state == "notReady" and run_jobs(delayed=True) == 0
    act("promote", job.id, TESTER)
    assert run_jobs() == 1 and job.state == "succeeded" and WorkItem.objects.count() == 1


@with_and_without_items
@pytest.mark.parametrize(
    ("state", "arrives", "runs_now", "runs_later"),
    [
        ("ready", "ready", 1, 0),
        ("running", "ready", 1, 0),
        ("scheduled", "scheduled", 0, 1),
        ("notReady", "notReady", 0, 0),
    ],
)
def test_a_resumed_job_runs_when_it_would_have(sample, state, arrives, runs_now, runs_later, keep):
    job = job_in(state, sample)
    move(resume=True, keep=keep)
    assert job.state == arrives
    assert (run_jobs(), run_jobs(delayed=True)) == (runs_now, runs_later)
    assert job.state == ("succeeded" if runs_now or runs_later else state)


@with_and_without_items
@pytest.mark.parametrize(
    ("state", "action"), [("succeeded", "requeue"), ("discarded", "retry"), ("failed", "retry")]
)
def test_an_ended_job_gets_no_work_until_someone_asks(sample, state, action, keep):
    job = job_in(state, sample)
    move(resume=True, keep=keep)
    assert (job.state, run_jobs()) == (state, 0)
    act(action, job.id, TESTER)
    assert run_jobs() == 1


@pytest.mark.parametrize("resume", [True, False])
def test_a_fan_out_goes_on_from_where_it_stood(sample, resume):
    job = sample.collect.enqueue()
    run_jobs(limit=2)
    start_one("collection")
    move(resume)
    if not resume:
        act("promote", job.id, TESTER)
    assert run_jobs(limit=1) == 1 and job.state == "ready"
    assert run_jobs() == 1 and pages(sample) == [0, 1, 2, 3]
    job.refresh_from_db()
    assert (job.state, job.document_count) == ("succeeded", 40)


def test_a_fan_out_without_its_items_starts_over_with_its_whole_allowance(sample):
    job = sample.collect.using(max_documents=40).enqueue()
    run_jobs(limit=3)
    move(resume=True, keep=jobs_only)
    assert run_jobs() == 4 and job.state == "succeeded"


def test_a_retry_reruns_only_the_child_that_failed(sample):
    sample.broken.add(2)
    job = sample.collect.enqueue()
    run_jobs()
    move(resume=False)
    sample.broken.clear()
    act("retry", job.id, TESTER)
    assert run_jobs() == 1 and pages(sample) == [0, 1, 2, 2, 3] and job.state == "succeeded"


@pytest.mark.parametrize("resume", [True, False])
@pytest.mark.parametrize("ran", [2, 4], ids=["during an execution", "between executions"])
def test_a_periodic_jobs_windows_leave_no_gap(sample, resume, ran):
    job = sample.collect.using(schedule="0 3 1 1 *", timezone="Europe/Paris").enqueue()
    act("promote", job.id, TESTER)
    run_jobs(limit=ran)
    move(resume)
    if not resume:
        assert job.state == "disabled" and run_jobs() == 0
        act("enable", job.id, TESTER)
    assert run_jobs() == 4 - ran
    job.refresh_from_db()
    assert (job.state, job.next_tick.hour) == ("scheduled", 2)
    act("promote", job.id, TESTER)
    assert run_jobs() == 4
    (_, _, first_end), (_, second_start, _) = sample.runs[0], sample.runs[-1]
    assert first_end == second_start


@pytest.mark.parametrize("state", ["scheduled", "running"])
def test_a_periodic_job_that_missed_ticks_fires_once(sample, state):
    sample.echo.using(schedule="0 3 1 1 *").enqueue()
    [record] = parsed(exported())
    wipe()
    long_ago = (timezone.now() - timedelta(days=2000)).isoformat()
    imported(as_lines([record | {"state": state, "preferred_start_time": long_ago}]), resume=True)
    assert (run_jobs(), run_jobs()) == (1, 0)


def test_a_recurring_job_from_a_saved_search_is_still_its_declarations(sample):
    declare([Declaration("nightly", "0 3 * * *", "UTC", sample.internal.fields)])
    saved = msgspec.json.encode({"records": records.jobs([Job.objects.get().id])})
    wipe()
    imported(saved, resume=True)
    assert Job.objects.get().recurring == "nightly"


def test_a_job_from_a_saved_search_does_not_run_without_the_arguments_that_it_had(sample):
    made = [sample.echo.enqueue("one customer"), sample.internal.enqueue()]
    saved = as_lines(map(records.plain, records.jobs([job.id for job in made])))
    wipe()
    assert (imported(saved, resume=True).held, run_jobs()) == (1, 1)
    assert [job.state for job in made] == ["notReady", "succeeded"]


def test_saved_searches_of_jobs_and_then_of_items_keep_executions_apart(sample):
    sample.broken.add(2)
    job = sample.collect.using(schedule="@daily").enqueue()
    for ran in (4, 1):
        act("promote", job.id, TESTER)
        run_jobs(limit=ran)
    items = records.work_items(list(WorkItem.objects.values_list("id", flat=True)))
    saved = [records.plain(record) | {"execution": None} for record in (*records.jobs([job.id]), *items)]
    wipe()
    imported(as_lines(saved), resume=True)
    job.refresh_from_db()
    assert job.fanned_out and job.execution_documents == 10
    assert sorted(WorkItem.objects.values_list("execution", flat=True)) == [0] * 4 + [1] * 4


def test_a_later_file_adds_no_work_to_a_job_that_is_here(sample):
    job = sample.collect.enqueue()
    early = exported()
    sample.broken.add(1)
    run_jobs(limit=2)
    late = exported()
    wipe()
    imported(early, resume=True)
    result = imported(late, resume=True)
    assert (result.jobs, result.work_items, result.skipped) == (0, 1, 4)
    sample.broken.clear()
    assert run_jobs() == 4 and job.state == "succeeded"


def test_a_held_job_that_was_given_a_later_files_items_can_move_again(sample):
    job = job_in("notReady", sample)
    early = exported()
    act("promote", job.id, TESTER)
    run_jobs()
    late = exported()
    wipe()
    imported(early)
    imported(late)
    move(resume=True)
    act("promote", job.id, TESTER)
    assert run_jobs() == 1 and job.state == "succeeded"


def test_erased_payloads_do_not_come_back(sample):
    job = sample.collect.enqueue()
    run_jobs()
    content = exported()
    act("delete", job.id, TESTER)
    WorkItem.stored.all().delete()
    assert imported(content).work_items == 0


@pytest.mark.parametrize("duplicate_is", ["in the file", "in the database"])
def test_a_unique_key_that_is_taken_is_named_by_line(sample, duplicate_is):
    keyed = sample.echo.using(unique_key="k")
    ended = keyed.enqueue()
    run_jobs()
    keyed.enqueue()
    content = as_lines(filter(jobs_only, parsed(exported())))
    wipe()
    duplicate = keyed.enqueue()
    if duplicate_is == "in the file":
        content = exported() + content
        wipe()
    line = len(content.splitlines())
    with pytest.raises(InvalidInput, match=f"line {line}: job {duplicate.id} has the same unique_key"):
        imported(content)
    assert not Job.objects.filter(id=ended.id).exists()


@pytest.mark.parametrize("requeued", [False, True])
def test_a_later_export_of_a_stored_job_adds_no_work_to_its_retry(sample, requeued):
    sample.broken.add(None)
    job = sample.collect.enqueue()
    run_jobs()
    earlier = exported()
    sample.broken.clear()
    act("retry", job.id, TESTER)
    if requeued:
        run_jobs()
        act("requeue", job.id, TESTER)
    sample.broken.add(2)
    run_jobs()
    later = exported()
    wipe()
    imported(earlier)
    assert imported(later).work_items == (7 if requeued else 3)
    sample.broken.clear()
    sample.runs.clear()
    act("retry", job.id, TESTER)
    run_jobs()
    assert (job.state, pages(sample)) == ("succeeded", [0, 1, 2, 3])


def test_a_periodic_job_goes_on_from_saved_search_replies(sample):
    job = sample.collect.using(
        schedule="@daily", query={"q": 1}, query_from=timezone.now() - timedelta(days=9)
    ).enqueue()
    for broken in ({None}, set()):
        sample.broken.clear()
        sample.broken.update(broken)
        act("promote", job.id, TESTER)
        run_jobs()
    act("promote", job.id, TESTER)
    covered = Job.objects.get().covered_until
    items = records.work_items(list(WorkItem.objects.values_list("id", flat=True)))
    saved = as_lines(map(records.plain, [*records.jobs([job.id]), *items]))
    wipe()
    imported(saved, resume=True)
    assert Job.objects.get().covered_until == covered is not None
    assert sorted(WorkItem.objects.values_list("execution", flat=True)) == [1, 2, 2, 2, 2, 3]
    assert run_jobs() == 4 and (job.state, Job.objects.get().error) == ("scheduled", None)
