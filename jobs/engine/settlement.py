"""The rows that a set of outcomes changes: items, attempts, children, spawned jobs and their own jobs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from uuid import UUID

from uuid_utils.compat import uuid7

from jobs.core.states import CANCELLED, COMPLETED, DELETED, ENDED, FAILED, READY, RUNNING, SCHEDULED
from jobs.core.work import Ending, HandlerLimits, Outcome, Report, Work
from jobs.db import sql
from jobs.db.sql import Row, Rows
from jobs.engine import endings, items, spawning, wakeups
from jobs.engine.attempts import AttemptRows, Secrets, attempt_id, times_of
from jobs.engine.executions import Standing, follow, has_succeeded, items_of, standing_of
from jobs.engine.job_errors import error_columns
from jobs.engine.keys import Key
from jobs.engine.locks import LockedJob
from jobs.models import Attempt, History, WorkItem

_BY_LIMIT: Row = {"action": "max_documents", "actor": "worker", "interface": "worker"}


@dataclass(slots=True)
class JobChange:
    job: LockedJob
    finished: datetime
    standing: Standing = Standing(READY)  # noqa: RUF009
    columns: Row = field(default_factory=dict)
    run_seconds: float | None = None
    wait_seconds: float | None = None
    reached_limit: bool = False


class Settlement:
    def __init__(self, held: Sequence[tuple[Report, LockedJob, str]], now: datetime) -> None:
        """Each report comes with its locked job, and the state in which its item is stored."""
        self.now = now
        self.secrets = Secrets(report for report, _, _ in held)
        self.items: list[Row] = []
        self.attempts = AttemptRows()
        self.children: list[Rows] = []
        self.spawned: list[spawning.Spawned] = []
        self.changes: dict[UUID, JobChange] = {}
        self.keys: set[Key] = set()
        self.queues: set[str] = set()
        for report, job, state in held:
            if job.concurrency_key:
                self.keys.add((job.handler, job.concurrency_key))
            if state != RUNNING or job.state in (*ENDED, DELETED):
                self._add_stopped(report, job, state)
            elif report.outcome is None:
                self._hand_back(report.work, job)
            else:
                self._add(report, job)

    def _change(self, job: LockedJob) -> JobChange:
        if job.id not in self.changes:
            self.changes[job.id] = JobChange(job, self.now)
        return self.changes[job.id]

    def _hand_back(self, work: Work, job: LockedJob) -> None:
        self.items.append({"id": work.id, "stored_state": READY})
        self.queues.add(work.queue)
        if job.has_enough_documents:
            self._change(job)

    def _add_stopped(self, report: Report, job: LockedJob, state: str) -> None:
        """An action has already decided this item's state. Keep the attempt's record, and let the item go."""
        item: Row = {"id": report.work.id}
        if state == RUNNING:  # The action has not reached it yet.
            item |= {"stored_state": job.state, "finished": self.now}
        if report.outcome and job.state != DELETED:
            started, finished = times_of(report, self.now)
            self.attempts.add(report, Attempt.STOPPED, started, finished)
            item |= {"action_id": attempt_id(report), "actioned": started, "suspect": report.outcome.suspect}
        self.items.append(item)
        self.queues.add(report.work.queue)

    def _add(self, report: Report, job: LockedJob) -> None:
        work, outcome, change = report.work, report.outcome, self._change(job)
        assert outcome
        started, change.finished = times_of(report, self.now)
        change.run_seconds = outcome.finished - outcome.started
        change.wait_seconds = (started - (work.due or started)).total_seconds()
        is_lost = outcome.kind == Attempt.LOST
        item: Row = {"id": work.id, "action_id": attempt_id(report), "actioned": started, "full_row": True}
        item |= {"suspect": outcome.suspect, "losses": min(work.losses + 1, 100) if is_lost else 0}
        item |= self.secrets.reported_columns(report)
        hidden = self.secrets.masked_error(work, outcome)
        if outcome.kind != Attempt.SUCCEEDED or outcome.logs:
            self.attempts.add(report, outcome.kind, started, change.finished, hidden)
        if job.single_item:
            change.columns["single_item"] = False
        if job.started is None:
            job.started = change.columns["stored_started"] = started

        if outcome.kind == Attempt.SUCCEEDED:
            change.standing = self._completed(change, work, outcome, item)
        elif outcome.kind == Attempt.FAILED or (is_lost and outcome.retry_in is not None):
            change.standing = self._failed(change, work, outcome, item, hidden)
        elif outcome.kind == Attempt.POSTPONED:
            change.standing = self._again(change, outcome.retry_in or 0, item)
        else:  # Not the item's fault, as far as anyone knows.
            change.standing = Standing(READY)
        item["stored_state"] = change.standing.state
        if change.standing.state in (COMPLETED, FAILED):
            item["finished"] = change.finished
        elif change.standing.state == READY:
            self.queues.add(work.queue)
        if item.get("attempts", 0) > job.attempts:
            job.attempts = change.columns["stored_attempts"] = item["attempts"]
        self.items.append(item)

    def _completed(self, change: JobChange, work: Work, outcome: Outcome, item: Row) -> Standing:
        job, columns = change.job, change.columns
        item["attempts"] = work.attempts + 1
        if work.failure_count:
            item["error"] = item["masked_error"] = None
        if outcome.result is not None:
            item["result"] = outcome.result
            if work.parent_id is None:
                columns["result"] = outcome.result
        if outcome.documents:
            had_enough = job.has_enough_documents
            item["document_count"] = outcome.documents
            job.document_count += outcome.documents
            job.execution_documents += outcome.documents
            columns |= {"document_count": job.document_count, "execution_documents": job.execution_documents}
            change.reached_limit |= job.has_enough_documents and not had_enough
        if outcome.children:
            job.fanned_out = columns["fanned_out"] = True
            self._add_children(job, work, outcome)
        if outcome.spawned:
            job.workflow_id = columns["workflow_id"] = job.workflow_id or job.id
            self.spawned.append(spawning.Spawned(job, outcome.spawned))
        return Standing(COMPLETED)

    def _failed(
        self, change: JobChange, work: Work, outcome: Outcome, item: Row, hidden: str | None
    ) -> Standing:
        item |= {"attempts": work.attempts + 1, "failure_count": work.failure_count + 1}
        item |= {"error": outcome.error, "masked_error": hidden}
        change.job.has_error = True
        change.columns |= error_columns(outcome.error, hidden)
        if outcome.retry_in is None or item["attempts"] >= work.max_attempts:
            return Standing(FAILED, None, outcome.error, hidden)
        return self._again(change, outcome.retry_in, item)

    def _again(self, change: JobChange, seconds: float, item: Row) -> Standing:
        item["due"] = change.finished + timedelta(seconds=seconds)
        return Standing(SCHEDULED if item["due"] > self.now else READY, item["due"])

    def _add_children(self, job: LockedJob, work: Work, outcome: Outcome) -> None:
        weight = items.child_weight(len(work.query or ""), work.max_documents)
        rows = [
            {
                "id": uuid7(),
                "args": args,
                "kwargs": kwargs,
                "weight": weight + len(args or "") + len(kwargs or ""),
            }
            for args, kwargs in outcome.children
        ]
        origin = {"queue": job.queue, "handler": job.handler, "priority": -work.rank}
        origin["concurrency_key"] = job.concurrency_key
        shared = items.columns(origin, READY, self.now, self.now, in_line=False)
        shared |= {"job_id": job.id, "parent_id": work.id, "execution": job.execution}
        shared |= {"query_from": work.query_from, "query_to": work.query_to}
        self.children.append(Rows(WorkItem, rows, shared))
        self.queues.add(job.queue)

    def store(self, limits: HandlerLimits) -> dict[UUID, bool]:
        """Returns the jobs whose executions ended, and whether each succeeded."""
        sql.update(WorkItem, self.items, {"lease": None, "updated": self.now})
        sql.insert(*self.children)
        self.attempts.store()
        ended: dict[UUID, bool] = {}
        rows, tally, notes = [], [], []
        for change in self.changes.values():
            job = change.job
            cancelled = job.has_enough_documents and self._cancel_the_rest(job)
            if job.fanned_out:
                change.standing, change.finished = standing_of(job), self.now
                change.run_seconds = (self.now - (job.started or self.now)).total_seconds()
                change.wait_seconds = None
            overruled = change.standing.state == FAILED and job.has_enough_documents
            if cancelled or overruled or change.reached_limit:
                notes.append({"job_id": job.id, "note": _limit_note(job, cancelled, overruled)})
            rows.append(change.columns | follow(job, change.standing, change.finished))
            if (succeeded := has_succeeded(job, change.standing)) is not None:
                ended[job.id] = succeeded
                tally.append(
                    Ending(job.queue, job.handler, succeeded, change.run_seconds, change.wait_seconds)
                )
        sql.insert(Rows(History, notes, _BY_LIMIT | {"at": self.now}))
        endings.store(rows, self.now, tally, touched_keys=self.keys, limits=limits)
        # After their parents have ended, so that a job can spawn its own unique_key.
        spawning.enqueue_spawned(self.spawned)
        wakeups.wake(self.queues)
        return ended

    def _cancel_the_rest(self, job: LockedJob) -> int:
        return items.close(items_of(job).filter(stored_state__in=(READY, SCHEDULED)), CANCELLED, self.now)


def _limit_note(job: LockedJob, cancelled: int, overruled: bool) -> str:
    note = f"Reached max_documents ({job.max_documents:,})"
    if cancelled:
        note += f"; cancelled {cancelled:,} work items"
    return note + ("; it succeeded although a work item failed." if overruled else ".")
