"""Stores what became of claimed work, and moves each job on to match."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from uuid import UUID

from uuid_utils.compat import uuid7

from jobs.core.states import CANCELLED, COMPLETED, DELETED, FAILED, READY, RUNNING, SCHEDULED
from jobs.core.work import Batch, Outcome, Work
from jobs.db import sql
from jobs.db.sql import Row, Rows
from jobs.engine import wakeups
from jobs.engine.claim import MAX_WEIGHT
from jobs.engine.executions import (
    LockedJob,
    Standing,
    error_columns,
    follow,
    items_of,
    lock_jobs,
    standing_of,
)
from jobs.models import Attempt, History, Job, WorkItem
from jobs.stats import counts
from jobs_lucene.text import fold

# Work with no outcome was never started, and goes back as it was.
Report = tuple[Work, Outcome | None]
LET_GO: Row = {"lease": None, "lease_until": None}
_COMPLETED = Standing(COMPLETED)
_BY_LIMIT: Row = {"action": "max_documents", "actor": "worker", "interface": "worker"}


def settle(batch: Batch, reports: Sequence[Report], expired: bool = False) -> dict[UUID, bool]:
    """Store the reports that the lease still covers or, for a rescue, those that it no longer does.

    Returns the jobs whose executions ended, and whether each succeeded.
    """
    with sql.atomic() as now:
        jobs = lock_jobs({work.job_id for work, _ in reports}, skip_locked=expired)
        statement = f"""
            SELECT id, stored_state FROM jobs_workitem
            WHERE lease = %s AND lease_until {"<=" if expired else ">"} %s
        """
        held = dict(sql.select(tuple[UUID, str], statement, [batch.lease, now]))
        settlement = Settlement(batch.claimed, now)
        for work, outcome in reports:
            state, job = held.get(work.id), jobs.get(work.job_id)
            if job and state == RUNNING:
                settlement.add(job, work, outcome)
            elif job and state:
                settlement.add_stopped(job, work, outcome)
        return settlement.store(batch.worker)


class Settlement:
    """The rows that one settle writes."""

    def __init__(self, claimed: datetime, now: datetime) -> None:
        self.claimed = claimed
        self.now = now
        self.items: list[Row] = []
        self.attempts: list[Row] = []
        self.children: list[Rows] = []
        self.jobs: dict[UUID, tuple[LockedJob, Row, Standing, datetime]] = {}
        self.queues_to_wake: set[str] = set()
        self.reached_limit: set[UUID] = set()

    def add(self, job: LockedJob, work: Work, outcome: Outcome | None) -> None:
        if outcome is None:
            self.items.append({"id": work.id, "stored_state": READY})
            self.queues_to_wake.add(work.queue)
            if job.has_enough_documents:
                self.jobs.setdefault(job.id, (job, {}, Standing(READY), self.now))
            return
        earlier = self.jobs.get(job.id)
        changes = earlier[1] if earlier else {}
        item, finished = self._attempted(work, outcome)
        if not job.has_started:
            job.has_started = True
            changes["stored_started"] = item["actioned"]
        if outcome.kind == Attempt.SUCCEEDED:
            standing = self._completed(job, work, outcome, item, changes)
        elif outcome.kind == Attempt.FAILED or (
            outcome.kind == Attempt.LOST and outcome.retry_in is not None
        ):
            standing = self._failed(work, outcome, item, finished)
            job.has_error = True
            changes |= error_columns(outcome.error)
        else:  # Not the item's fault, as far as anyone knows.
            standing = Standing(READY)
            item["suspect"] = outcome.kind == Attempt.LOST
        item["stored_state"] = standing.state
        if standing.state in (COMPLETED, FAILED):
            item["finished"] = finished
        elif standing.state == READY:
            self.queues_to_wake.add(work.queue)
        if item.get("attempts", 0) > job.attempts:
            job.attempts = changes["stored_attempts"] = item["attempts"]
        self.items.append(item)
        self.jobs[job.id] = job, changes, standing, finished

    def add_stopped(self, job: LockedJob, work: Work, outcome: Outcome | None) -> None:
        """An action has already decided this item's state. Keep the attempt's record, and let the item go."""
        if outcome and job.state != DELETED:
            stopped = Outcome(
                Attempt.STOPPED, outcome.started, outcome.finished, logs=outcome.logs, id=outcome.id
            )
            self._attempted(work, stopped)
        self.items.append({"id": work.id})
        self.queues_to_wake.add(work.queue)

    def _attempted(self, work: Work, outcome: Outcome) -> tuple[Row, datetime]:
        attempt_id = outcome.id or uuid7()
        started = self.claimed + timedelta(0, outcome.started)
        finished = min(self.claimed + timedelta(0, outcome.finished), self.now)
        started = min(started, finished)
        item: Row = {"id": work.id, "action_id": attempt_id, "actioned": started}
        if outcome.progress or outcome.provider_task_id != work.provider_task_id:
            item |= reported_columns(outcome.progress, outcome.provider_task_id)
        if outcome.kind != Attempt.SUCCEEDED or outcome.logs:
            self.attempts.append(
                {
                    "id": attempt_id,
                    "job_id": work.job_id,
                    "work_item_id": work.id,
                    "number": work.attempts + 1,
                    "outcome": outcome.kind,
                    "started": started,
                    "finished": finished,
                    "error": outcome.error,
                    "traceback": outcome.traceback,
                    "logs": outcome.logs,
                }
            )
        return item, finished

    def _completed(self, job: LockedJob, work: Work, outcome: Outcome, item: Row, changes: Row) -> Standing:
        item["attempts"] = work.attempts + 1
        if work.failure_count:
            item["error"] = None
        if outcome.result is not None:
            item["result"] = outcome.result
            if work.parent_id is None:
                changes["result"] = outcome.result
        if outcome.documents:
            had_enough = job.has_enough_documents
            item["document_count"] = outcome.documents
            job.document_count = changes["document_count"] = job.document_count + outcome.documents
            job.execution_documents = changes["execution_documents"] = (
                job.execution_documents + outcome.documents
            )
            if job.has_enough_documents and not had_enough:
                self.reached_limit.add(job.id)
        if outcome.children:
            job.fanned_out = changes["fanned_out"] = True
            self._spawn(job, work, outcome)
        return _COMPLETED

    def _failed(self, work: Work, outcome: Outcome, item: Row, finished: datetime) -> Standing:
        item |= {
            "attempts": work.attempts + 1,
            "failure_count": work.failure_count + 1,
            "error": outcome.error,
        }
        item["suspect"] = outcome.kind == Attempt.LOST
        if outcome.retry_in is None or item["attempts"] >= work.max_attempts:
            return Standing(FAILED, error=outcome.error)
        item["due"] = finished + timedelta(seconds=outcome.retry_in)
        return Standing(SCHEDULED if item["due"] > self.now else READY, item["due"])

    def _spawn(self, job: LockedJob, work: Work, outcome: Outcome) -> None:
        # Children that may be cancelled at any moment by max_documents are claimed one at a time.
        weight = MAX_WEIGHT if work.max_documents else len(work.query or "")
        rows = [
            {
                "id": uuid7(),
                "args": args,
                "kwargs": kwargs,
                "weight": weight + len(args or "") + len(kwargs or ""),
            }
            for args, kwargs in outcome.children
        ]
        shared = {
            "job_id": job.id,
            "parent_id": work.id,
            "execution": job.execution,
            "stored_state": READY,
            "queue": work.queue,
            "handler": work.handler,
            "rank": work.rank,
            "query_from": work.query_from,
            "query_to": work.query_to,
        }
        self.children.append(
            Rows(WorkItem, rows, shared | dict.fromkeys(("due", "created", "updated"), self.now))
        )
        self.queues_to_wake.add(work.queue)

    def store(self, worker: str) -> dict[UUID, bool]:
        sql.update(WorkItem, self.items, LET_GO | {"updated": self.now})
        sql.insert(Rows(Attempt, self.attempts, {"worker": worker}), *self.children)
        tally: Counter[tuple[str, str, bool]] = Counter()
        ended = {}
        rows = []
        notes = []
        for job, changes, standing, at in self.jobs.values():
            cancelled = job.has_enough_documents and self._cancel_the_rest(job)
            if job.fanned_out:
                standing, at = standing_of(job), self.now
            overruled = standing.state == FAILED and job.has_enough_documents
            if cancelled or overruled or job.id in self.reached_limit:
                notes.append({"job_id": job.id, "note": _limit_note(job, cancelled, overruled)})
            changes |= follow(job, standing, at, tally)
            if "finished" in changes:
                ended[job.id] = standing.state == COMPLETED or job.has_enough_documents
            rows.append(changes)
        sql.update(Job, rows, {"updated": self.now})
        if notes:
            sql.insert(Rows(History, notes, _BY_LIMIT | {"at": self.now}))
        counts.record_endings(tally, self.now)
        wakeups.wake(self.queues_to_wake)
        return ended

    def _cancel_the_rest(self, job: LockedJob) -> int:
        waiting = items_of(job).filter(stored_state__in=(READY, SCHEDULED))
        return waiting.update(stored_state=CANCELLED, updated=self.now, finished=self.now)


def _limit_note(job: LockedJob, cancelled: int, overruled: bool) -> str:
    note = f"Reached max_documents ({job.max_documents:,})"
    if cancelled:
        note += f"; cancelled {cancelled:,} work items"
    return note + ("; it succeeded although a work item failed." if overruled else ".")


def reported_columns(progress: tuple[int, int | None] | None, provider_task_id: str | None) -> Row:
    done, total = (progress or (None, None))[:2]
    return {
        "progress_done": done,
        "progress_total": total,
        "provider_task_id": provider_task_id,
        "provider_text": provider_task_id and fold(provider_task_id),
    }
