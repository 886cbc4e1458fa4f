from uuid import uuid4

import pytest

from jobs import PermanentError, current, job
from jobs.core.work import Outcome, Report, StepResult
from jobs.engine import dependencies, leases, steps
from jobs.engine.prune import prune
from jobs.engine.settle import settle
from jobs.errors import InvalidInput
from jobs.models import Dependency, Job, Step
from jobs.stats.waiting import why
from jobs.testing import run_jobs
from tests.engine.helpers import (
    assert_counts_are_exact,
    claim,
    claim_all,
    expire,
    finish,
    finish_job,
    fresh,
    states,
)

pytestmark = pytest.mark.django_db


@pytest.fixture
def task():
    return job(name="task", max_attempts=1)(lambda n=0: n)


def end(batch, job, how):
    if how in ("succeeded", "failed"):
        finish_job(batch, job, how, error="E" if how == "failed" else None)
    elif how == "cancelled":
        job.cancel()
    elif how == "removed":
        job.delete()


@pytest.mark.parametrize("linked", ["before they end", "after they end"])
@pytest.mark.parametrize(
    ("endings", "after_success", "after_failure", "after_end"),
    [
        ("succeeded succeeded", "ready", "cancelled", "ready"),
        ("succeeded running", "notReady", "notReady", "notReady"),
        ("failed running", "notReady", "ready", "notReady"),
        ("failed succeeded", "notReady", "ready", "ready"),
        ("cancelled running", "cancelled", "notReady", "notReady"),
        ("cancelled succeeded", "cancelled", "cancelled", "ready"),
    ],
)
def test_when_decides_by_how_the_dependencies_ended(
    task, linked, endings, after_success, after_failure, after_end
):
    parts = task.enqueue_many([(), ()])
    batch = claim_all()

    def link():
        return [task.using(after=parts, when=when).enqueue() for when in ("succeeded", "failed", "ended")]

    waiting = link() if linked == "before they end" else None
    for part, how in zip(parts, endings.split(), strict=True):
        end(batch, part, how)
    assert states(*waiting or link()) == [after_success, after_failure, after_end]
    assert_counts_are_exact()


def test_retrying_a_failed_dependency_resumes_the_flow(task):
    first = task.enqueue()
    then = task.using(after=[first]).enqueue()
    finish(claim(), "failed", error="E")
    assert why(then.id)[0] == (
        "dependency",
        "It waits for 1 job to succeed. Failed or discarded: 1. A retry resumes the workflow.",
        [first.id],
    )
    first.retry()
    assert (run_jobs(), then.state) == (2, "succeeded")


def test_a_dependency_that_is_retried_has_not_ended(task):
    one, other = task.enqueue_many([(), ()])
    then = task.using(after=[one, other], when="ended").enqueue()
    batch = claim_all()
    finish_job(batch, one, "failed", error="E")
    one.retry()
    finish_job(batch, other)
    assert then.state == "notReady"


@pytest.mark.parametrize("remove", ["cancel", "delete"])
def test_a_cancellation_runs_down_a_chain_and_says_why(task, remove):
    chain = [task.enqueue()]
    for _ in range(5):
        chain.append(task.using(after=[chain[-1]]).enqueue())
    clean_up = task.using(after=[chain[-1]], when="ended").enqueue()
    getattr(chain[0], remove)()
    assert states(*chain[1:], clean_up) == ["cancelled"] * 5 + ["ready"]
    assert "had to succeed first" in chain[3].history.get().note


def test_a_dependency_that_was_erased_after_it_succeeded_still_counts(task):
    done, slow = task.enqueue(), task.using(delay=99).enqueue()
    early = task.using(after=[done, slow]).enqueue()
    run_jobs()
    done.erase()
    late = task.using(after=[done]).enqueue()
    assert states(early, late) == ["notReady", "ready"]


def test_promote_overrides_the_wait_and_a_discarded_dependant_waits_again(task):
    first = task.using(delay=99).enqueue()
    promoted, discarded = (task.using(after=[first]).enqueue() for _ in range(2))
    promoted.promote()
    discarded.discard()
    discarded.retry()
    assert states(promoted, discarded) == ["ready", "notReady"]
    assert run_jobs(delayed=True) == 3


def test_a_released_job_keeps_its_delay_and_joins_its_keys_line(task):
    first = task.using(concurrency_key="k").enqueue()
    delayed = task.using(after=[first], delay=99).enqueue()
    keyed = task.using(after=[first], concurrency_key="k").enqueue()
    assert (run_jobs(), states(delayed, keyed)) == (2, ["scheduled", "succeeded"])


