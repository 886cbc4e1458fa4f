"""Random histories of actions, claims, outcomes and lost leases, against a plain model of the rules."""

import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pytest

from jobs import job
from jobs.core.states import JOB_STATES
from jobs.engine import delays, leases
from jobs.engine.operate import act
from jobs.engine.prune import prune
from jobs.errors import Refused
from jobs.models import Job, WorkItem
from jobs.stats import counts
from tests.engine.helpers import OPERATOR, assert_counts_are_exact, claim, expire, finish

# Written out again, so that a slip in the product's table is not copied into the model.
ONE_TIME = {
    "promote": ("scheduled notReady", "ready"),
    "retry": ("failed discarded", "ready"),
    "move_to_wait": ("failed discarded running", "ready"),
    "requeue": ("succeeded", "ready"),
    "fail": ("running", "failed"),
    "discard": ("ready scheduled notReady", "discarded"),
    "cancel": ("notReady scheduled ready running failed discarded", "cancelled"),
    "delete": ("succeeded failed discarded cancelled", "deleted"),
}
PERIODIC = {
    "promote": ("scheduled", "ready"),
    "fail": ("running", "scheduled"),
    "cancel": ("scheduled ready running disabled", "cancelled"),
    "delete": ("cancelled", "deleted"),
    "disable": ("scheduled ready running", "disabled"),
    "enable": ("disabled", None),
}
MAX_ATTEMPTS = 2


@dataclass
class Expected:
    periodic: bool
    # What the job would be if it were not disabled.
    progress: str
    disabled: bool = False
    attempts: int = 0
    suspect: bool = False
    retrying: bool = False
    batch: object = None

    @property
    def state(self):
        return "disabled" if self.disabled else self.progress


class Machine:
    def __init__(self, dice):
        self.dice = dice
        self.handler = job(name="any", max_attempts=MAX_ATTEMPTS)(lambda: None)
        self.jobs = {}
        self.ended = {"succeeded": 0, "failed": 0}

    def pick(self, wanted=lambda expected: True):
        ids = [job_id for job_id, expected in self.jobs.items() if wanted(expected)]
        job_id = self.dice.choice(ids) if ids else None
        return job_id, self.jobs.get(job_id)

    def end(self, expected, state):
        self.ended[state] += 1
        expected.progress = "scheduled" if expected.periodic else state
        expected.retrying = False

    def spend(self, expected, state):
        expected.attempts += 1
        if expected.attempts < MAX_ATTEMPTS:
            expected.progress, expected.retrying = state, state == "scheduled"
        else:
            self.end(expected, "failed")

    def enqueue(self):
        options, state = self.dice.choice(
            [
                ({}, "ready"),
                ({"delay": 999}, "scheduled"),
                ({"ready": False}, "notReady"),
                ({"schedule": "@yearly"}, "scheduled"),
            ]
        )
        made = self.handler.using(queue=self.dice.choice("ab"), **options).enqueue()
        self.jobs[made.id] = Expected("schedule" in options, state)

    def act(self):
        job_id, expected = self.pick()
        if not expected:
            return
        table = PERIODIC if expected.periodic else ONE_TIME
        allowed = [name for name, (sources, _) in table.items() if expected.state in sources.split()]
        action = self.dice.choice(allowed * 4 + list(ONE_TIME | PERIODIC))
        if action not in allowed:
            with pytest.raises(Refused):
                act(action, job_id, OPERATOR)
            return
        act(action, job_id, OPERATOR)
        expected.disabled = action == "disable"
        if action in ("disable", "enable"):
            return
        new_tick = action == "promote" and expected.periodic and not expected.retrying
        if new_tick or action in ("retry", "move_to_wait", "requeue"):
            expected.attempts, expected.suspect = 0, False
        if action == "fail":
            self.end(expected, "failed")
        expected.progress, expected.retrying = table[action][1], False
        if expected.batch:  # Its worker learns of it only now, with an outcome that must not count.
            finish(expected.batch, self.dice.choice(["succeeded", "failed", "stopped"]), retry_in=0)
            expected.batch = None

    def claim(self):
        ready = {job_id for job_id, expected in self.jobs.items() if expected.progress == "ready"}
        batch = claim()
        assert bool(batch) == bool(ready)
        if batch:
            assert batch.work[0].job_id in ready
            expected = self.jobs[batch.work[0].job_id]
            expected.progress, expected.batch = "running", batch

    def finish(self):
        _, expected = self.pick(lambda expected: expected.batch)
        if not expected:
            return
        kind = self.dice.choice(["succeeded", "failed", "failed", "stopped"])
        finish(expected.batch, kind, error="E" if kind == "failed" else None, retry_in=999)
        expected.batch, expected.suspect = None, False
        if kind == "succeeded":
            self.end(expected, kind)
        elif kind == "failed":
            self.spend(expected, "scheduled")
        else:
            expected.progress = "ready"

    def lose_lease(self):
        _, expected = self.pick(lambda expected: expected.batch)
        if not expected:
            return
        expire(expected.batch)
        expected.progress = "ready"
        finish(expected.batch)
        self.check()
        leases.rescue()
        finish(expected.batch)
        if expected.suspect:
            self.spend(expected, "ready")
        expected.batch, expected.suspect = None, True

    def come_due(self):
        job_id, expected = self.pick(lambda e: e.progress == "scheduled" and (e.retrying or not e.periodic))
        if not expected:
            return
        past = datetime.now(UTC) - timedelta(seconds=1)
        Job.objects.filter(id=job_id).update(preferred_start_time=past)
        WorkItem.stored.filter(job_id=job_id).update(due=past)
        expected.progress, expected.retrying = "ready", False
        self.check()
        assert delays.release_due() == 1

    def prune(self):
        prune()
        gone = ("succeeded", "failed", "discarded", "cancelled", "deleted")
        self.jobs = {job_id: expected for job_id, expected in self.jobs.items() if expected.state not in gone}
        counts.fold()

    def check(self):
        states = {job_id: expected.state for job_id, expected in self.jobs.items()}
        assert dict(Job.objects.live("state").values_list("id", "state")) == states
        asked = self.dice.sample(JOB_STATES, self.dice.randint(1, 5))
        matching = set(Job.objects.filter(Job.state_q(asked)).values_list("id", flat=True))
        assert matching == {job_id for job_id, state in states.items() if state in asked}
        assert counts.lifetime() == (self.ended["succeeded"], self.ended["failed"])
        assert_counts_are_exact()


@pytest.mark.django_db
@pytest.mark.parametrize("seed", range(4))
def test_states_and_counts_follow_the_model(seed, settings):
    settings.JOBS_KEEP_COMPLETED_DAYS = settings.JOBS_KEEP_FAILED_DAYS = 0
    machine = Machine(random.Random(seed))
    weights = {"enqueue": 8, "act": 30, "claim": 25, "finish": 14, "lose_lease": 8, "come_due": 6, "prune": 1}
    for step in machine.dice.choices(list(weights), list(weights.values()), k=150):
        getattr(machine, step)()
        machine.check()
