"""Holds the database against the ledger. Each check yields what breaks its promise."""

import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import accumulate, pairwise
from uuid import UUID

from django.contrib.auth.models import Group
from django.db.models import Count

from chaos import handlers
from chaos.soak import VERDICT
from chaos.workload import CHILDREN
from jobs.core.states import ENDED
from jobs.engine.items import FAILED_BY_HAND
from jobs.models import Attempt, Job, WorkItem
from jobs.stats import counts


@dataclass
class Run:
    job: UUID
    item: UUID
    token: str
    pid: int
    start: float
    end: float = math.inf


def most_at_once(runs):
    steps = [step for run in runs if run.end < math.inf for step in ((run.start, 1), (run.end, -1))]
    return max(accumulate(step for _, step in sorted(steps)), default=0)


class Checks:
    def checks(self):
        return {name: list(getattr(self, name)()) for name in vars(type(self)) if name.startswith("no_")}


class Audit(Checks):
    def __init__(self, soak):
        self.soak = soak
        runs = {}
        for entry in soak.ledger.entries():
            if entry.event == "start":
                job, item, token = entry.key.split("/")
                runs[entry.key] = Run(UUID(job), UUID(item), token, entry.pid, entry.at)
            elif entry.event == "end":
                runs[entry.key].end = entry.at
        self.runs = sorted(runs.values(), key=lambda run: run.start)
        self.runs_of = defaultdict(list)
        for run in self.runs:
            self.runs_of[run.item].append(run)
        self.jobs = {
            job["id"]: job
            for job in Job.objects.values("id", "handler", "concurrency_key", "spawned_by", *VERDICT)
        }
        self.items = list(WorkItem.objects.live().values("id", "job_id", "state", "result", "lease"))
        # No queue can stop a handler while its whole machine is frozen, nor in the instant that it thaws.
        self.frozen = set()
        for pids, began, ended in soak.freezes:
            own = [
                run for run in self.runs if run.pid in pids and run.end > began and run.start < ended + 0.5
            ]
            self.frozen.update(run.token for run in own)

    def runs_of_handler(self, name):
        return [
            run for run in self.runs if self.jobs[run.job]["handler"] == name and run.token not in self.frozen
        ]

    def reruns(self):
        """Runs after an item's first, by cause."""
        failures = Counter(Attempt.objects.filter(outcome="failed").values_list("work_item_id", flat=True))
        causes = Counter()
        for item, runs in self.runs_of.items():
            retries = min(len(runs) - 1, failures[item])
            causes["after a failed attempt"] += retries
            causes["after a lost lease or a stop"] += len(runs) - 1 - retries
        return causes

    def no_job_is_lost(self):
        yield from self.soak.workload.accepted - self.jobs.keys()
        completed = {item["job_id"] for item in self.items if item["state"] == "completed"}
        for job in self.jobs.values():
            was_stopped = job["id"] in self.soak.operator.embargoes
            if job["stored_state"] == "succeeded":
                if job["id"] not in completed:
                    yield job
            elif job["stored_state"] == "failed":
                if job["handler"] not in ("doomed", "overdue", "bad_part") and job["error"] != FAILED_BY_HAND:
                    yield job
            elif not was_stopped and job["handler"] != "false_alarm":
                yield job

    def no_job_is_stuck(self):
        yield from (job for job in self.jobs.values() if job["stored_state"] not in ENDED)
        yield from (item for item in self.items if item["lease"] or item["state"] in ("ready", "running"))

    def no_rerun_lacks_a_cause(self):
        setbacks = Counter(
            Attempt.objects.exclude(outcome="succeeded").values_list("work_item_id", flat=True)
        )
        yield from (runs for item, runs in self.runs_of.items() if len(runs) > 1 + setbacks[item])

    def no_job_starts_after_it_is_cancelled_discarded_or_failed(self):
        for run in self.runs:
            spans = self.soak.operator.embargoes.get(run.job, ())
            if any(since < run.start < until for since, until in spans) and run.token not in self.frozen:
                yield run, spans

    def no_stale_worker_changes_a_job(self):
        for job_id, verdict in self.soak.verdicts.items():
            if verdict != [self.jobs[job_id][name] for name in VERDICT]:
                yield verdict, self.jobs[job_id]
        for item in self.items:
            if item["state"] == "completed":
                runs = [
                    run
                    for run in self.runs_of[item["id"]]
                    if run.token == item["result"] or run.token not in self.frozen
                ]
                if not runs or runs[-1].token != item["result"] or runs[-1].end == math.inf:
                    yield item, runs

    def no_item_runs_twice_at_once(self):
        for runs in self.runs_of.values():
            for earlier, later in pairwise(run for run in runs if run.token not in self.frozen):
                if later.start < earlier.end < math.inf:
                    yield earlier, later

    def no_concurrency_limit_is_passed(self):
        if (most := most_at_once(self.runs_of_handler("limited"))) > handlers.CONCURRENCY:
            yield f"{most} at once"

    def no_child_or_document_is_lost_or_doubled(self):
        sizes = Counter(item["job_id"] for item in self.items)
        for job in self.jobs.values():
            is_whole = sizes[job["id"]] == job["document_count"] == 1 + CHILDREN
            if job["handler"] == "family" and job["stored_state"] == "succeeded" and not is_whole:
                yield job

    def no_schedule_has_a_gap_or_a_double_tick(self):
        for job in Job.objects.filter(schedule__isnull=False):
            completed = job.work_items.filter(WorkItem.state_q(["completed"])).order_by("execution")
            windows = [(None, job.created), *completed.values_list("query_from", "query_to")]
            yield from (pair for pair in pairwise(windows) if not pair[0][1] == pair[1][0] < pair[1][1])
            if len(windows) == 1:
                yield f"{job.id} never ran"

    def no_count_is_wrong(self):
        real = dict(Job.objects.values_list("stored_state").annotate(Count("id")))
        if (kept := dict(counts.totals())) != real:
            yield kept, real
        ticks = WorkItem.objects.filter(WorkItem.state_q(["completed"]), handler="periodic").count()
        ever = real["succeeded"] + self.soak.operator.done["requeue"] + ticks
        if counts.lifetime().completed != ever:
            yield counts.lifetime(), ever

    def no_abandoned_transaction_is_committed(self):
        yield from Group.objects.filter(name__regex="^[0-9a-f]{64}$")

    def no_worker_crashes_or_leaves_an_orphan(self):
        site = self.soak.stage.site
        yield from ((way, status) for way, status in self.soak.exits.items() if status)
        for process in site.processes:
            # The worker's own log indents its tracebacks.
            tracebacks = re.findall(r"^Traceback.*\n(?:  .*\n)+.*", process.log, re.MULTILINE)
            yield from (text for text in tracebacks if "supervisor.py" in text and "in _serve" not in text)
        try:
            self.soak.crew.fleet.wait_until_gone()
        except AssertionError as orphans:
            yield orphans
