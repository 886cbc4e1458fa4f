import pytest

from jobs import current, job, recurring
from jobs.declaring.registry import registry
from jobs.errors import BadDeclaration, InvalidInput, JobsError

pytestmark = pytest.mark.once


def add(a, b=1):
    return a + b


def test_a_bare_job_has_the_documented_defaults_and_can_still_be_called():
    handler = job(add)
    assert handler.name == f"{__name__}.add"
    assert (handler.queue, handler.max_attempts, handler.backoff) == ("default", 3, 5)
    assert (handler.timeout, handler.concurrency, handler.api) == (None, None, False)
    assert handler(1, b=2) == 3
    assert registry.get(handler.name) is handler


@pytest.mark.parametrize(
    ("options", "mention"),
    [
        ({"queue": "Bulk-Mail"}, "snake_case"),
        ({"queue": "mail\n"}, "snake_case"),
        ({"max_attempts": 0}, "max_attempts"),
        ({"backoff": float("nan")}, "backoff"),
        ({"timeout": 0}, "timeout"),
        ({"concurrency": 0}, "concurrency"),
        ({"concurrency": True}, "concurrency"),
        ({"name": "x" * 256}, "255"),
        ({"retries": 3}, "retries"),
    ],
)
def test_a_bad_option_is_refused_by_name_with_its_line(options, mention):
    with pytest.raises(BadDeclaration, match=mention) as refusal:
        job(**options)(add)
    assert __file__ in str(refusal.value)
    assert "job(**options)(add)" in str(refusal.value)
    assert not registry.handlers


def test_two_functions_cannot_share_a_name():
    job(name="same")(add)
    with pytest.raises(BadDeclaration, match="taken by"):
        job(name="same")(lambda: None)


def test_a_generator_is_refused_because_it_would_never_run():
    def lazy():
        yield

    with pytest.raises(BadDeclaration, match="generator"):
        job(lazy)


@pytest.mark.parametrize(
    ("schedule", "zone", "mention"),
    [
        ("61 * * * *", "UTC", "bad minute"),
        ("0 3 * *", "UTC", "wrong number of fields"),
        ("0 0 30 2 *", "UTC", "day-of-month"),
        ("* 2 * 3 0L", "Europe/Paris", "never fires"),
        ("0 3 * * *", "Paris", "not a time zone"),
        ("0 3 * * *", "localtime", "not a time zone"),
        ("0 3 * * *", "../etc", "not a time zone"),
    ],
)
def test_a_bad_schedule_is_refused_with_its_line(schedule, zone, mention):
    target = job(name="target")(lambda: None)
    with pytest.raises(BadDeclaration, match=mention) as refusal:
        recurring("nightly", schedule, target, timezone=zone)
    assert 'recurring("nightly"' in str(refusal.value)


def test_a_schedule_cannot_target_a_job_that_needs_arguments():
    with pytest.raises(BadDeclaration, match="missing a required argument: 'a'"):
        recurring("nightly", "@daily", job(add))


def test_an_unknown_name_suggests_the_nearest():
    job(name="send_receipt")(add)
    with pytest.raises(InvalidInput, match="Did you mean 'send_receipt'"):
        registry.get("send_reciept")


def test_current_says_where_it_works():
    with pytest.raises(JobsError, match="only inside a job"):
        current()
