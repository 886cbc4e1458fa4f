from datetime import timedelta
from uuid import uuid4

import pytest

from jobs import RetryLater, current, job, recurring
from jobs.core.work import Limits, Rate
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


def test_slots_and_limits_follow_the_declaration():
    async def wait(): ...

    assert [job(add).slots, job(wait).slots, job(isolated=True)(wait).slots] == [1, 100, 1]
    handler = job(slots=7, concurrency=9, rate="100/min", key_rate="2/day", backoff=(1, timedelta(hours=1)))(
        add
    )
    assert handler.limits == Limits(9, 1, Rate(100, 60), Rate(2, 86400))
    assert (handler.slots, handler.backoff) == (7, [1, 3600])


@pytest.mark.parametrize(
    ("options", "mention"),
    [
        ({"debounce": 5}, "needs a unique_key"),
        ({"debounce": 5, "unique_key": 1, "delay": 1}, "either debounce or delay"),
        ({"debounce": 5, "unique_key": 1, "after": [uuid4()]}, "either debounce or after"),
        ({"after": uuid4(), "schedule": "@daily"}, "either after or schedule"),
        ({"after": uuid4(), "ready": False}, "ready=False or after"),
        ({"after": [7]}, "jobs or their ids, not 7"),
        ({"when": "ended"}, "there are none"),
        ({"when": "done", "after": uuid4()}, "'succeeded', 'failed' or 'ended'"),
        ({"when": "failed", "after": []}, "could never run"),
        ({"concurrency_key": 1.5}, "text, a whole number or a UUID"),
        ({"unique_key": True}, "text, a whole number or a UUID"),
        ({"timeout": 0}, "more than 0"),
        ({"queue": " mail"}, "printable"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, mention):
    with pytest.raises(InvalidInput, match=mention):
        job(add).using(**options)


def test_keys_are_stored_as_text_and_an_rq_queue_keeps_its_name():
    key = uuid4()
    fields = job(add).using(unique_key=0, concurrency_key=key, queue="netbox_dns.sync").fields
    assert (fields["unique_key"], fields["concurrency_key"], fields["queue"]) == (
        "0",
        str(key),
        "netbox_dns.sync",
    )


def test_retry_later_takes_seconds_or_a_timedelta():
    assert [RetryLater(wait).seconds for wait in (3, timedelta(minutes=1), -0.2)] == [3, 60, 0]
    for wrong in ("30", None, float("nan"), float("inf")):
        with pytest.raises(InvalidInput, match="seconds or a timedelta"):
            RetryLater(wrong)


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
        ({"backoff": []}, "from 1 to 100 waits"),
        ({"backoff": [1, -1]}, r"backoff\[1\]"),
        ({"slots": 0}, "slots"),
        ({"isolated": "yes"}, "isolated"),
        ({"key_concurrency": 0}, "key_concurrency"),
        *(({"rate": rate}, "'N/s', 'N/min'") for rate in ("0/s", "5/m", "1.5/s", "-1/s", "5", 5, "5/s\n")),
        ({"key_rate": "9999999/s"}, "key_rate must be"),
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
