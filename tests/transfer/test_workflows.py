"""Keys, dependencies, steps, pauses, secrets and RQ's jobs go on from where they stood."""

import uuid
from datetime import UTC, datetime

import pytest

from jobs import current, job
from jobs.engine import pauses, recurring
from jobs.engine.operate import act
from jobs.engine.recurring import Declaration
from jobs.engine.reschedule import differs_from_code, reschedule
from jobs.errors import InvalidInput, Refused
from jobs.models import Attempt, Job, PausedQueue, WorkItem
from jobs.searching import parse_jobs
from jobs.testing import run_jobs
from tests.support.sample_jobs import TESTER, start_one
from tests.transfer.helpers import as_lines, exported, imported, move, parsed, wipe

IDS = [str(uuid.UUID(int=number)) for number in range(1, 6)]


@pytest.fixture
def work(sample):
    @job(name="work", max_attempts=1)
    def work(name, password=None):
        work.runs.append(current().step("first", lambda: f"{name} {len(work.runs)}").split()[0])
        if name in work.broken:
            current().progress(1, 2, f"trying {password}")
            raise ValueError(f"{name} rejected {password}")
        return current().step("first again", len, current().dependencies)

    work.runs, work.broken = [], set()
    return work


def state(made):
    return Job.objects.live().get(id=made.id).state


def waiting(id, *after, **keys):
    links = [{"job_id": each} for each in after]
    return {
        "job_id": id,
        "state": "notReady",
        "handler": "work",
        "args": [id[-1]],
        "dependencies": links,
    } | keys


@pytest.mark.parametrize("resume", [True, False])
def test_a_workflow_goes_on(work, resume):
    done = work.enqueue("done")
    run_jobs()
    first = work.enqueue("first")
    last, alert = (
        work.using(after=[done, first]).enqueue("last"),
        work.using(after=first, when="failed").enqueue("x"),
    )
    move(resume)
    if not resume:
        assert run_jobs() == 0
        act("promote", first.id, TESTER)
    run_jobs()
    assert (work.runs, Job.objects.get(id=last.id).result, state(alert)) == (
        ["done", "first", "last"],
        2,
        "cancelled",
    )


@pytest.mark.parametrize("resume", [True, False])
def test_a_dependency_that_has_ended_here_since_is_not_waited_for(work, resume):
    first = work.enqueue("first")
    last = work.using(after=first).enqueue("last")
    content = exported(Job.objects.filter(id=last.id))
    Job.objects.filter(id=last.id).delete()
    run_jobs()
    assert (imported(content, resume).held, run_jobs()) == ((0, 1) if resume else (1, 0))


def test_dependencies_may_come_in_any_order_and_an_ended_one_may_be_gone(work):
    pruned = {"job_id": IDS[4], "outcome": "succeeded"}
    records = [waiting(IDS[0], IDS[1], IDS[2]), waiting(IDS[1], IDS[2], state="ready")]
    imported(as_lines([*records, waiting(IDS[2], dependencies=[pruned])]), resume=True)
    run_jobs()
    assert work.runs == ["3", "2", "1"]


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([waiting(IDS[0], IDS[0])], f"line 1: job {IDS[0]} depends on itself"),
        (
            [
                waiting(IDS[0], IDS[1]),
                waiting(IDS[1], IDS[4], IDS[2]),
                waiting(IDS[2], IDS[1]),
                waiting(IDS[4]),
            ],
            f"line 2: job {IDS[1]} depends on itself",
        ),
        ([waiting(IDS[0]), waiting(IDS[1], IDS[2])], f"line 2: it waits for job {IDS[2]}, which is neither"),
        ([waiting(IDS[0], schedule="@daily"), waiting(IDS[1], IDS[0])], "line 2: .* is periodic"),
        ([waiting(IDS[0]), waiting(IDS[1], IDS[0], IDS[0])], "line 2: two of its dependencies"),
        ([waiting(IDS[0]), waiting(IDS[1], IDS[0], when="later")], "line 2: when must be"),
    ],
)
def test_dependencies_that_could_never_be_met_store_nothing(work, records, message):
    with pytest.raises(InvalidInput, match=message):
        imported(as_lines([*records, {"type": "pause", "queue": "default"}]), resume=True)
    assert not Job.objects.exists() and not PausedQueue.objects.exists()


@pytest.mark.parametrize("resume", [True, False])
def test_a_keys_jobs_still_run_one_at_a_time_and_in_order(work, resume):
    made = [work.using(concurrency_key=7, priority=number).enqueue(str(number)) for number in range(4)]
    run_jobs(limit=1)
    content = exported()
    wipe()
    imported(b"\n".join(reversed(content.splitlines())), resume)
    for each in made[1:] if not resume else ():
        act("promote", each.id, TESTER)
    run_jobs()
    assert work.runs == ["0", "1", "2", "3"]


