"""Every RQ job gets a record, by whatever route it comes."""

import asyncio
import json
import traceback
from datetime import UTC, datetime, timedelta

import django_rq
import pytest
import rq
from django.contrib.auth.models import User
from django.db import transaction
from django.utils.functional import SimpleLazyObject
from rq import Callback, Repeat, Retry
from rq.group import Group
from rq.serializers import JSONSerializer

import jobs.worker.rq
from jobs import masking
from jobs.db import sql
from jobs.declaring.registry import registry
from jobs.engine.rq.redis import Server
from jobs.engine.rq.snapshots import Ref
from jobs.models import Attempt, Job
from jobs.models.rq_job import RQJob
from jobs.signals import job_failed
from jobs.stats.attempts import attempts_of
from jobs.worker.rq import describing, pipelines
from jobs.worker.rq.readable import readable
from jobs.worker.rq.recording import RecordingWorker
from tests.rq import tasks
from tests.rq.conftest import record_of, wait_for
from tests.support.waiting import wait_until


def outcomes(job):
    return [(attempt.number, attempt.outcome) for attempt in reversed(attempts_of(record_of(job).id))]


def test_an_enqueue_is_recorded_by_one_query_before_it_returns(queue, django_assert_max_num_queries):
    with django_assert_max_num_queries(1 if sql.on_postgres() else 4):
        job = queue.enqueue(tasks.add, 1, b=2, meta={"tenant": 7}, retry=Retry(max=2), job_timeout=9)

    record = record_of(job)
    assert (record.state, record.handler, record.queue) == ("ready", "tests.rq.tasks.add", "default")
    assert (record.args, record.kwargs, record.metadata) == ([1], {"b": 2}, {"tenant": 7})
    assert (record.max_attempts, record.timeout, record.created) == (3, 9, job.created_at)


def test_a_run_leaves_its_result_log_and_meta_although_redis_keeps_nothing(queue, workers):
    job = queue.enqueue(tasks.chatty, "Ada", result_ttl=0)

    workers.drain()

    record = record_of(job)
    [attempt] = attempts_of(record.id)
    assert not queue.connection.exists(job.key)
    assert (record.state, record.result, record.metadata) == (
        "succeeded",
        {"name": "Ada"},
        {"greeted": "Ada"},
    )
    assert record.created < record.started <= record.finished
    assert (attempt.outcome, record.attempts) == ("succeeded", 1)
    assert "Hello, Ada" in attempt.logs
    assert "printed" in attempt.logs


def test_a_failure_has_its_traceback_and_hides_its_secret_arguments(queue, workers):
    def listen(job, **_):
        tasks.note(f"signal:{job.rq_job_id}")

    by_function = queue.enqueue(tasks.log_in, "ada", "hunter2hunter2")
    by_path = queue.enqueue("tests.rq.tasks.log_in", "ada", "hunter2hunter2")
    job_failed.connect(listen)
    try:
        workers.drain()
    finally:
        job_failed.disconnect(listen)

    for job in by_function, by_path:
        record = record_of(job)
        assert (record.state, record.secret_args) == ("failed", [1])
        assert record.error == "PermissionError: ada may not log in with hunter2hunter2"
        assert (
            "hunter2" not in f"{record.masked_error} {record.error_text} {record.error_kind} {record.label}"
        )
        assert "in log_in" in attempts_of(record.id)[0].traceback
        assert tasks.notes().count(f"signal:{job.id}") == 1


def test_every_route_of_enqueueing(project, queue, workers):
    tomorrow = datetime.now(UTC).replace(microsecond=0) + timedelta(days=1)
    first = django_rq.job("low-priority")(tasks.add).delay(1, 2)
    at = queue.enqueue_at(tomorrow, tasks.add, 1, 2)
    due = queue.enqueue_in(timedelta(seconds=-1), tasks.add, 1, 2)
    deferred = queue.enqueue(tasks.add, 1, 2, depends_on=first)
    many = queue.enqueue_many([queue.prepare_data(tasks.add, (1, 2), depends_on=on) for on in (None, first)])
    grouped = Group.create(queue.connection).enqueue_many(queue, [queue.prepare_data(tasks.add, (1, 2))])
    unique = queue.enqueue(tasks.add, 1, 2, job_id="only-one", unique=True)
    with queue.connection.pipeline() as pipeline:
        piped = queue.enqueue(tasks.add, 1, 2, pipeline=pipeline)
        pipeline.echo("last")
        assert record_of(piped) is None
        assert pipeline.execute()[-1] == b"last"
    elsewhere = django_rq.get_queue("netbox_dns.sync").enqueue(tasks.add, 1, 2)
    unsent = queue.create_job(tasks.add)
    unsent.save()

    ready = [first, due, many[0], *grouped, unique, piped]
    assert {record_of(job).state for job in [*ready, elsewhere]} == {"ready"}
    assert {record_of(job).state for job in (deferred, many[1])} == {"notReady"}
    assert (record_of(at).state, record_of(at).preferred_start_time) == ("scheduled", tomorrow)
    assert [record_of(job).queue for job in (first, elsewhere)] == ["low-priority", "netbox_dns.sync"]
    assert record_of(unsent) is None

    workers.drain("default", "low-priority", with_scheduler=True)

    assert {(record_of(job).state, record_of(job).result) for job in [*ready, deferred, *many]} == {
        ("succeeded", 3)
    }
    assert [record_of(job).state for job in (at, elsewhere)] == ["scheduled", "ready"]


