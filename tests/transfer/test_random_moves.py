"""Whatever has happened to a set of jobs, they end the same way whether or not they are moved first."""

import random
from collections import Counter
from contextlib import suppress

import pytest

from jobs import PermanentError, current, job
from jobs.engine import leases
from jobs.engine.operate import act
from jobs.errors import JobsError
from jobs.models import Job
from jobs.stats import counts
from jobs.testing import run_jobs
from tests.engine.helpers import expire
from tests.support.sample_jobs import TESTER, start_one
from tests.transfer.helpers import exported, imported, wipe

ACTIONS = ["promote", "retry", "requeue", "discard", "cancel", "delete"]


def random_options(chance, made):
    options = chance.choice(
        [
            {},
            {"delay": 60},
            {"ready": False},
            {"unique_key": chance.choice("ab"), "debounce": 0},
            {
                "after": chance.sample(made, min(len(made), 2)),
                "when": chance.choice(["succeeded", "failed", "ended"]),
            },
        ]
    )
    return options | chance.choice([{}, {"concurrency_key": chance.choice("xy")}])


@pytest.mark.parametrize("seed", range(5))
def test_a_move_changes_no_outcome(sample, seed):
    chance, made, runs = random.Random(seed), [], Counter()

    @job(name="work", max_attempts=2)
    def work(number, kind):
        runs[number, kind] += 1
        if kind == "fails":
            raise PermanentError(number)
        if kind == "errs":
            raise OSError(number)
        for child in ("plain", "errs" if number % 2 else "plain") if kind == "fans out" else ():
            current().spawn(number, child)
        return current().step("only", int, number)

    for number in range(40):
        with suppress(JobsError):
            if (roll := chance.random()) < 0.55 or not made:
                kind = chance.choice(["plain", "plain", "fails", "errs", "fans out"])
                made.append(work.using(**random_options(chance, made)).enqueue(number, kind).id)
            elif roll < 0.75:
                run_jobs(limit=chance.randint(1, 3))
            elif roll < 0.8:
                start_one("default")
            else:
                act(chance.choice(ACTIONS), chance.choice(made), TESTER)

    def outcome():
        runs.clear()
        run_jobs(delayed=True)
        assert counts.recount() == []
        return {*runs.items(), *Job.objects.live().values_list("id", "state", "result", "error")}

    lines = exported().splitlines(keepends=True)
    expire()
    leases.rescue({})
    expected = outcome()
    wipe()
    chance.shuffle(lines)
    assert imported(b"".join(lines), resume=True).skipped == 0
    assert outcome() == expected
