"""Nothing is lost, and nothing runs twice, when Redis, a worker or the database fails."""

import os
from datetime import timedelta

import django_rq
import psutil
import pytest
import rq
from django.db import OperationalError, connection, connections
from rq import Callback, Retry
from rq.group import Group
from rq.job import Dependency

from jobs.engine.operate import act
from jobs.engine.rq.redis import PREFIX
from jobs.models import History, Job
from jobs.stats.attempts import attempts_of
from jobs.worker.rq import maintenance, messages
from tests.rq import tasks
from tests.rq.conftest import ME, record_of, wait_for
from tests.support.waiting import wait_until


def started(key, times=1):
    wait_until(lambda: tasks.notes().count(key) >= times)


def test_waiting_jobs_come_back_after_a_flush_and_run_once_in_order(queue, workers, redis_server):
    keys = [f"job-{number}" for number in range(12)]
    first, *_ = [queue.enqueue(tasks.note, key, meta={"kept": True}) for key in keys]
    after = queue.enqueue(tasks.note, "after", depends_on=first)
    queue.enqueue(tasks.note, "last", depends_on=after)
    later = queue.enqueue_in(timedelta(hours=1), tasks.note, "later")
    due = queue.scheduled_job_registry.get_scheduled_time(later)
    group = Group.create(queue.connection, "batch")
    [grouped] = group.enqueue_many(queue, [queue.prepare_data(tasks.nothing)])
    elsewhere = django_rq.get_queue("netbox_dns.sync").enqueue(tasks.note, "elsewhere")

    redis_server.flush()
    workers.drain()

    assert [key for key in tasks.notes() if key in keys] == keys
    assert sorted(set(tasks.notes()) - set(keys)) == ["after", "last"]
    assert len(tasks.notes()) == 14
    assert queue.scheduled_job_registry.get_scheduled_time(later) == due
    assert (queue.fetch_job(first.id).meta, group.get_jobs()) == ({"kept": True}, [grouped])
    assert History.objects.filter(job_id=record_of(later).id, action="restore").count() == 1
    assert record_of(elsewhere).state == "ready"
    workers.drain("netbox_dns.sync")
    assert record_of(elsewhere).state == "succeeded"


def test_what_was_removed_on_purpose_stays_removed(queue, workers, redis_server):
    low = django_rq.get_queue("low-priority")
    emptied = low.enqueue(tasks.note, "emptied")
    low.empty()
    deleted, cancelled, removed = (queue.enqueue(tasks.note, key) for key in "abc")
    deleted.delete()
    cancelled.cancel()
    queue.remove(removed.id)
    expired = queue.enqueue(tasks.note, "expired", ttl=1)
    replaced = [queue.enqueue(tasks.note, key, job_id="same") for key in ("old", "new")]
    wait_until(lambda: not queue.connection.exists(expired.key))

    redis_server.flush()
    workers.drain("default", "low-priority")

    assert tasks.notes() == ["new"]
    assert {record_of(job).state for job in (emptied, deleted, removed, expired)} == {"discarded"}
    same = Job.objects.live().filter(rq_job_id=replaced[0].id).order_by("created")
    assert [job.state for job in same] == ["discarded", "succeeded"]


def test_a_job_that_waits_for_a_failed_one_still_waits_after_a_flush(queue, workers, redis_server):
    failed = queue.enqueue(tasks.flaky, "flaky", 1)
    workers.drain()
    other = queue.enqueue(tasks.note, "other")
    strict = queue.enqueue(tasks.note, "strict", depends_on=[failed, other])
    queue.enqueue(tasks.note, "lenient", depends_on=Dependency([failed, other], allow_failure=True))

    redis_server.flush()
    workers.drain()
    assert (tasks.notes(), record_of(strict).state) == (["flaky", "other", "lenient"], "notReady")

    act("retry", record_of(failed).id, ME)
    workers.drain()
    assert tasks.notes()[3:] == ["flaky", "strict"]


def test_a_job_that_is_running_through_a_restart_of_redis_is_left_to_finish(queue, workers, redis_server):
    running = queue.enqueue(tasks.wait_for, "running", "go", retry=Retry(max=1))
    workers.start()
    started("running")
    waiting = queue.enqueue(tasks.note, "waiting")

    redis_server.flush()
    workers.start()
    wait_for(waiting, "succeeded")
    redis_server.stop()
    tasks.note("go")
    record = wait_for(running, "succeeded")
    redis_server.start()
    workers.drain()

    assert tasks.notes() == ["running", "waiting", "go", "running-done"]
    assert (record.result, record.attempts) == ("running-done", 1)


@pytest.mark.parametrize("flush", [False, True])
def test_a_killed_workers_job_runs_again_only_if_its_retry_says_so(queue, workers, redis_server, flush):
    once = queue.enqueue(tasks.wait_for, "once", "go", on_failure=Callback(tasks.on_failure))
    twice = queue.enqueue(tasks.wait_for, "twice", "go", retry=Retry(max=1))
    doomed = workers.start(), workers.start()
    started("once")
    started("twice")
    for worker in doomed:
        workers.kill(worker)
    if flush:
        redis_server.flush()
    tasks.note("go")

    workers.start()

    assert "vanished" in wait_for(once, "failed").error
    assert [each.outcome for each in attempts_of(wait_for(twice, "succeeded").id)] == ["succeeded", "lost"]
    assert (tasks.notes().count("once"), tasks.notes().count("twice")) == (1, 2)
    assert flush or f"failure:{once.id}:AbandonedJobError" in tasks.notes()
    act("retry", record_of(once).id, ME)
    assert wait_for(once, "succeeded").result == "once-done"


