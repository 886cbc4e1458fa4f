"""The checks on keys, rates, workflows and steps. Each yields what breaks its promise."""

import math
from collections import Counter, defaultdict
from itertools import pairwise
from uuid import UUID

from chaos import flows
from chaos.audit import Checks, most_at_once

# A handler notes its start a moment after the worker starts it, and later still on a busy machine.
NOTE_SECONDS = 0.1
SPAWNED = {"part": flows.PARTS, "join": 1, "false_alarm": 1, "bad_part": 1, "alarm": 1}


class FlowAudit(Checks):
    def __init__(self, audit):
        self.audit, self.jobs, self.soak = audit, audit.jobs, audit.soak
        self.spawned = defaultdict(list)
        for job in self.jobs.values():
            self.spawned[job["spawned_by"]].append(job)

    def runs_by_key(self, handler):
        runs = defaultdict(list)
        for run in self.audit.runs_of_handler(handler):
            runs[self.jobs[run.job]["concurrency_key"]].append(run)
        return runs

    def sibling_parts(self, job_id):
        return [job for job in self.spawned[self.jobs[job_id]["spawned_by"]] if job["handler"] == "part"]

    def no_key_runs_out_of_order(self):
        """An operator's action may give a job a new place, so those jobs are left out."""
        place = {job_id: n for line in self.soak.workload.lines.values() for n, job_id in enumerate(line)}
        for runs in self.runs_by_key("in_order").values():
            untouched = (run for run in runs if run.job not in self.soak.operator.embargoes)
            yield from (pair for pair in pairwise(untouched) if place[pair[0].job] > place[pair[1].job])

    def no_key_passes_its_concurrency(self):
        for handler, limit in (("in_order", 1), ("two_for_each_key", flows.KEY_CONCURRENCY)):
            for key, runs in self.runs_by_key(handler).items():
                if (most := most_at_once(runs)) > limit:
                    yield f"{most} at once for the key {key} of {handler}"

    def no_rate_is_passed(self):
        for handler, limit in (("rated", flows.RATE), ("rated_by_key", flows.KEY_RATE)):
            for runs in self.runs_by_key(handler).values():
                for first, last in zip(runs, runs[limit:], strict=False):
                    if (seconds := last.start - first.start) < 1 - NOTE_SECONDS:
                        yield f"{limit + 1} starts of {handler} in {seconds:.3f} s", first, last

    def no_spawned_job_is_lost_or_doubled(self):
        for job in self.jobs.values():
            spawned = Counter(each["handler"] for each in self.spawned[job["id"]])
            is_due = job["handler"] == "workflow" and job["stored_state"] == "succeeded"
            if spawned != (SPAWNED if is_due else {}):
                yield job, spawned

    def no_dependant_runs_early_or_without_cause(self):
        yield from self.audit.runs_of_handler("false_alarm")
        ends = {run.token: run.end for run in self.audit.runs}
        for run in self.audit.runs_of_handler("join"):
            if any(ends.get(part["result"], math.inf) > run.start for part in self.sibling_parts(run.job)):
                yield run
        for entry in self.soak.ledger.entries("joined"):
            job_id, *results = entry.key.split("/")
            if sorted(results) != sorted(part["result"] for part in self.sibling_parts(UUID(job_id))):
                yield entry

    def no_stored_step_is_taken_again(self):
        stored = {}
        for entry in self.soak.ledger.entries():
            step, _, token = entry.key.rpartition("/")
            if entry.event == "stepped" and stored.setdefault(step, token) != token:
                yield entry, stored[step]
            elif entry.event == "step" and step in stored and not self.was_frozen(entry.pid):
                yield entry

    def was_frozen(self, pid):
        return any(pid in pids for pids, *_ in self.soak.freezes)
