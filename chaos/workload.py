"""The jobs that the soak enqueues, and what its operator does to them."""

import math
import time
from collections import Counter, defaultdict
from contextlib import suppress

from chaos import flows, handlers
from jobs.engine import pauses
from jobs.engine.operate import Actor, act
from jobs.errors import Refused
from jobs.models import Job
from tests.support.waiting import wait_until

ACTOR = Actor("chaos", "python")
CHILDREN = 30
SOURCES = {
    "cancel": ["running", "ready", "scheduled"],
    "discard": ["ready", "scheduled"],
    "fail": ["running"],
    "move_to_wait": ["running"],
    "retry": ["failed", "discarded"],
    "requeue": ["succeeded"],
    "promote": ["scheduled"],
}


class Workload:
    def __init__(self, plan):
        self.plan = plan
        self.accepted = set()
        # For each concurrency key, its jobs in the order enqueued.
        self.lines = defaultdict(list)

    def add(self, handler, arguments):
        jobs = handler.enqueue_many(arguments)
        self.accepted.update(job.id for job in jobs)
        return jobs

    def add_assortment(self):
        plan = self.plan
        # First and most urgent, so that every worker competes for their slots.
        self.add(handlers.limited.using(priority=2), [()] * 8)
        self.add(handlers.honest.using(priority=1), [(plan.uniform(0.3, 1.5),) for _ in range(2)])
        self.add(handlers.honest.using(delay=plan.uniform(0, 3)), [()] * 10)
        self.add(handlers.honest.using(unique_key=str(plan.randrange(3))), [(0.1,)] * 2)
        self.add(handlers.family, [(CHILDREN,)] * 2)
        self.add(handlers.doomed, [()])
        self.add(handlers.honest, [(0.002,)] * 100)
        for handler, count in (
            (handlers.in_the_loop, 60),
            (handlers.in_a_thread, 20),
            (handlers.isolated, 3),
        ):
            self.add(handler, [(plan.uniform(0, 0.5),) for _ in range(count)])

    def add_flows(self):
        for key in self.plan.sample(range(6), 3):
            jobs = self.add(
                flows.in_order.using(concurrency_key=key), [(self.plan.random(),) for _ in range(4)]
            )
            self.lines[key] += [job.id for job in jobs]
            self.add(flows.two_for_each_key.using(concurrency_key=key), [()] * 5)
        self.add(flows.rated, [()] * flows.RATE)
        for key in range(2):
            self.add(flows.rated_by_key.using(concurrency_key=key), [()] * flows.KEY_RATE)
        self.add(flows.workflow, [()] * 2)
        self.add(flows.stepping, [()] * 4)

    def add_rush(self, total):
        """Bring the jobs up to this total, with ones that are quick enough for the largest batches."""
        self.add(handlers.instant, [()] * (total - len(self.accepted)))

    def probe(self):
        """Seconds that an urgent job takes, from enqueue to its stored outcome."""
        began = time.monotonic()
        [job] = self.add(handlers.honest.using(priority=100), [()])
        wait_until(lambda: job.state == "succeeded", timeout=120, message="work to resume")
        return time.monotonic() - began


class Operator:
    def __init__(self, luck, on_done):
        self.luck = luck
        self.on_done = on_done
        self.done = Counter()
        # For each job, the spans in which it must not start.
        self.embargoes = {}

    def interfere(self):
        for action in self.luck.sample(list(SOURCES), 4):
            jobs = Job.objects.filter(Job.state_q(SOURCES[action]), schedule=None)
            if action == "requeue":  # A second execution would double a family's documents.
                jobs = jobs.filter(handler="honest")
            elif action != "move_to_wait":  # The others would rightly leave a dependant waiting for good.
                jobs = jobs.filter(workflow_id=None)
            # The oldest are the ones that workers are about to claim.
            if candidates := list(jobs.order_by("created").values_list("id", flat=True)[:50]):
                self.apply(action, self.luck.choice(candidates))
        if self.luck.random() < 0.1:
            pauses.pause("default", ACTOR)
            time.sleep(0.1)
            pauses.resume("default")
            self.done["pause"] += 1

    def apply(self, action, job_id):
        asked = time.monotonic()
        with suppress(Refused):
            act(action, job_id, ACTOR)
            spans = self.embargoes.setdefault(job_id, [])
            if spans:
                spans[-1][1] = min(spans[-1][1], asked)
            if action in ("cancel", "discard", "fail"):
                spans.append([time.monotonic(), math.inf])
            self.done[action] += 1
            self.on_done(job_id)
