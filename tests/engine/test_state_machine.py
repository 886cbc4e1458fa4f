"""Random histories of actions, claims, outcomes, lost leases, keys and dependencies, against a model."""

import itertools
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
ENDED = ("succeeded", "failed", "discarded", "cancelled")


@dataclass
class Expected:
    periodic: bool
    # What the job would be if it were not disabled.
    progress: str
    disabled: bool = False
    attempts: int = 0
    losses: int = 0
    retrying: bool = False
    batch: object = None
    key: str | None = None
    # Its place in its key's line, lowest first; None while it holds the key.
    turn: int | None = None
    has_begun: bool = True
    after: tuple = ()
    when: str = "succeeded"
    # What it is to those that depend on it.
    outcome: str = "pending"

    @property
    def state(self):
        return "disabled" if self.disabled else self.progress


class Machine:
    def __init__(self, dice):
        self.dice = dice
        self.handler = job(name="any", max_attempts=MAX_ATTEMPTS)(lambda: None)
        self.jobs = {}
        self.ended = {"succeeded": 0, "failed": 0}
        self.turns = itertools.count(1)
        self.pruned = {}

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
        expected = Expected("schedule" in options, state, has_begun=state != "notReady")
        if not expected.periodic and self.dice.random() < 0.5:
            options["concurrency_key"] = expected.key = self.dice.choice("xy")
            expected.turn = next(self.turns)
        others = [job_id for job_id, other in self.jobs.items() if not other.periodic]
        if state == "ready" and others and self.dice.random() < 0.7:
            expected.after = self.dice.sample(others, min(len(others), self.dice.randint(1, 2)))
            expected.when = self.dice.choice(["succeeded", "failed", "ended"])
            expected.progress, expected.has_begun = "notReady", False
            options |= {"after": expected.after, "when": expected.when}
        made = self.handler.using(queue=self.dice.choice("ab"), **options).enqueue()
        self.jobs[made.id] = expected

    def release(self):
        """Apply the table of `when` until nothing changes."""
        for expected in self.jobs.values():  # A job comes after all that it depends on.
            if expected.after and expected.progress == "notReady":
                outcomes = {(self.pruned | self.jobs)[job_id].outcome for job_id in expected.after}
                runs, is_cancelled = {
                    "succeeded": (outcomes == {"succeeded"}, "cancelled" in outcomes),
                    "failed": ("failed" in outcomes, outcomes.isdisjoint(["pending", "failed"])),
                    "ended": ("pending" not in outcomes, False),
                }[expected.when]
                if runs:
                    expected.progress, expected.has_begun, expected.turn = "ready", True, next(self.turns)
                elif is_cancelled:
                    expected.progress = "cancelled"
            if expected.progress != "deleted":
                expected.outcome = expected.progress if expected.progress in ENDED else "pending"
            elif expected.outcome != "succeeded":
                expected.outcome = "cancelled"

    def claimable(self):
        """The jobs that must be claimable, and those that may be: a key's line moves only under a worker."""
        ready = {job_id for job_id, expected in self.jobs.items() if expected.progress == "ready"}
        must = {job_id for job_id in ready if not self.jobs[job_id].key}
        may = set(must)
        for key in "xy":
            line = {
                job_id: expected
                for job_id, expected in self.jobs.items()
                if expected.key == key and expected.progress in ("ready", "scheduled", "running")
            }
            if all(expected.progress != "running" for expected in line.values()):
                # Those that never left the line run in its order; one that was retried may go before them.
                in_order = sorted((each.turn, job_id) for job_id, each in line.items() if each.turn)
                first = {job_id for job_id, each in line.items() if not each.turn} | {
                    id for _, id in in_order[:1]
                }
                may |= first & ready
                must |= first if first <= ready else set()
        return must, may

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
            expected.attempts, expected.losses = 0, 0
        if action == "fail":
            self.end(expected, "failed")
        expected.progress, expected.retrying = table[action][1], False
        if action in ("retry", "move_to_wait") and expected.after and not expected.has_begun:
            expected.progress = "notReady"
        elif expected.progress == "ready":
            if action == "requeue" or not expected.has_begun:
                expected.turn = next(self.turns)
            elif action != "promote":
                expected.turn = None
            expected.has_begun = True
        if expected.batch:  # Its worker learns of it only now, with an outcome that must not count.
            finish(expected.batch, self.dice.choice(["succeeded", "failed", "stopped"]), retry_in=0)
            expected.batch = None

    def claim(self):
        must, may = self.claimable()
        batch = claim()
        assert batch or not must
        if batch:
            assert batch.work[0].job_id in may
            expected = self.jobs[batch.work[0].job_id]
            expected.progress, expected.batch, expected.turn = "running", batch, None

    def finish(self):
        _, expected = self.pick(lambda expected: expected.batch)
        if not expected:
            return
        kind = self.dice.choice(["succeeded", "succeeded", "failed", "failed", "stopped", "postponed"])
        finish(expected.batch, kind, error="E" if kind == "failed" else None, retry_in=999)
        expected.batch, expected.losses = None, 0
        if kind == "succeeded":
            self.end(expected, kind)
        elif kind == "failed":
            self.spend(expected, "scheduled")
        elif kind == "postponed":
            expected.progress, expected.retrying = "scheduled", True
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
        was_alone = sum(bool(other.batch) for other in self.jobs.values()) == 1
        leases.rescue()
        finish(expected.batch)
        if expected.losses >= 4 or (expected.losses and was_alone):
            self.spend(expected, "ready")
        expected.batch, expected.losses = None, expected.losses + 1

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
        while prune():
            pass
        needed = set()
        for job_id, expected in reversed(list(self.jobs.items())):
            if expected.state in (*ENDED, "deleted") and job_id not in needed:
                self.pruned[job_id] = self.jobs.pop(job_id)
            elif expected.state not in ("succeeded", "cancelled", "deleted"):
                needed.update(expected.after)
        counts.fold()

    def check(self):
        self.release()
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
    weights = {
        "enqueue": 14,
        "act": 26,
        "claim": 25,
        "finish": 14,
        "lose_lease": 8,
        "come_due": 6,
        "prune": 1,
    }
    for step in machine.dice.choices(list(weights), list(weights.values()), k=150):
        getattr(machine, step)()
        machine.check()
