from uuid import uuid4

import pytest

from jobs import job
from jobs.core.work import Outcome, Progress, Report
from jobs.engine import leases, operate
from jobs.engine.operate import act, act_on_ids, act_on_matches
from jobs.errors import InvalidInput, NotFound, Refused
from jobs.models import Attempt, Job, JobText, Lease, WorkItem
from jobs.searching import parse_jobs
from jobs.stats.attempts import attempts_of
from jobs.testing import run_jobs
from tests.engine.helpers import OPERATOR, claim, fresh

pytestmark = pytest.mark.django_db


@pytest.fixture
def broken():
    def handler(secret=None):
        raise ValueError(f"hidden {secret}")

    return job(name="broken", max_attempts=1)(handler)


def test_retry_resets_the_job_keeps_its_attempts_and_is_recorded(broken):
    made = broken.enqueue()
    run_jobs()
    act("retry", made.id, OPERATOR)
    seen = fresh(made)
    assert (seen.state, seen.attempts, seen.error, seen.started, seen.finished) == (
        "ready",
        0,
        None,
        None,
        None,
    )
    assert len(attempts_of(made.id)) == 1
    entry = made.history.get()
    assert (entry.action, entry.actor, entry.interface, entry.at) == (
        "retry",
        "operator",
        "python",
        seen.updated,
    )


def test_a_refusal_says_why_and_changes_nothing(broken):
    made = broken.enqueue()
    before = Job.objects.values().get()
    with pytest.raises(Refused, match="it is ready; only a failed or discarded job can be retried"):
        act("retry", made.id, OPERATOR)
    with pytest.raises(NotFound):
        act("retry", uuid4(), OPERATOR)
    with pytest.raises(InvalidInput, match="not a job id"):
        act("retry", "17", OPERATOR)
    with pytest.raises(InvalidInput, match="not an action"):
        act("explode", made.id, OPERATOR)
    assert (Job.objects.values().get(), made.history.count()) == (before, 0)


def test_failing_a_running_job_keeps_its_start_and_attempt(broken):
    made = broken.enqueue()
    batch = claim()
    act("fail", made.id, OPERATOR)
    seen = fresh(made)
    assert (seen.state, seen.attempts, seen.started) == ("failed", 1, batch.claimed)


def test_delete_erases_every_payload_and_keeps_the_label(broken):
    made = broken.using(query={"q": "hidden"}, label="kept").enqueue("hidden")
    run_jobs()
    act("delete", made.id, OPERATOR)
    rows = [str(list(model.objects.values())) for model in (Job, WorkItem, Attempt, JobText)]
    assert not any("hidden" in text for text in rows)
    assert "kept" in rows[-1]


def test_a_job_that_changed_since_it_was_shown_is_not_eligible(broken):
    moved, unmoved = broken.enqueue_many([(), ()])
    claim()
    report = act_on_ids(
        "cancel", [moved.id, unmoved.id], OPERATOR, shown={moved.id: "ready", unmoved.id: "ready"}
    )
    assert (report.done, report.reasons) == (1, {moved.id: "it was ready and is now running"})


def test_of_two_ended_duplicates_only_one_is_revived(broken):
    duplicates = []
    for _ in range(2):
        duplicates.append(broken.using(unique_key="k").enqueue().id)
        run_jobs()
    report = act_on_ids("retry", duplicates, OPERATOR)
    assert (report.done, list(report.reasons)) == (1, duplicates[1:])


def test_an_action_on_matches_covers_those_at_its_start_and_can_be_repeated(broken, monkeypatch):
    monkeypatch.setattr(operate, "JOBS_PER_TRANSACTION", 2)
    broken.enqueue_many([()] * 5)
    ready = parse_jobs("state:ready")
    assert list(act_on_matches("discard", ready.matching_ids(), OPERATOR, dry_run=True))[-1].done == 5
    interrupted = act_on_matches("discard", ready.matching_ids(), OPERATOR)
    assert [next(interrupted).done, next(interrupted).done] == [0, 2]
    interrupted.close()
    repeated = act_on_matches("discard", ready.matching_ids(), OPERATOR)
    assert next(repeated).total == 3
    latecomer = broken.enqueue()
    assert (list(repeated)[-1].done, latecomer.state) == (3, "ready")


def test_deleting_a_job_does_not_turn_an_interrupted_attempt_into_a_success(broken):
    made = broken.enqueue()
    batch = claim()
    leases.show_progress([Report(batch, batch.work[0], Outcome("running", 0, 0, progress=Progress(1)))])
    act("cancel", made.id, OPERATOR)
    act("delete", made.id, OPERATOR)
    assert "succeeded" not in [attempt.outcome for attempt in attempts_of(made.id)]


def test_a_dry_run_counts_duplicates_once_across_transactions(broken, monkeypatch):
    monkeypatch.setattr(operate, "JOBS_PER_TRANSACTION", 2)
    ids = []
    for key in "abcde" * 3:
        ids.append(broken.using(unique_key=key).enqueue().id)
        run_jobs()
    assert act_on_ids("retry", ids, OPERATOR, dry_run=True).done == 5
    for dry_run in (True, False):
        assert list(act_on_matches("retry", parse_jobs("").matching_ids(), OPERATOR, dry_run))[-1].done == 5


def test_cancelling_a_failed_job_keeps_when_it_ended(broken):
    made = broken.enqueue()
    run_jobs()
    ended = fresh(made).finished
    act("cancel", made.id, OPERATOR)
    assert (made.state, fresh(made).finished) == ("cancelled", ended)


def test_a_retry_leaves_a_silent_worker_its_whole_lease(broken):
    made = broken.enqueue()
    claim()
    handler_is_killed_at = Lease.objects.get().expires
    act("move_to_wait", made.id, OPERATOR)
    assert (made.state, claim()) == ("ready", None)
    assert Lease.objects.get().expires == handler_is_killed_at
