"""An action on a record acts on the real RQ job."""

from datetime import timedelta

import django_rq
import pytest
from rq import Retry

from jobs.engine import pauses
from jobs.engine.operate import act, act_on_ids, act_on_matches
from jobs.engine.prune import prune
from jobs.errors import Refused
from jobs.models import Attempt, Job
from jobs.models.rq_job import RQJob
from jobs.stats.attempts import attempts_of
from tests.rq import tasks
from tests.rq.conftest import ME, record_of, wait_for
from tests.support.waiting import wait_until


def do(action, job):
    act(action, record_of(job).id, ME)
    return record_of(job).state


def test_actions_on_waiting_jobs(queue, workers):
    later, dropped = (queue.enqueue_in(timedelta(hours=1), tasks.note, key) for key in ("later", "dropped"))
    cancelled = queue.enqueue(tasks.note, "cancelled")
    deferred = queue.enqueue(tasks.note, "deferred", depends_on=dropped)

    assert [do("promote", later), do("promote", deferred)] == ["ready", "ready"]
    assert [do("discard", dropped), do("cancel", cancelled)] == ["discarded", "cancelled"]

    assert queue.job_ids == [later.id, deferred.id]
    assert (queue.scheduled_job_registry.count, queue.deferred_job_registry.count) == (0, 0)
    assert set(queue.canceled_job_registry.get_job_ids()) == {dropped.id, cancelled.id}
    assert do("retry", dropped) == "ready"
    workers.drain()
    assert tasks.notes() == ["later", "deferred", "dropped"]
    assert record_of(cancelled).state == "cancelled"


@pytest.mark.parametrize("is_forgotten", [False, True])
def test_retry_and_requeue_in_bulk(queue, workers, is_forgotten):
    failed = [queue.enqueue(tasks.flaky, key, 3, retry=Retry(max=1)) for key in "ab"]
    done = queue.enqueue(tasks.note, "done")
    workers.drain()
    if is_forgotten:
        queue.connection.delete(*(job.key for job in [*failed, done]))

    *_, report = act_on_matches("retry", [list(Job.objects.values_list("id", flat=True))], ME)
    assert (report.done, report.not_eligible, do("requeue", done)) == (2, 1, "ready")
    assert (record_of(done).result, record_of(failed[0]).error) == (None, None)
    workers.drain()

    assert {record_of(job).state for job in [*failed, done]} == {"succeeded"}
    assert [tasks.notes().count(key) for key in ("a", "b", "done")] == [4, 4, 2]
    assert (queue.failed_job_registry.count, failed[0].return_value()) == (0, "a")


@pytest.mark.parametrize(("action", "state"), [("fail", "failed"), ("cancel", "cancelled")])
def test_stopping_a_running_job_kills_it_and_it_is_not_retried(queue, workers, action, state):
    job = queue.enqueue(tasks.wait_for, "a", "never", retry=Retry(max=3))
    workers.start()
    wait_until(tasks.notes)
    wait_for(job, "running")
    with pytest.raises(Refused, match="RQ cannot put back a job that is running"):
        do("move_to_wait", job)

    assert do(action, job) == state

    wait_for(queue.enqueue(tasks.nothing), "succeeded")
    record = record_of(job)
    [attempt] = attempts_of(record.id)
    assert (record.state, attempt.outcome, job.get_status(), tasks.notes()) == (
        state,
        "stopped",
        "stopped",
        ["a"],
    )
    assert record.error == ("Failed by hand" if action == "fail" else None)
    assert "Waiting" in attempt.logs


def test_delete_and_prune_leave_no_copy_of_the_job(project, queue, workers):
    deleted, pruned = queue.enqueue(tasks.flaky, "a", 1), queue.enqueue(tasks.note, "b")
    workers.drain()

    assert do("delete", deleted) == "deleted"
    assert (queue.fetch_job(deleted.id), queue.failed_job_registry.count, record_of(deleted).args) == (
        None,
        0,
        None,
    )
    assert list(RQJob.objects.values_list("id", flat=True)) == [record_of(pruned).id]

    project.JOBS_KEEP_COMPLETED_DAYS = project.JOBS_KEEP_FAILED_DAYS = 0
    prune()
    workers.drain()
    assert (Job.objects.count(), RQJob.objects.count(), Attempt.objects.count()) == (0, 0, 0)


def test_refusals_give_their_reasons(queue, workers, redis_server):
    old = record_of(queue.enqueue(tasks.flaky, "old", 1, job_id="same"))
    imported = record_of(queue.enqueue(tasks.flaky, "imported", 1))
    workers.drain()
    RQJob.objects.filter(id=imported.id).delete()
    new = record_of(queue.enqueue(tasks.note, "new", job_id="same"))

    reasons = act_on_ids("retry", [old.id, imported.id], ME).reasons

    assert reasons == {
        old.id: "another job has the RQ id same and has not ended",
        imported.id: "it is an imported RQ job, kept only as history",
    }
    redis_server.stop()
    assert act_on_ids("cancel", [new.id], ME).reasons == {new.id: "its Redis cannot be reached"}


@pytest.mark.parametrize("queues", [["default"], ["default", "low-priority"]])
def test_a_paused_queue_holds_rqs_jobs(queue, workers, queues):
    workers.start(*queues)
    wait_for(queue.enqueue(tasks.nothing), "succeeded")
    pauses.pause("default", ME)

    held = [queue.enqueue(tasks.note, key) for key in "ab"]
    other = django_rq.get_queue("low-priority").enqueue(tasks.note, "other")
    workers.drain("default", "low-priority")
    wait_for(other, "succeeded")
    wait_until(lambda: sorted(queue.job_ids) == sorted(job.id for job in held))
    assert (tasks.notes(), record_of(held[0]).state, record_of(held[0]).attempts) == (["other"], "ready", 0)

    pauses.resume("default")

    assert all(wait_for(job, "succeeded") for job in held)
    assert not queue.connection.keys("*:intermediate")


def test_deleting_the_row_of_a_waiting_job_takes_it_out_of_redis(queue, workers):
    record_of(queue.enqueue(tasks.note, "a")).delete()

    workers.drain()

    assert (tasks.notes(), Job.objects.count(), RQJob.objects.count()) == ([], 0, 0)
    assert not queue.connection.keys("rq:job:*")
