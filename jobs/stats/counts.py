"""Counts of jobs, from the tallies that are kept as jobs are written. None of them grows with history."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

from django.db import OperationalError, connection
from django.db.models import Count, Q, Value

from jobs.core.states import FAILED, READY, RUNNING, SCHEDULED
from jobs.core.work import Ending
from jobs.db import folding, sql
from jobs.db.statements import compiled
from jobs.models import Job
from jobs.models.counts import HandlerStats
from jobs.models.job import COME_DUE, is_running
from jobs.stats import executions

# Workers fold every few seconds. With none running, a reader does so past this many rows.
FOLD_PAST_ROWS = 2_000
# Periodic jobs that have failed, and await a retry or their next tick. The state is tested in a way that no
# index serves, so that the small one of periodic jobs is used however many jobs are delayed.
FAILING_PERIODIC = Q(schedule__isnull=False, error_kind__isnull=False) & (
    Q(next_tick__isnull=False) | Q(stored_state=SCHEDULED)
)
_TALLY_KEY = "queue, handler, state, error_kind"


class Lifetime(NamedTuple):
    completed: int
    failed: int

    @property
    def error_rate(self) -> float:
        return self.failed / (self.completed + self.failed) if self.failed else 0.0


class FailureGroup(NamedTuple):
    handler: str
    error_kind: str
    jobs: int
    # These are periodic jobs whose latest run failed. They are not in the state `failed`.
    periodic: bool = False


class Correction(NamedTuple):
    queue: str
    handler: str
    state: str
    # How many jobs the count was short by; negative if it was too high.
    jobs: int


def _tallies() -> str:
    return folding.live_rows("jobs_tally")


def stored() -> Counter[tuple[str, str, str]]:
    """Jobs by queue, handler and stored state, in which running is part of ready."""
    statement = f"SELECT queue, handler, state, sum(count), count(*) FROM {_tallies()} GROUP BY 1, 2, 3"
    rows = sql.run(statement, prepare=True)
    _fold_if_long(sum(row[4] - 1 for row in rows if row[2] != FAILED))
    return Counter({row[:3]: int(row[3]) for row in rows if row[3]})


@cache
def _live_counts(vendor: str) -> str:
    """The tallies, then the jobs that time or a claim has moved on. One statement sees one moment."""
    parts = [f"SELECT queue, handler, state, '', sum(count), count(*) FROM {_tallies()} GROUP BY 1, 2, 3"]
    for where, to in ((is_running(), RUNNING), (COME_DUE, READY)):
        moved = Job.objects.filter(where).values_list("queue", "handler", "stored_state", Value(to))
        parts.append(compiled(moved.annotate(jobs=Count("*"), rows=Value(1))))
    return " UNION ALL ".join(parts)


def by_lane() -> Counter[tuple[str, str, str]]:
    """Jobs by queue, handler and their state at this moment."""
    lanes: Counter[tuple[str, str, str]] = Counter()
    unfolded = 0
    for queue, handler, state, moved_to, jobs, rows in sql.run(_live_counts(connection.vendor), prepare=True):
        if state != FAILED:  # That has a row for each kind of error, even when folded.
            unfolded += rows - 1
        if moved_to:
            lanes[queue, handler, state] -= int(jobs)
        lanes[queue, handler, moved_to or state] += int(jobs)
    _fold_if_long(unfolded)
    return +lanes


def by_queue() -> dict[str, Counter[str]]:
    """Each queue's jobs by their state at this moment."""
    queues: dict[str, Counter[str]] = defaultdict(Counter)
    for (queue, _, state), jobs in sorted(by_lane().items()):
        queues[queue][state] += jobs
    return dict(queues)


def totals(queue: str | None = None) -> Counter[str]:
    return sum((states for name, states in by_queue().items() if queue in (None, name)), Counter())


