"""Snapshots reach the database late, twice and out of order. The record must come out the same."""

import random
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest

from jobs.engine.rq import records as rq_records
from jobs.engine.rq.snapshots import Call, Run, Snapshot, record_id
from jobs.models import Attempt, Job
from jobs.models.rq_job import RQJob

CREATED = datetime(2030, 1, 1, tzinfo=UTC)


def life(rq_id, outcomes, is_kept):
    """What is seen of a job that runs once for each outcome: its enqueue, then each run's start and end."""
    clock = iter(range(1, 100))

    def seen(status, run=None):
        moment = next(clock)
        at = (CREATED + timedelta(seconds=moment)).isoformat()
        fields = status and {
            "data": "x",
            "created_at": CREATED.isoformat(),
            "status": status,
            "enqueued_at": at,
        }
        id = record_id(rq_id, CREATED)
        return Snapshot(id, rq_id, "default", "default", moment, "mark", fields, call=Call("f"), run=run)

    runs = []
    enqueue = seen("queued")
    for number, outcome in enumerate(outcomes, 1):
        id, started = uuid4(), CREATED + timedelta(seconds=number)
        is_last = number == len(outcomes)
        status = (
            ({"succeeded": "finished"}.get(outcome, outcome) if is_kept else None) if is_last else "queued"
        )
        error, result = (None, number) if outcome == "succeeded" else (f"Error {number}", None)
        start = seen("started", Run("running", started, id=id, runner="runner"))
        runs.append((start, seen(status, Run(outcome, started, started, id, error=error, result=result))))
    return enqueue, runs


@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_delivery_gives_the_same_record(db, seed):
    chance = random.Random(seed)
    for number in range(20):
        outcomes = ["failed"] * chance.randrange(3) + [chance.choice(["succeeded", "failed"])]
        enqueue, runs = life(f"job-{number}", outcomes, is_kept=chance.random() < 0.7)
        # A run starts only once that is stored. An end comes at any time after, and so may the enqueue.
        order = [start for start, _ in runs]
        for start, end in runs:
            order.insert(chance.randint(order.index(start) + 1, len(order)), end)
        order.insert(chance.randint(0, len(order)), enqueue)
        for again in chance.sample(order, 3):
            order.insert(chance.randint(order.index(again) + 1, len(order)), again)

        ended = []
        while order:
            size = chance.randint(1, 4)
            batch, order = order[:size], order[size:]
            ended += rq_records.store(batch).values()

        job, succeeded = Job.objects.get(id=enqueue.id), outcomes[-1] == "succeeded"
        attempts = Attempt.objects.filter(job_id=job.id).order_by("number")
        assert [attempt.outcome for attempt in attempts] == outcomes
        assert (job.state, job.attempts, ended) == (outcomes[-1], len(outcomes), [succeeded])
        assert (job.result, job.error) == (
            (len(outcomes), None) if succeeded else (None, f"Error {len(outcomes)}")
        )
    assert not RQJob.objects.filter(is_unfinished=True).exists()


def test_a_snapshot_that_cannot_be_stored_spoils_no_other(db, caplog):
    good, bad = life("good", [], True)[0], life("bad", [], True)[0]
    bad.fields["timeout"] = "soon"

    rq_records.store([bad, good])

    assert list(Job.objects.values_list("rq_job_id", flat=True)) == ["good"]
    assert "RQ job 'bad' could not be recorded" in caplog.text


def test_ids_sort_by_the_microsecond_of_creation():
    ids = [record_id(str(uuid4()), CREATED + timedelta(microseconds=7 * step)) for step in range(500)]

    assert ids == sorted(ids)
    assert {id.version for id in ids} == {7}


@pytest.mark.parametrize("is_first_noted", [True, False])
def test_a_retry_may_be_reported_before_the_attempt_that_it_follows(db, is_first_noted):
    """By a second worker, while the first holds its reports for a batch, or for the end of an outage."""
    enqueue, (first, second) = life("job", ["failed", "succeeded"], is_kept=True)
    rq_records.store([enqueue])
    if is_first_noted:
        assert rq_records.start(enqueue.id, "default", first[0].run.id, "runner")

    ended = [rq_records.store([snapshot]) for snapshot in (second[0], *first, second[1])]

    job = Job.objects.get()
    assert (job.state, job.result, job.error, job.attempts) == ("succeeded", 2, None, 2)
    assert ended == [{}, {}, {}, {job.id: True}]
    assert dict(Attempt.objects.values_list("id", "outcome")) == {
        first[0].run.id: "failed",
        second[0].run.id: "succeeded",
    }
