"""The rows of attempts, and what a handler reports while it runs."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from uuid import UUID, uuid5

import msgspec

from jobs import masking
from jobs.core import values
from jobs.core.specs import Arguments
from jobs.core.work import Outcome, Report, Work
from jobs.db import sql
from jobs.db.sql import Row, Rows
from jobs.engine.job_errors import arguments_of, masked, spawners_of
from jobs.models import Attempt
from jobs_lucene.text import fold


def attempt_id(report: Report) -> UUID:
    """The same from the attempt's first log line to its end, whoever stores that."""
    return report.work.id if report.work.is_first else uuid5(report.batch.lease, report.work.id.hex)


def times_of(report: Report, now: datetime) -> tuple[datetime, datetime]:
    """When the attempt started and finished, by the database's clock."""
    assert report.outcome
    finished = min(report.batch.claimed + timedelta(0, report.outcome.finished), now)
    return min(report.batch.claimed + timedelta(0, report.outcome.started), finished), finished


class AttemptRows:
    def __init__(self) -> None:
        self._rows: dict[UUID, Row] = {}

    def add(
        self,
        report: Report,
        kind: str,
        started: datetime,
        finished: datetime | None,
        masked_error: str | None = None,
    ) -> None:
        work, outcome, id = report.work, report.outcome, attempt_id(report)
        assert outcome
        is_own = kind == outcome.kind  # The error of an attempt that an action has overruled does not count.
        self._rows[id] = {
            "id": id,
            "job_id": work.job_id,
            "work_item_id": work.id,
            "number": work.attempts + 1,
            "outcome": kind,
            "worker": report.batch.worker,
            "started": started,
            "finished": finished,
            "error": outcome.error if is_own else None,
            "masked_error": masked_error,
            "traceback": outcome.traceback if is_own else None,
            "logs": outcome.logs,
        }

    def store(self) -> None:
        """Each replaces the row that it had while it ran. A lost attempt keeps the log from that."""
        if not self._rows:
            return
        listed, param = sql.id_list(self._rows)
        statement = f"DELETE FROM jobs_attempt WHERE id {sql.any_of(listed)} RETURNING id, logs"
        for id, logs in sql.select(tuple[UUID, str | None], statement, [param]):
            self._rows[id]["logs"] = self._rows[id]["logs"] or logs
        sql.insert(Rows(Attempt, list(self._rows.values())))


class Secrets:
    """The arguments of the attempts that have text to show to viewers: an error or a progress message."""

    def __init__(self, reports: Iterable[Report]) -> None:
        ids = {
            each.work.job_id
            for each in reports
            if (outcome := each.outcome)
            and (_has_own_error(outcome) or (outcome.progress and outcome.progress.message))
        }
        # A job may pass a secret on to one that it spawns, under a name that does not say so.
        self._spawners = spawners_of(ids)
        self._of_jobs = arguments_of({*ids, *self._spawners.values()})

    def calls(self, work: Work) -> list[Arguments]:
        calls = [of_job := self._of_jobs[work.job_id]]
        if work.job_id in self._spawners and (spawner := self._of_jobs.get(self._spawners[work.job_id])):
            calls.append(spawner)
        if work.parent_id is not None:
            args, kwargs = (msgspec.json.decode(text or "null") for text in (work.args, work.kwargs))
            calls.append(Arguments(args, kwargs, of_job.secret_args))
        return calls

    def masked_error(self, work: Work, outcome: Outcome) -> str | None:
        return masked(outcome.error, self.calls(work)) if _has_own_error(outcome) else None

    def reported_columns(self, report: Report) -> Row:
        """An item's columns for its attempt's progress and provider task id, if either is news."""
        work, outcome = report.work, report.outcome
        assert outcome
        if not outcome.progress and outcome.provider_task_id == work.provider_task_id:
            return {}
        done, total, message = outcome.progress or (None, None, None)
        if message:
            message = values.storable(masking.hide_secrets(message, self.calls(work)), 4 * values.MAX_TEXT)
        return {
            "progress_done": done,
            "progress_total": total,
            "progress_message": message,
            "provider_task_id": outcome.provider_task_id,
            "provider_text": outcome.provider_task_id and fold(outcome.provider_task_id),
        }


def _has_own_error(outcome: Outcome) -> bool:
    """The error of a lost attempt is a fixed sentence, which holds no secret."""
    return bool(outcome.error) and outcome.kind != Attempt.LOST