def lifetime_by_queue() -> dict[str, Lifetime]:
    """Executions that ever ended here."""
    rows = sql.run(
        f"""SELECT queue, sum(succeeded), sum(failed), sum(unfolded) FROM (
            SELECT queue, succeeded, failed, 0 AS unfolded FROM jobs_handlerstats
            WHERE period = {HandlerStats.LIFETIME}
            UNION ALL SELECT queue, succeeded, failed, 1 FROM {executions.unfolded()}
        ) AS ended GROUP BY queue"""
    )
    _fold_if_long(sum(row[3] for row in rows))
    return {queue: Lifetime(int(succeeded), int(failed)) for queue, succeeded, failed, _ in rows}


def lifetime() -> Lifetime:
    queues = lifetime_by_queue().values()
    return Lifetime(sum(queue.completed for queue in queues), sum(queue.failed for queue in queues))


def throughput(since: datetime) -> dict[datetime, Lifetime]:
    """Executions that ended in each minute since then, within the last day."""
    statement = f"""
        SELECT {sql.time("minute")}, succeeded, failed FROM {folding.live_rows("jobs_throughput")}
        UNION ALL SELECT {sql.time("start")}, succeeded, failed FROM {executions.unfolded()}
    """
    minutes: dict[datetime, Lifetime] = {}
    for at, succeeded, failed in sql.select(tuple[datetime, int, int], statement):
        minute = at.astimezone(UTC).replace(second=0, microsecond=0)
        if minute >= since:
            earlier = minutes.get(minute, (0, 0))
            minutes[minute] = Lifetime(earlier[0] + succeeded, earlier[1] + failed)
    return dict(sorted(minutes.items()))


def failure_groups() -> list[FailureGroup]:
    """Failed jobs, and periodic jobs that are failing, by handler and kind of error. The largest is first."""
    failed = sql.run(
        f"""SELECT handler, error_kind, sum(count) FROM {_tallies()} AND state = '{FAILED}'
        GROUP BY 1, 2 HAVING sum(count) > 0"""
    )
    failing = Job.objects.filter(FAILING_PERIODIC).values_list("handler", "error_kind").annotate(Count("id"))
    groups = [FailureGroup(handler, kind, int(jobs)) for handler, kind, jobs in failed]
    groups += [FailureGroup(handler, str(kind), jobs, periodic=True) for handler, kind, jobs in failing]
    return sorted(groups, key=lambda group: (-group.jobs, group))


def record_endings(endings: Sequence[Ending], now: datetime) -> None:
    """Call in the transaction that ends these executions."""
    executions.record(endings, now)


def fold() -> None:
    """Add up the rows that have been appended, unless another process is doing so."""
    with sql.atomic(by_index=False) as now:
        if sql.try_lock("jobs fold"):
            folding.add_up("jobs_tally", _TALLY_KEY, ("count",))
            executions.fold(now)


def _fold_if_long(unfolded_rows: int) -> None:
    if unfolded_rows > FOLD_PAST_ROWS and not connection.in_atomic_block:
        with suppress(OperationalError):  # A busy or read-only database can still be counted.
            fold()


def recount() -> list[Correction]:
    """Make the tallies agree with the jobs, and return what was wrong. Workers may go on meanwhile.

    One statement reads both tables at one moment, so the difference holds whatever is written afterwards.
    """
    with sql.atomic(by_index=False):
        sql.lock("jobs fold")
        folding.scan_whole("jobs_tally")
        rows = sql.run(
            f"""INSERT INTO jobs_tally ({_TALLY_KEY}, count)
            SELECT {_TALLY_KEY}, sum(jobs) FROM (
                SELECT {_TALLY_KEY}, -count AS jobs FROM jobs_tally
                UNION ALL SELECT queue, handler, stored_state, '', count(*) FROM jobs_job
                    WHERE stored_state <> '{FAILED}' GROUP BY 1, 3, 2
                UNION ALL SELECT queue, handler, stored_state, coalesce(error_kind, ''), count(*)
                    FROM jobs_job WHERE stored_state = '{FAILED}' GROUP BY 1, 2, 3, 4
            ) AS counted GROUP BY {_TALLY_KEY} HAVING sum(jobs) <> 0
            RETURNING queue, handler, state, count"""
        )
        folding.add_up("jobs_tally", _TALLY_KEY, ("count",))
    return sorted(Correction(*row) for row in rows)