@pytest.mark.parametrize("alone", [False, True])
def test_a_follower_runs_after_the_job_that_was_running(work, alone):
    debounced = work.using(unique_key="k", debounce=0)
    debounced.enqueue("first")
    start_one("default")
    follower = debounced.enqueue("second")
    assert Job.objects.get(id=follower.id).is_follower
    move(resume=True, keep=lambda record: not alone or record["job_id"] == str(follower.id))
    assert (state(follower) == "notReady") != alone
    run_jobs(delayed=True)
    assert work.runs == ["first", "second"][alone:]


def test_a_retry_does_not_repeat_a_step_that_was_stored_before_the_move(work):
    work.broken.add("a")
    made = work.enqueue("a")
    run_jobs()
    move(resume=True)
    Job.objects.update(args=["b"])
    act("retry", made.id, TESTER)
    run_jobs()
    assert (work.runs, state(made)) == (["a", "a"], "succeeded")


def test_an_edited_declaration_stays_edited(work):
    declaration = Declaration("nightly", "0 3 * * *", "UTC", work.fields)
    recurring.declare([declaration])
    reschedule(Job.objects.get().id, {"schedule": "0 5 * * *"}, TESTER)
    move(resume=True)
    recurring.declare([declaration], starting=True)
    assert (differs_from_code(stored := Job.objects.get()), stored.next_tick.hour) == (True, 5)


def test_a_schedule_that_is_now_refused_still_imports(work):
    imported(as_lines([waiting(IDS[0], state="scheduled", schedule="*/90 * * * *")]), resume=True)
    assert Job.objects.get().next_tick.minute == 0


@pytest.mark.parametrize("resume", [True, False])
def test_a_paused_queue_arrives_paused(work, resume):
    work.enqueue("a")
    for queue in ("default", "Bulk Mail"):
        pauses.pause(queue, TESTER)
    before, content = list(PausedQueue.objects.order_by("name").values()), exported()
    wipe()
    assert imported(content, resume).paused == ["Bulk Mail", "default"]
    assert (list(PausedQueue.objects.order_by("name").values()), run_jobs()) == (before, 0)
    pauses.resume("default")
    assert imported(content, resume).paused == []
    assert PausedQueue.objects.count() == 1


def test_a_query_takes_only_the_pauses_that_hold_back_its_jobs(work):
    work.using(label="a").enqueue("ended")
    run_jobs()
    work.using(label="a", queue="other").enqueue("waiting")
    for queue in ("default", "other"):
        pauses.pause(queue, TESTER)
    records = parsed(exported(parse_jobs("label:a").queryset()))
    assert [record["queue"] for record in records if record["type"] == "pause"] == ["other"]


def test_errors_are_masked_as_they_arrive(sample):
    error = "ValueError: rejected s3cr3t-of-the-child and s3cr3t-of-the-job"
    attempt = {"number": 1, "outcome": "failed", "started": "2025-01-01", "error": error}
    failed = {"job_id": IDS[0], "state": "failed", "error": error, "masked_error": error}
    child = failed | {"work_item_id": IDS[2], "parent_work_item_id": IDS[1], "attempt_history": [attempt]}
    child |= {"kwargs": {"token": "s3cr3t-of-the-child"}, "progress_message": error}
    imported(as_lines([failed | {"args": ["s3cr3t-of-the-job"]}, child]))
    readable = [
        Job.objects.values_list("masked_error", "error_text", "error_kind").get(),
        WorkItem.objects.values_list("masked_error", "progress_message").get(),
        Attempt.objects.values_list("masked_error").get(),
    ]
    assert all("rejected" in text and "s3cr3t" not in text for texts in readable for text in texts)
    assert Job.objects.get().error == error


def test_a_registered_handler_says_which_arguments_are_secret(work):
    record = {"job_id": IDS[0], "state": "failed", "handler": "work", "args": ["alice-smith", "hunter2-x"]}
    imported(as_lines([record | {"error": "alice-smith gave hunter2-x"}]))
    masked = Job.objects.get().masked_error
    assert "alice-smith" in masked and "hunter2" not in masked


@pytest.mark.parametrize("was", ["ready", "running", "notReady", "failed", "succeeded"])
def test_an_rq_job_arrives_as_history_that_nothing_can_run(work, was):
    record = {"job_id": IDS[0], "state": was, "handler": "work", "args": ["a"], "rq_job_id": "mail-1"}
    item = {"job_id": IDS[0], "work_item_id": IDS[1], "state": "ready"}
    imported(as_lines([record | {"schedule_time": datetime.now(UTC).isoformat()}, item]), resume=True)
    stored = Job.objects.live().get()
    assert (stored.state, stored.rq_job_id) == (
        was if was in ("failed", "succeeded") else "cancelled",
        "mail-1",
    )
    for action in ("retry", "requeue", "promote"):
        with pytest.raises(Refused):
            act(action, stored.id, TESTER)
    assert (WorkItem.stored.count(), run_jobs()) == (0, 0)