def test_jobs_that_are_joined_share_a_workflow_and_keep_their_order(task):
    first, second, alone = task.enqueue_many([(1,), (2,), (3,)])
    joined = task.using(after=[second, first]).enqueue()
    last = task.using(after=[joined]).enqueue()
    assert {fresh(each).workflow_id for each in (first, second, joined, last)} == {second.id}
    assert (last.workflow_id, fresh(alone).workflow_id) == (second.id, None)
    assert dependencies.of(joined.id) == [second, first]


def test_an_unknown_or_periodic_dependency_is_refused_and_nothing_is_stored(task):
    periodic = task.using(schedule="@daily").enqueue()
    for after, problem in ((uuid4(), "no job has that id"), (periodic, "periodic")):
        with pytest.raises(InvalidInput, match=problem):
            task.using(after=[after]).enqueue()
    assert (Job.objects.count(), Dependency.objects.count()) == (1, 0)


def test_pruning_keeps_a_job_while_an_unfinished_one_depends_on_it(task, settings):
    settings.JOBS_KEEP_COMPLETED_DAYS = 0
    done, slow = task.enqueue(), task.using(delay=99).enqueue()
    task.using(after=[done, slow]).enqueue()
    run_jobs()
    assert prune() == 0
    run_jobs(delayed=True)
    assert (prune(), Dependency.objects.count()) == (3, 0)


def test_spawned_jobs_exist_only_once_the_attempt_has_succeeded(task):
    @job(name="extract", max_attempts=2)
    def extract():
        parts = [task.using(unique_key=n % 2).spawn(n) for n in range(3)]
        total.using(after=parts).spawn()
        if current().attempt == 1:
            raise ValueError("again")

    @job(name="total")
    def total():
        return [part.result for part in current().dependencies]

    root = extract.enqueue()
    run_jobs()
    assert Job.objects.count() == 1
    run_jobs(delayed=True)
    assert Job.objects.get(handler="total").result == [0, 1]
    assert set(Job.objects.values_list("workflow_id", "spawned_by")) == {(root.id, None), (root.id, root.id)}


def test_a_spawn_whose_dependency_has_gone_fails_its_parent(task):
    gone = task.using(delay=99).enqueue()

    @job(name="parent")
    def parent():
        task.using(after=[gone]).spawn()
        gone.delete()

    made = parent.enqueue()
    run_jobs()
    assert (made.state, Job.objects.count()) == ("failed", 1)
    assert "no job has that id" in made.error


def test_a_step_is_kept_for_a_retry_and_not_for_a_requeue():
    calls = []

    @job(name="checkout")
    def checkout():
        current().step("charge", calls.append, "charge")
        if len(calls) == 1:
            calls.append("failure")
            raise PermanentError("no stock")

    made = checkout.enqueue()
    run_jobs()
    made.retry()
    run_jobs()
    assert (fresh(made).state, calls) == ("succeeded", ["charge", "failure"])
    made.requeue()
    run_jobs()
    assert calls == ["charge", "failure", "charge"]


def test_only_the_holder_of_the_lease_can_store_a_step(task):
    task.enqueue()
    lost = claim()

    def store(batch, name):
        return steps.store([StepResult(batch, batch.work[0], name, "1", 0, 0)])

    assert store(lost, "before") == store(lost, "before") == [True]
    expire(lost)
    assert store(lost, "expired") == [False]
    leases.rescue()
    current_holder = claim()
    assert store(lost, "taken over") == [False]
    assert current_holder.work[0].steps == {"before": "1"}
    assert Step.objects.count() == 1


def test_a_spawn_that_cannot_be_stored_fails_its_own_job_and_no_other(task):
    wrong, bystander = task.enqueue_many([(), ()])
    batch = claim_all()
    periodic = task.using(schedule="@daily").spec((), {})
    periodic.ids = [uuid4()]
    spawned = [periodic.encode(), task.using(after=periodic.ids).spec((), {}).encode()]
    outcomes = Outcome("succeeded", 0, 0, spawned=spawned), Outcome("succeeded", 0, 0)
    settle([Report(batch, *each) for each in zip(batch.work, outcomes, strict=True)])
    assert (states(wrong, bystander), Job.objects.count()) == (["failed", "succeeded"], 2)
    assert "periodic" in fresh(wrong).error


def test_a_failed_dependant_keeps_its_dependencies_for_a_retry(task, settings):
    settings.JOBS_KEEP_COMPLETED_DAYS = 0
    part = task.enqueue()
    load = task.using(after=[part]).enqueue()
    finish(claim())
    finish(claim(), "failed", error="E")
    assert (prune(), dependencies.of(load.id)) == (0, [part])
    settings.JOBS_KEEP_FAILED_DAYS = 0
    assert prune() == 2
