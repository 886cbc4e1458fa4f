"""Counts of jobs, from the tallies that are kept as jobs are written. None of them grows with history."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache
from typing import Any, NamedTuple

from django.db import OperationalError, connection
from django.db.models import Count, Exists, Q, Sum, Value

from jobs.core.states import FAILED, JOB_STATES, READY, RUNNING
from jobs.db import sql
from jobs.db.sql import Rows
from jobs.db.statements import compiled
from jobs.models import Job, Tally, Throughput
from jobs.models.job import COME_DUE, is_running

# Workers fold the tallies every few seconds. With none running, a reader does so past this many rows.
FOLD_PAST_ROWS = 2_000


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


def stored() -> Counter[tuple[str, str, str]]:
    """Jobs by queue, handler and stored state, in which running is part of ready."""
    statement = "SELECT queue, handler, state, sum(count), count(*) FROM jobs_tally GROUP BY 1, 2, 3"
    rows = sql.run(statement, prepare=True)
    _fold_if_long(sum(row[4] for row in rows) - len(rows))
    return Counter({row[:3]: int(row[3]) for row in rows if row[3] and row[2] in JOB_STATES})


@cache
def _live_counts(vendor: str) -> str:
    """The tallies, then the jobs that time or a claim has moved on. One statement sees one moment."""

    def moved(where: Q, to: str) -> Any:
        jobs = Job.objects.filter(where).values_list("queue", "handler", "stored_state", Value(to))
        return jobs.annotate(jobs=Count("*"), rows=Value(1))

    kept = Tally.objects.values_list("queue", "handler", "state", Value(""))
    kept = kept.annotate(jobs=Sum("count"), rows=Count("*"))
    return compiled(kept.union(moved(is_running(), RUNNING), moved(COME_DUE, READY), all=True))


def by_lane() -> Counter[tuple[str, str, str]]:
    """Jobs by queue, handler and their state at this moment."""
    lanes: Counter[tuple[str, str, str]] = Counter()
    unfolded = 0
    for queue, handler, state, moved_to, jobs, rows in sql.run(_live_counts(connection.vendor), prepare=True):
        unfolded += rows - 1
        if moved_to:
            lanes[queue, handler, state] -= int(jobs)
        if state in JOB_STATES:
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
        """SELECT queue, sum(CASE WHEN state = %s THEN count ELSE 0 END), sum(count)
        FROM jobs_tally WHERE state IN (%s, %s) GROUP BY queue""",
        [Tally.EVER_SUCCEEDED, Tally.EVER_SUCCEEDED, Tally.EVER_FAILED],
    )
    return {queue: Lifetime(int(completed), int(ended - completed)) for queue, completed, ended in rows}


def lifetime() -> Lifetime:
    queues = lifetime_by_queue().values()
    return Lifetime(sum(queue.completed for queue in queues), sum(queue.failed for queue in queues))


def throughput(since: datetime) -> dict[datetime, Lifetime]:
    """Executions that ended in each minute since then, within the last day."""
    minutes = Throughput.objects.filter(minute__gte=since).values_list("minute").order_by("minute")
    return {minute: Lifetime(*ended) for minute, *ended in minutes.annotate(Sum("succeeded"), Sum("failed"))}


def failure_groups() -> list[FailureGroup]:
    """Failed jobs by handler and kind of error, the largest group first."""
    groups = (
        Tally.objects.filter(state=FAILED).values_list("handler", "error_kind").annotate(jobs=Sum("count"))
    )
    return [
        FailureGroup(*group) for group in groups.filter(jobs__gt=0).order_by("-jobs", "handler", "error_kind")
    ]


def record_endings(ended: Mapping[tuple[str, str, bool], int], now: datetime) -> None:
    """Count executions, given by queue, handler and whether they succeeded."""
    if not ended:
        return
    tallies = [
        {
            "queue": queue,
            "handler": handler,
            "state": Tally.EVER_SUCCEEDED if ok else Tally.EVER_FAILED,
            "count": n,
        }
        for (queue, handler, ok), n in ended.items()
    ]
    succeeded = sum(n for (_, _, ok), n in ended.items() if ok)
    minute = {
        "minute": now.replace(second=0, microsecond=0),
        "succeeded": succeeded,
        "failed": sum(ended.values()) - succeeded,
    }
    sql.insert(Rows(Tally, tallies), Rows(Throughput, [minute]))


def mend_after_flush(using: str, **_: Any) -> None:
    """On SQLite `flush` deletes row by row, so the triggers may write to tallies that it has emptied."""
    is_ours = using == connection.alias and not sql.on_postgres()
    if is_ours and Tally._meta.db_table in connection.introspection.table_names():
        Tally.objects.filter(~Exists(Job.objects.all()), state__in=JOB_STATES).delete()


def fold() -> None:
    """Replace the rows of each count by their sum."""
    with sql.atomic(by_index=False) as now:
        if sql.try_lock("jobs fold"):
            _fold("jobs_tally", "queue, handler, state, error_kind", ("count",))
            _fold("jobs_throughput", "minute", ("succeeded", "failed"))
            Throughput.objects.filter(minute__lt=now - timedelta(hours=25)).delete()


def _fold(table: str, key: str, columns: tuple[str, ...]) -> None:
    sums = [f"sum({column})" for column in columns]
    repeated = f"{table} WHERE ({key}) IN (SELECT {key} FROM {table} GROUP BY {key} HAVING count(*) > 1)"
    insert = f"""
        INSERT INTO {table} ({key}, {", ".join(columns)})
        SELECT {key}, {", ".join(sums)} FROM gone GROUP BY {key} HAVING {" <> 0 OR ".join(sums)} <> 0
    """
    if sql.on_postgres():  # One statement, because other transactions commit rows between two.
        sql.run(f"WITH gone AS (DELETE FROM {repeated} RETURNING *) {insert}")
    else:
        [(last,)] = sql.run(f"SELECT max(id) FROM {table}")
        sql.run(f"WITH gone AS (SELECT * FROM {repeated}) {insert}")
        sql.run(f"DELETE FROM {repeated} AND id <= %s", [last])


def _fold_if_long(unfolded_rows: int) -> None:
    if unfolded_rows > FOLD_PAST_ROWS and not connection.in_atomic_block:
        with suppress(OperationalError):  # A busy or read-only database can still be counted.
            fold()
