"""Rounds of new jobs, an operator's actions and one fault; then a drain."""

import random
import time
from collections import defaultdict
from datetime import timedelta

from django.utils import timezone

from chaos import faults, handlers
from chaos.crew import Crew
from chaos.workload import Operator, Workload
from jobs.core.states import ENDED, UNFINISHED
from jobs.models import Job, WorkItem
from tests.faults.ledger import Ledger
from tests.support.waiting import wait_until

DRAIN_SECONDS = 180
# What must not change once a job has ended.
VERDICT = ("stored_state", "result", "error", "finished", "updated", "document_count")


class Soak:
    def __init__(self, stage, seed):
        self.stage = stage
        # The jobs and faults follow the seed exactly. Victims depend on timing, so they are drawn apart.
        self.plan, self.luck = random.Random(seed), random.Random(f"{seed} luck")
        self.ledger = Ledger(stage.site.folder)
        self.crew = Crew(stage)
        self.workload = Workload(self.plan)
        self.verdicts = {}
        self.operator = Operator(self.luck, lambda job_id: self.verdicts.pop(job_id, None))
        self.recoveries = defaultdict(list)
        self.victim = None
        self.freezes = []
        self.exits = {}
        self._looked = timezone.now()

    def run(self, jobs, rounds):
        kinds = faults.ANYWHERE + (faults.ON_POSTGRESQL if self.stage.postgres else faults.ON_SQLITE)
        # Shuffled, so that every kind comes up.
        deck = [fault for _ in range(rounds) for fault in self.plan.sample(kinds, len(kinds))][:rounds]
        schedules = self.workload.add(handlers.periodic.using(schedule="* * * * * *"), [()] * 2)
        self.crew.muster()
        for number, fault in enumerate(deck, 1):
            self.workload.add_assortment()
            self.workload.add_flows()
            self.operator.interfere()
            self.victim = self._choose_victim()
            # Last, so that the fault strikes while batches are being claimed, run and stored.
            if self.plan.random() < 0.5 or number == rounds:
                self.workload.add_rush(jobs * number // rounds)
            time.sleep(self.plan.uniform(0, 0.15))
            fault(self)
            self.crew.replenish()
            self.recoveries[fault.__name__].append(self.workload.probe())
            self._note_verdicts()
            if number % 10 == 0:
                print(f"{number} of {rounds} faults", flush=True)
        for job in schedules:
            self.operator.apply("cancel", job.id)
        self._drain()
        self.exits = self.crew.dismiss()

    def _choose_victim(self):
        def find():
            self.crew.replenish()
            return self.crew.supervisors()

        return self.luck.choice(wait_until(find, timeout=120))

    def _note_verdicts(self):
        since, self._looked = self._looked - timedelta(seconds=1), timezone.now()
        ended = Job.objects.filter(updated__gte=since, stored_state__in=ENDED)
        for job_id, *verdict in ended.values_list("id", *VERDICT):
            self.verdicts.setdefault(job_id, verdict)

    def _drain(self):
        deadline = time.monotonic() + DRAIN_SECONDS
        unfinished = Job.objects.filter(stored_state__in=UNFINISHED)
        leased = WorkItem.objects.filter(lease__isnull=False)
        while (unfinished.exists() or leased.exists()) and time.monotonic() < deadline:
            self.crew.replenish()
            time.sleep(0.5)