def test_retries_and_repeats_are_attempts_of_one_job(queue, workers):
    recovers = queue.enqueue(tasks.flaky, "a", 2, retry=Retry(max=3))
    gives_up = queue.enqueue(tasks.flaky, "b", 9, retry=Retry(max=1))
    waits = queue.enqueue(tasks.flaky, "c", 9, retry=Retry(max=1, interval=3600))
    asks = queue.enqueue(tasks.ask_again, "d", 1)
    nags = queue.enqueue(tasks.ask_again, "e", 9)
    repeats = queue.enqueue(tasks.note, "f", repeat=Repeat(times=2))

    workers.drain()

    assert outcomes(recovers) == [(1, "failed"), (2, "failed"), (3, "succeeded")]
    assert (record_of(recovers).state, record_of(recovers).error) == ("succeeded", None)
    assert (record_of(gives_up).state, record_of(gives_up).error) == ("failed", "ValueError: failure 2")
    assert (record_of(waits).state, record_of(waits).error) == ("scheduled", "ValueError: failure 1")
    assert outcomes(asks) == [(1, "postponed"), (2, "succeeded")]
    assert (record_of(nags).state, outcomes(nags)[-1]) == ("failed", (3, "failed"))
    assert outcomes(repeats) == [(1, "succeeded"), (2, "succeeded"), (3, "succeeded")]


def test_cancel_requeue_delete_and_remove_are_followed(queue, workers):
    cancelled, deleted, removed, failed, done = (
        queue.enqueue(tasks.flaky, key, key == "d") for key in "abcde"
    )
    cancelled.cancel()
    deleted.delete()
    queue.remove(removed)
    workers.drain()
    assert [record_of(job).state for job in (cancelled, deleted, removed)] == [
        "cancelled",
        "discarded",
        "discarded",
    ]

    queue.failed_job_registry.requeue(failed.id)
    queue.fetch_job(done.id).delete()
    assert (record_of(failed).state, record_of(failed).error) == ("ready", None)
    workers.drain()

    assert [record_of(job).state for job in (failed, done)] == ["succeeded", "succeeded"]
    assert [outcome for _, outcome in outcomes(failed)] == ["failed", "succeeded"]


def test_an_id_that_is_used_again_makes_a_new_record(queue, workers):
    for number in 1, 2:
        queue.enqueue(tasks.add, number, 0, job_id="nightly")
        workers.drain()

    assert [job.result for job in Job.objects.filter(rq_job_id="nightly").order_by("created")] == [1, 2]


def test_a_job_that_runs_where_it_is_enqueued(project):
    queue = django_rq.get_queue(is_async=False)

    done, failed = queue.enqueue(tasks.chatty, "Ada"), queue.enqueue(tasks.flaky, "a", 1)

    assert (record_of(done).state, record_of(done).result) == ("succeeded", {"name": "Ada"})
    assert "Hello, Ada" in attempts_of(record_of(done).id)[0].logs
    assert (record_of(failed).state, record_of(failed).error) == ("failed", "ValueError: failure 1")


def test_the_record_follows_redis_and_not_the_callers_transaction(queue, workers):
    with transaction.atomic():
        assert queue.enqueue(tasks.note, "committed") is None
        kept = queue.enqueue_in(timedelta(hours=1), tasks.nothing)
    assert (Job.objects.count(), record_of(kept).state) == (2, "scheduled")

    with pytest.raises(ZeroDivisionError), transaction.atomic():
        queue.enqueue(tasks.note, "rolled-back")
        stays = queue.enqueue_in(timedelta(hours=1), tasks.nothing)
        raise ZeroDivisionError
    workers.drain()

    assert (Job.objects.count(), record_of(stays).state, tasks.notes()) == (3, "scheduled", ["committed"])


