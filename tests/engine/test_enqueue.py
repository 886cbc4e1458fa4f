import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from django.db import transaction
from django.utils.safestring import SafeString
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jobs import job
from jobs.engine.enqueue import enqueue
from jobs.engine.operate import act
from jobs.errors import InvalidInput, Refused
from jobs.models import Job, WorkItem
from jobs.testing import run_jobs
from tests.engine.helpers import OPERATOR, assert_counts_are_exact, fresh

pytestmark = pytest.mark.django_db

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@pytest.fixture
def echo():
    return job(name="echo")(lambda value=None: value)


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def test_enqueue_returns_the_stored_job_with_its_work_item(echo):
    made = echo.using(priority="high", label="spring", tags=["eu"], query={"b": 1, "a": 2}).enqueue(7)
    assert made.id.version == 7
    for seen in (made, fresh(made)):
        assert (seen.state, seen.priority, seen.label, seen.tags, seen.args) == (
            "ready",
            10,
            "spring",
            ["eu"],
            [7],
        )
        assert list(seen.query) == ["b", "a"]
    assert [item.stored_state for item in made.work_items.all()] == ["ready"]


def test_a_rollback_leaves_no_job(echo):
    with pytest.raises(ZeroDivisionError), transaction.atomic():
        echo.enqueue()
        echo.enqueue_many([(1,), (2,)])
        raise ZeroDivisionError
    assert (Job.objects.count(), WorkItem.objects.count()) == (0, 0)
    assert_counts_are_exact()


@settings(
    derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(value=JSON)
def test_any_json_reaches_the_handler_and_comes_back_unchanged(echo, value):
    made = echo.enqueue(value)
    assert run_jobs() == 1
    assert json.dumps(fresh(made).result) == json.dumps(value)


@pytest.mark.parametrize(
    ("value", "mention"),
    [
        (datetime.now(UTC), "argument value is not JSON: it is a datetime"),
        ({"prices": [Decimal(1)]}, r"value\['prices'\]\[0\] is not JSON"),
        ({1, 2}, "set"),
        (b"bytes", "bytes"),
        (float("nan"), "nan"),
        ({1: "a"}, "key 1 is not text"),
        (object(), "object"),
        ("\ud800", "surrogate"),
        ("x" * 2**20, "limit is 1 MB"),
        (nested(200), "levels deep"),
        (nested(5000), "levels deep"),
    ],
    ids=lambda value: value[:20].encode("ascii", "replace").decode() if isinstance(value, str) else "",
)
def test_an_argument_that_is_not_json_is_refused_by_name(echo, value, mention):
    with pytest.raises(InvalidInput, match=mention):
        echo.enqueue_many([(1,), (value,)])
    assert not Job.objects.exists()


def test_arguments_that_the_function_does_not_take_are_refused(echo):
    with pytest.raises(InvalidInput, match="unexpected keyword argument 'valeu'"):
        echo.enqueue(valeu=1)
    with pytest.raises(InvalidInput, match="must be a tuple"):
        echo.enqueue_many(["ab"])


@pytest.mark.parametrize(
    ("options", "mention"),
    [
        ({"priority": 101}, "priority"),
        ({"delay": -1}, "delay"),
        ({"run_at": datetime(2030, 1, 1)}, "time zone"),
        ({"delay": 1, "run_at": datetime.now(UTC)}, "not both"),
        ({"tags": "eu"}, "list"),
        ({"tags": [str(n) for n in range(51)]}, "50"),
        ({"label": "a\0b"}, "label"),
        ({"lable": "x"}, "Did you mean 'label'"),
        ({"max_documents": -1}, "max_documents"),
        ({"timezone": "UTC"}, "schedule"),
        ({"schedule": "often"}, "cron"),
    ],
)
def test_a_bad_option_is_refused_by_name(echo, options, mention):
    with pytest.raises(InvalidInput, match=mention):
        echo.using(**options)


def test_a_delayed_job_is_ready_when_its_time_comes_even_with_no_worker(echo):
    made = echo.using(delay=timedelta(hours=1)).enqueue()
    assert (made.state, run_jobs()) == ("scheduled", 0)
    past = datetime.now(UTC) - timedelta(seconds=1)
    Job.objects.update(preferred_start_time=past)
    WorkItem.objects.update(due=past)
    assert made.state == "ready"
    assert_counts_are_exact()
    assert (run_jobs(), made.state) == (1, "succeeded")


def test_a_held_job_has_no_work_until_it_is_promoted(echo):
    made = echo.using(ready=False).enqueue(1)
    assert (made.state, made.work_items.count(), run_jobs()) == ("notReady", 0, 0)
    act("promote", made.id, OPERATOR)
    assert (run_jobs(), fresh(made).result) == (1, 1)


def test_a_list_larger_than_one_statement_keeps_its_order(echo):
    made = echo.enqueue_many((n,) for n in range(5_001))
    assert list(Job.objects.order_by("id").values_list("id", "args")) == [
        (j.id, [n]) for n, j in enumerate(made)
    ]
    assert WorkItem.objects.count() == 5_001
    assert echo.enqueue_many([]) == []


def test_different_specs_are_stored_together(echo):
    options = [{}, {"label": "a"}, {"delay": 60}, {"ready": False}, {"label": "b"}, {"unique_key": "k"}] * 2
    made = enqueue([echo.using(**each).spec((n,), {}) for n, each in enumerate(options)])
    assert [fresh(each).label for each in made] == [each.get("label") for each in options]
    assert made[5].id == made[11].id
    assert Job.objects.count() == 11
    assert_counts_are_exact()


def test_a_unique_key_holds_per_handler_until_the_job_ends(echo):
    once = echo.using(unique_key="k")
    first = once.enqueue(1)
    assert {each.id for each in once.enqueue_many([(2,), (3,)])} == {first.id}
    assert job(name="other")(lambda: None).using(unique_key="k").enqueue().id != first.id
    run_jobs()
    duplicate = once.enqueue(4)
    assert duplicate.id != first.id
    with pytest.raises(Refused, match=str(duplicate.id)):
        act("requeue", first.id, OPERATOR)


def test_a_rendered_template_is_text_like_any_other():
    class Reading(float):
        pass

    page = SafeString("<p>")
    made = job(name="render")(lambda *args: page).using(query={page: page}).enqueue(page, Reading(1.5))
    run_jobs()
    seen = fresh(made)
    assert (seen.args, seen.query, seen.result) == (["<p>", 1.5], {"<p>": "<p>"}, "<p>")
