import pytest
from asgiref.sync import async_to_sync
from django.db.models import Q

from jobs import current, job
from jobs.errors import InvalidInput, Refused
from jobs.models import Attempt, History, Job, JobText, WorkItem
from jobs.testing import run_jobs
from tests.engine.helpers import assert_counts_are_exact, claim, finish, fresh

pytestmark = pytest.mark.django_db


@pytest.fixture
def export():
    @job(name="export")
    def export(report=False):
        if report:
            current().progress(3, 4, "Nearly there")
        return "done"

    return export


def test_a_job_is_one_snapshot_until_it_is_refreshed(export, django_assert_num_queries):
    made = export.enqueue(report=True)
    read = Job.objects.get()
    run_jobs()
    with django_assert_num_queries(0):
        assert (read.state, read.result, read.progress, read.attempts) == ("ready", None, None, 0)
    read.refresh_from_db()
    assert (read.state, read.result, read.progress) == ("succeeded", "done", (3, 4, "Nearly there"))
    assert (made.state, made.result) == ("succeeded", "done")


def test_a_job_reached_through_a_relation_agrees_with_its_state(export):
    export.using(ready=False).enqueue().promote()
    related = History.objects.select_related("job").get().job
    run_jobs()
    assert (related.state, related.result) == ("succeeded", "done")


def test_jobs_can_be_filtered_ordered_and_searched_by_state(export):
    running, ready = export.using(label="spring").enqueue(), export.enqueue()
    delayed = export.using(delay=99).enqueue()
    claim()
    assert list(Job.objects.filter(state="running")) == [running]
    assert set(Job.objects.filter(Q(state="waiting") | Q(label="none"))) == {ready, delayed}
    assert list(Job.objects.exclude(state__in=["ready", "running"])) == [delayed]
    assert list(Job.objects.order_by("state").values_list("state", flat=True)) == [
        "ready",
        "running",
        "scheduled",
    ]
    assert Job.objects.search("spring AND state:active").get().state == "running"
    with pytest.raises(InvalidInput, match="not a state"):
        Job.objects.filter(state="done")


def test_wait_returns_an_ended_job_and_times_out_on_another(export):
    made = export.enqueue()
    with pytest.raises(TimeoutError):
        made.wait(0.01)
    run_jobs()
    assert made.wait(0).result == "done"


def test_an_action_is_a_method_and_is_recorded(export):
    made = export.enqueue()
    made.cancel(actor="ann")
    assert (made.state, made.history.values_list("actor", "interface").get()) == (
        "cancelled",
        ("ann", "python"),
    )
    with pytest.raises(Refused):
        made.retry()


def test_saving_a_stale_job_changes_its_label_and_never_its_state(export):
    export.enqueue()
    stale = Job.objects.get()
    run_jobs()
    stale.label = "autumn"
    stale.save()
    assert Job.objects.search("label:autumn").values_list("state", "result").get() == ("succeeded", "done")
    with pytest.raises(Refused, match="stored_state"):
        stale.save(update_fields=["stored_state"])


def test_delete_removes_a_job_whole_even_while_it_runs(export):
    export.using(label="x").enqueue_many([(), (), ()])
    finish(claim(), "failed", error="E")
    running = claim()
    assert Job.objects.all().delete() == (3, {"jobs.Job": 3})
    assert (finish(running), claim()) == ({}, None)
    assert [rows.count() for rows in (WorkItem.stored, Attempt.objects, JobText.objects)] == [0, 0, 0]
    assert_counts_are_exact()


def test_a_quiet_success_keeps_no_item_row_and_still_shows_its_item(export):
    made = export.enqueue()
    batch = claim()
    assert made.work_items.live().values_list("id", "state", "worker").get() == (made.id, "running", "test")
    finish(batch, result='"done"')
    before = made.work_items.live().values().get()
    assert (WorkItem.stored.count(), before["state"], before["result"]) == (0, "completed", "done")
    fresh(made).requeue()
    after = made.work_items.live().values().get(execution=1)
    assert after == before | {"stored_state": "completed"}


def test_an_async_view_can_read_the_state_of_what_it_has_enqueued(export):
    async def view():
        made = await export.using(delay=9).aenqueue()
        return made.state, made.attempts, made.progress, (await Job.objects.aget()).state

    assert async_to_sync(view)() == ("scheduled", 0, None, "scheduled")