def test_an_enqueue_from_a_coroutine_or_from_a_job(queue, workers):
    async def view():
        return queue.enqueue(tasks.enqueue_another, "child")

    parent = asyncio.run(view())
    assert record_of(parent).state == "ready"
    workers.drain()

    assert record_of(record_of(parent).result).result == "child"


def test_arguments_are_made_readable_without_a_query(queue, django_assert_num_queries):
    user = User.objects.create(username="ada")
    loop = []
    loop.append(loop)
    lazy = SimpleLazyObject(lambda: User.objects.get())

    with django_assert_num_queries(0):
        shown = readable(
            [user, User.objects.all(), lazy, b"12", {1: float("nan")}, 2**70, "\0", timedelta(0)]
        )
        assert len(str(readable([loop, list(range(10**6)), "x" * 10**6]))) < 100_000

    assert shown == [
        f"<auth.User {user.pk}>",
        "<QuerySet of auth.User>",
        "<django.utils.functional.SimpleLazyObject>",
        "<2 bytes>",
        {"1": "nan"},
        str(2**70),
        "\ufffd",
        "0:00:00",
    ]
    method = record_of(queue.enqueue(tasks.Mailer().send, "a@example.com", "t0k3n", description="Welcome"))
    assert (method.handler, method.secret_args, method.label) == (
        "tests.rq.tasks.Mailer.send",
        [1],
        "Welcome",
    )
    assert record_of(queue.enqueue(tasks.Mailer.handle, job=user)).handler == "tests.rq.tasks.Mailer.handle"


def test_jobs_from_before_the_installation_are_taken_in(project, queue, workers):
    stock = rq.Queue("low-priority", connection=queue.connection)
    done, failed = stock.enqueue(tasks.add, 1, 2), stock.enqueue(tasks.flaky, "a", 1)
    project.RQ, ours = {}, project.RQ
    workers.drain("low-priority", worker_class=rq.Worker)
    project.RQ = ours
    waiting, later = stock.enqueue(tasks.add, 3, 4), stock.enqueue_in(timedelta(hours=1), tasks.nothing)
    deferred = stock.enqueue(tasks.nothing, depends_on=waiting)
    broken = stock.enqueue(tasks.add, 5, 6)
    queue.connection.hset(broken.key, "data", b"not a pickle")

    workers.drain("default")

    states = [record_of(job).state for job in (done, failed, waiting, later, deferred, broken)]
    assert states == ["succeeded", "failed", "ready", "scheduled", "notReady", "ready"]
    assert (record_of(done).result, record_of(failed).error) == (3, "ValueError: failure 1")
    assert (record_of(waiting).args, record_of(broken).handler) == ([3, 4], "tests.rq.tasks.add")


def test_changes_made_with_rqs_own_classes_are_noticed(queue, workers):
    """django-rq's pages work that way."""
    low = django_rq.get_queue("low-priority")
    cancelled, deleted = low.enqueue(tasks.nothing), low.enqueue(tasks.nothing)
    unscheduled = low.enqueue_in(timedelta(hours=1), tasks.nothing)
    workers.start("default")

    rq.job.Job.fetch(cancelled.id, queue.connection).cancel()
    rq.job.Job.fetch(deleted.id, queue.connection).delete()
    low.scheduled_job_registry.remove(unscheduled)

    assert (
        wait_for(cancelled, "cancelled")
        and wait_for(deleted, "discarded")
        and wait_for(unscheduled, "discarded")
    )


def test_with_the_worker_class_alone_a_job_is_recorded_once_taken(project, workers):
    project.RQ = {"WORKER_CLASS": "jobs.worker.rq.Worker"}
    job = django_rq.enqueue(tasks.chatty, "Ada", result_ttl=0)
    other = django_rq.get_queue("low-priority").enqueue(tasks.nothing)
    assert not Job.objects.exists()

    workers.drain()

    record = record_of(job)
    assert (record.state, record.args, record.result) == ("succeeded", ["Ada"], {"name": "Ada"})
    assert record_of(other) is None


class OwnJob(jobs.worker.rq.Job):
    def perform(self):
        return ["own", super().perform()]


class OwnWorker(RecordingWorker):
    def handle_job_success(self, job, *args, **kwargs):
        tasks.note("own-worker")
        super().handle_job_success(job, *args, **kwargs)


def test_a_projects_own_classes_and_serializer(project, workers):
    project.RQ = project.RQ | {"JOB_CLASS": OwnJob}
    queue = django_rq.get_queue(serializer=JSONSerializer)
    job = queue.enqueue(tasks.add, 1, 2, meta={"a": 1}, on_success=Callback(tasks.on_success))

    workers.drain(worker_class=OwnWorker, serializer=JSONSerializer)

    assert (record_of(job).result, record_of(job).metadata) == (["own", 3], {"a": 1})
    assert tasks.notes() == [f"success:{job.id}", "own-worker"]
    assert not isinstance(rq.job.Job(connection=queue.connection), OwnJob)