def test_a_job_that_outlives_its_worker_is_recorded(queue, workers):
    job = queue.enqueue(tasks.wait_for, "a", "go")
    worker = workers.start()
    started("a")

    workers.kill(worker, alone=True)
    tasks.note("go")

    assert wait_for(job, "succeeded").result == "a-done"
    wait_until(
        lambda: not any(each.is_running() and each.status() != "zombie" for each in workers.descendants)
    )


def test_a_killed_horse_fails_its_job_and_leaves_its_log(queue, workers):
    job = queue.enqueue(tasks.die, "a")

    workers.drain()

    [attempt] = attempts_of(record_of(job).id)
    assert (record_of(job).state, attempt.outcome) == ("failed", "lost")
    assert "signal 9" in attempt.error
    assert "Last words" in attempt.logs


def test_a_job_that_left_its_queue_and_never_started_fails_visibly(queue, workers, monkeypatch):
    monkeypatch.setattr(maintenance, "START_SECONDS", 0.1)
    job = queue.enqueue(tasks.note, "a")
    queue.connection.lpop(queue.key)  # as a worker does just before it is killed

    workers.start()

    assert "never started" in wait_for(job, "failed").error
    act("retry", record_of(job).id, ME)
    assert wait_for(job, "succeeded")


def test_jobs_are_enqueued_and_run_while_the_database_is_down(queue, workers, monkeypatch):
    recorded = queue.enqueue(tasks.note, "recorded", result_ttl=0)

    def refuse(self):
        raise OperationalError("The server is down.")

    with monkeypatch.context() as outage:
        connection.close()
        outage.setattr(type(connections["default"]), "ensure_connection", refuse)
        done = queue.enqueue(tasks.chatty, "Ada", result_ttl=0)
        failed = queue.enqueue(tasks.flaky, "flaky", 9, retry=Retry(max=1))
        workers.drain()
    assert (tasks.notes(), Job.objects.count()) == (["recorded", "flaky", "flaky"], 1)

    workers.drain()

    assert [record_of(job).state for job in (recorded, done, failed)] == ["succeeded", "succeeded", "failed"]
    assert (record_of(done).args, record_of(done).result, record_of(failed).attempts) == (
        ["Ada"],
        {"name": "Ada"},
        2,
    )
    assert "Hello, Ada" in attempts_of(record_of(done).id)[0].logs


def test_a_restart_from_an_older_copy_brings_back_what_it_lacks(queue, workers):
    workers.drain()
    job = queue.enqueue(tasks.note, "a")
    queue.connection.delete(job.key, queue.key)
    queue.connection.set(PREFIX + "process", "the one before the restart")

    workers.drain()

    assert (record_of(job).state, tasks.notes()) == ("succeeded", ["a"])


@pytest.mark.skipif(not hasattr(rq, "RateLimit"), reason="RQ 3 added it")
def test_rate_limited_jobs_come_back_under_their_limit(queue, workers, redis_server):
    low = django_rq.get_queue("low-priority")
    for key in "abc":
        low.enqueue(tasks.note, key, rate_limit=rq.RateLimit("mail", 1))

    redis_server.flush()
    workers.drain("default")
    assert low.count == 1

    workers.drain("low-priority")
    assert tasks.notes() == ["a", "b", "c"]


def test_only_a_worker_opens_a_pickle(queue, workers, redis_server):
    job = queue.enqueue_in(
        timedelta(hours=1), tasks.log_in, tasks.Tripwire(), "x", meta={"a": tasks.Tripwire()}
    )
    record = record_of(job)

    act("promote", record.id, ME)
    workers.drain()
    redis_server.flush()
    for action in "retry", "discard", "retry", "cancel", "delete":
        act(action, record.id, ME)

    assert tasks.notes()
    assert f"opened-in-{os.getpid()}" not in tasks.notes()


def test_jobs_run_while_the_recorder_hangs_and_after_it_dies(queue, workers, monkeypatch):
    monkeypatch.setattr(messages, "PATIENCE_SECONDS", 0.3)
    worker = workers.start()
    wait_for(queue.enqueue(tasks.nothing), "succeeded")
    [recorder] = wait_until(lambda: len(found := psutil.Process(worker.pid).children()) == 1 and found)

    recorder.suspend()
    delayed = [queue.enqueue(tasks.note, key) for key in "ab"]
    started("b")
    recorder.resume()
    assert [wait_for(job, "succeeded").attempts for job in delayed] == [1, 1]

    recorder.kill()
    # It shows as a zombie before its other threads have ended, and until then its parent takes it for alive.
    wait_until(lambda: recorder.status() == "zombie" and recorder.num_threads() == 1)
    assert wait_for(queue.enqueue(tasks.note, "c"), "succeeded").result == "c"


def test_two_workers_share_a_jobs_retries(queue, workers):
    for _ in range(2):
        workers.start()
    jobs = [queue.enqueue(tasks.flaky, key, 4, retry=Retry(max=4)) for key in "abc"]

    def outcomes(job):
        return [attempt.outcome for attempt in attempts_of(record_of(job).id)]

    for job, key in zip(jobs, "abc", strict=True):
        assert (wait_for(job, "succeeded").result, record_of(job).attempts) == (key, 5)
    wait_until(lambda: all(outcomes(job) == ["succeeded"] + ["failed"] * 4 for job in jobs))
