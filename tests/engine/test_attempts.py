import asyncio
import logging
import sys
from datetime import timedelta

import pytest

from jobs import PermanentError, current, job
from jobs.engine.operate import act
from jobs.masking import error_kind
from jobs.models import Job
from jobs.signals import job_failed, job_succeeded
from jobs.stats import counts
from jobs.stats.attempts import attempts_of
from jobs.testing import run_jobs
from tests.engine.helpers import OPERATOR, fresh

pytestmark = pytest.mark.django_db


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


def raising(error, **options):
    def handler():
        raise error

    return job(name="raising", **options)(handler)


def test_backoff_doubles_with_jitter_up_to_an_hour():
    made = raising(ValueError("no"), backoff=1000, max_attempts=4).enqueue()
    for shortest, longest in [(1000, 1250), (2000, 2500), (3600, 3600)]:
        assert run_jobs() == 1
        seen = fresh(made)
        wait = seen.preferred_start_time - attempts_of(made.id)[0].finished
        assert (seen.state, seen.error, seen.finished) == ("scheduled", "ValueError: no", None)
        assert timedelta(seconds=shortest) <= wait <= timedelta(seconds=longest)
        act("promote", made.id, OPERATOR)
    run_jobs()
    assert (fresh(made).state, fresh(made).attempts) == ("failed", 4)
    assert counts.lifetime() == (0, 1)


def test_a_later_success_clears_the_error_and_keeps_every_attempt():
    @job(name="flaky")
    def flaky():
        logging.getLogger("shop").info("attempt %d", current().attempt)
        current().add_documents(5)
        if current().attempt < 3:
            current().set_provider_task_id("Remote-1")
            raise OSError("down")
        return current().provider_task_id

    made = flaky.enqueue()
    assert run_jobs(delayed=True) == 3
    seen = fresh(made)
    assert (seen.state, seen.error, seen.result, seen.document_count) == ("succeeded", None, "Remote-1", 5)
    attempts = attempts_of(made.id)
    assert [(each.number, each.outcome) for each in attempts] == [
        (3, "succeeded"),
        (2, "failed"),
        (1, "failed"),
    ]
    assert attempts[0].logs.endswith("INFO shop attempt 3\n")
    assert 'raise OSError("down")' in attempts[1].traceback
    assert made.work_items.get().failure_count == 2


def test_a_quiet_success_is_listed_as_an_attempt():
    made = job(name="quiet")(lambda: None).enqueue()
    run_jobs()
    [attempt] = attempts_of(made.id)
    assert (attempt.id, attempt.outcome) == (made.work_items.get().action_id, "succeeded")
    assert made.created <= attempt.started <= attempt.finished == fresh(made).finished


@pytest.mark.parametrize(
    ("error", "stored"),
    [
        (PermanentError("bad card"), "PermanentError: bad card"),
        (ValueError("a\0b\ud800"), "ValueError: a\ufffdb\ufffd"),
        (SystemExit(3), "SystemExit: 3"),
        (Unprintable(), "Unprintable: (its message could not be shown)"),
    ],
    ids=["permanent", "unstorable", "exit", "unprintable"],
)
def test_whatever_a_handler_raises_fails_its_own_job_and_no_other(error, stored, monkeypatch):
    monkeypatch.setattr(logging.getLogger("jobs.worker"), "disabled", True)
    made = raising(error, max_attempts=3 if isinstance(error, PermanentError) else 1).enqueue()
    neighbour = job(name="fine")(lambda: None).enqueue()
    assert run_jobs(delayed=True) == 2
    assert (made.state, fresh(made).error, neighbour.state) == ("failed", stored, "succeeded")


@pytest.mark.parametrize("result", [sys, "x" * 2**20], ids=["not JSON", "too large"])
def test_a_result_that_cannot_be_stored_fails_with_no_retry(result):
    made = job(name="odd")(lambda: result).enqueue()
    assert run_jobs(delayed=True) == 1
    assert made.state == "failed"
    assert "the result" in fresh(made).error


def test_an_oversized_error_and_log_are_cut_and_say_so():
    @job(name="loud", max_attempts=1)
    def loud():
        for _ in range(100):
            logging.getLogger("shop").info("y" * 1000)
        raise ValueError("x" * 200_000)

    made = loud.enqueue()
    run_jobs()
    [attempt] = attempts_of(made.id)
    for text, limit in ((attempt.error, 2_100), (attempt.traceback, 64_100), (attempt.logs, 64_100)):
        assert len(text) < limit
        assert "cut" in text or "left out" in text


def test_an_async_handler_runs_with_its_context():
    @job(name="waits")
    async def waits(n):
        await asyncio.sleep(0)
        return [n, str(current().id), current().query]

    made = waits.using(query={"q": 1}).enqueue(1)
    run_jobs()
    assert fresh(made).result == [1, str(made.id), {"q": 1}]


def test_signals_and_the_log_tell_of_success_and_final_failure(caplog):
    heard = []

    def receiver(signal, job, **_):
        heard.append((signal, job.handler, job.state))

    for signal in (job_succeeded, job_failed):
        signal.connect(receiver, sender=Job)
    error = ValueError("no")
    raising(error, max_attempts=2, backoff=0).enqueue()
    job(name="fine")(lambda: None).enqueue()
    run_jobs()
    assert heard == [(job_succeeded, "fine", "succeeded"), (job_failed, "raising", "failed")]
    assert [(record.exc_info[1], record.attempt) for record in caplog.records] == [(error, 1), (error, 2)]


@pytest.mark.once
def test_ids_and_numbers_do_not_split_a_kind_of_error():
    alike = [
        "Http404: no order 17 for a@example.com after 1.5s\nmore",
        "Http404: no order 0199a1c4-62c8-7d11-8c1a-6e61498e74b1 for b@example.org after -20s",
    ]
    assert {error_kind(error) for error in alike} == {"Http404: no order # for # after #"}
    assert error_kind("KeyError: 'salt'") != error_kind("KeyError: 'pepper'")