def test_a_running_job_shows_its_log(queue, workers):
    job = queue.enqueue(tasks.wait_for, "a", "go")
    workers.start()

    record = wait_for(job, "running")
    running = Attempt.objects.filter(job_id=record.id, outcome="running", logs__contains="Waiting")
    wait_until(running.exists)
    tasks.note("go")

    assert wait_for(job, "succeeded").attempts == 1


def test_an_old_object_does_not_overwrite_the_recorded_meta(queue, workers):
    job = queue.enqueue(tasks.chatty, "Ada", meta={"a": 1})
    workers.drain()

    job.delete()

    assert (record_of(job).state, record_of(job).metadata) == ("succeeded", {"a": 1, "greeted": "Ada"})


def test_a_large_argument_does_not_hide_a_secret_one_from_masking(project):
    job = django_rq.get_queue(is_async=False).enqueue(tasks.log_in, list(range(20_000)), "hunter2hunter2")

    record = record_of(job)
    assert record.args[1] == "hunter2hunter2"
    assert "hunter2" in record.error
    assert "hunter2" not in record.masked_error


def test_an_enqueue_works_on_a_server_that_runs_no_scripts(queue, monkeypatch):
    monkeypatch.setattr(pipelines, "_without_scripts", set())
    queue.connection.execute_command("ACL SETUSER default -@scripting")
    try:
        job = queue.enqueue(tasks.note, "é", description="Café")
    finally:
        queue.connection.execute_command("ACL SETUSER default +@all")

    assert (queue.job_ids, record_of(job).label) == ([job.id], "Café")


def test_what_is_kept_of_an_enqueue_is_what_redis_holds(queue):
    job = queue.enqueue(
        tasks.note, bytes(range(256)), description="1:é;", ttl=60, meta={"a": ";"}, at_front=True
    )

    [held] = Server(queue.connection).look([Ref(None, job.id, queue.name)])
    kept = RQJob.objects.get()
    assert (json.loads(kept.fields), kept.mark) == (held.fields, held.mark)
    assert kept.expires == pytest.approx(held.expires, abs=1)
    assert queue.fetch_job(job.id).args == (bytes(range(256)),)


def test_a_job_of_ours_can_wait_for_an_rq_job(queue, workers, monkeypatch):
    monkeypatch.setattr(registry, "handlers", {})
    follow_up = jobs.job(name="follow_up")(tasks.nothing)
    ours = follow_up.using(after=[record_of(queue.enqueue(tasks.add, 1, 2))]).enqueue()
    assert ours.state == "notReady"

    workers.drain()

    assert ours.state == "ready"


def recurse():
    recurse()


def fail_while_handling(error):
    try:
        raise KeyError("first")
    except KeyError as cause:
        raise error from cause


@pytest.mark.once
@pytest.mark.parametrize(
    ("fail", "error"),
    [
        (lambda: fail_while_handling(ValueError("two\n  lines")), "ValueError: two\n  lines"),
        (lambda: fail_while_handling(rq.exceptions.NoSuchJobError()), "NoSuchJobError"),
        (
            lambda: fail_while_handling(ExceptionGroup("both", [OSError()])),
            "ExceptionGroup: both (1 sub-exception)",
        ),
        (lambda: compile("1 +", "script", "eval"), "SyntaxError: invalid syntax"),
        (recurse, "RecursionError: maximum recursion depth exceeded"),
    ],
)
def test_the_error_is_read_from_the_traceback_that_rq_keeps(fail, error):
    with pytest.raises(Exception) as caught:
        fail()
    report = "".join(traceback.format_exception(caught.value))

    run = describing.failed(rq.job.Job(connection=object()), report)

    assert (run.error, run.traceback) == (error, report)


def test_a_secret_inside_an_object_is_masked_in_the_error_and_not_stored_as_an_argument(queue, workers):
    holders = tasks.Pair("ada", "swordfish"), tasks.Account("swordfish"), tasks.Client("swordfish")
    failed = [queue.enqueue(tasks.reject, holder) for holder in holders]
    failed += queue.enqueue(tasks.Client("swordfish").send), queue.enqueue(tasks.log_in, "ada", b"swordfish")

    workers.drain()

    for record in map(record_of, failed):
        [attempt] = attempts_of(record.id)
        assert "swordfish" in record.error
        assert masking.MASK in record.masked_error
        shown = masking.positional(record.args or [], record.secret_args)
        assert "swordfish" not in f"{record.masked_error} {record.error_text} {attempt.masked_error} {shown}"
