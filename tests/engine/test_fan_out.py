import pytest

from jobs import current, job
from jobs.core import values
from jobs.engine.operate import act
from jobs.stats import counts
from jobs.testing import run_jobs
from tests.engine.helpers import OPERATOR, claim, finish, fresh, item_states

pytestmark = pytest.mark.django_db


@pytest.fixture
def crawl():
    @job(name="crawl", max_attempts=2, backoff=0)
    def crawl(page=None, children=5):
        crawl.ran.append(page)
        current().add_documents(10)
        if page is None:
            for number in range(children):
                current().spawn(page=number)
        if page in crawl.broken:
            raise OSError(f"page {page}")
        return page or "root"

    crawl.ran, crawl.broken = [], set()
    return crawl


def test_children_run_the_same_handler_and_the_job_succeeds_once(crawl):
    made = crawl.enqueue()
    assert run_jobs() == 6
    seen = fresh(made)
    assert (seen.state, seen.document_count, seen.result) == ("succeeded", 60, "root")
    assert made.work_items.get(parent=None).children.count() == 5
    assert counts.lifetime() == (1, 0)


def test_a_failed_attempt_adds_neither_children_nor_documents(crawl):
    crawl.broken = {None}
    made = crawl.enqueue()
    run_jobs()
    assert (item_states(made), fresh(made).document_count) == ({"failed": 1}, 0)


def test_a_retry_reruns_only_what_did_not_complete(crawl):
    crawl.broken = {3}
    made = crawl.enqueue()
    run_jobs()
    assert (made.state, fresh(made).error) == ("failed", "OSError: page 3")
    crawl.ran.clear()
    crawl.broken.clear()
    act("retry", made.id, OPERATOR)
    run_jobs()
    assert (crawl.ran, made.state, fresh(made).document_count) == ([3], "succeeded", 60)


def test_the_job_is_running_else_ready_else_scheduled(crawl):
    made = crawl.enqueue(children=2)
    run_jobs(limit=1)
    first = claim()
    assert made.state == "running"
    finish(first, "failed", error="E", retry_in=60)
    assert made.state == "ready"
    finish(claim())
    assert made.state == "scheduled"


def test_max_documents_cancels_what_has_not_started_and_is_per_execution(crawl):
    made = crawl.using(max_documents=25).enqueue()
    assert run_jobs() == 3
    assert (made.state, item_states(made)) == ("succeeded", {"completed": 3, "cancelled": 3})
    assert "max_documents" in made.history.get().note
    act("requeue", made.id, OPERATOR)
    assert (run_jobs(), fresh(made).document_count) == (3, 60)


def test_children_under_max_documents_are_claimed_one_at_a_time(crawl):
    crawl.using(max_documents=25).enqueue()
    run_jobs(limit=1)
    assert len(claim(share=0).work) == 1


@pytest.mark.parametrize(
    ("action", "state", "others"),
    [("cancel", "cancelled", "cancelled"), ("fail", "failed", "failed"), ("move_to_wait", "ready", "ready")],
)
def test_an_action_covers_every_unfinished_item_and_a_late_outcome_changes_nothing(
    crawl, action, state, others
):
    made = crawl.enqueue()
    run_jobs(limit=2)
    batch = claim()
    act(action, made.id, OPERATOR)
    finish(batch, documents=99, children=[(None, None)])
    assert (made.state, item_states(made)) == (state, {"completed": 2, others: 4})
    assert fresh(made).document_count == 20


def test_too_many_children_fail_the_attempt_by_name(crawl, monkeypatch):
    monkeypatch.setattr(values, "MAX_CHILDREN", 4)
    made = crawl.enqueue()
    run_jobs()
    assert "at most 4 children" in fresh(made).error


@pytest.mark.parametrize("broken", [0, 4])
def test_history_says_why_a_job_with_a_failed_item_succeeded(crawl, broken):
    made = crawl.using(max_documents=50).enqueue()
    run_jobs(limit=1)
    batches = [claim() for _ in range(5)]
    for number, batch in enumerate(batches):
        if number == broken:
            finish(batch, "failed", error="OSError")
        else:
            finish(batch, documents=10)
    assert (made.state, item_states(made)) == ("succeeded", {"completed": 5, "failed": 1})
    assert "although a work item failed" in made.history.latest("id").note


def test_attempts_are_the_highest_of_any_item_while_another_runs(crawl):
    made = crawl.enqueue()
    finish(claim(), "failed", error="OSError", retry_in=0)
    run_jobs(limit=1)
    claim()
    assert (made.state, made.attempts) == ("running", 2)
