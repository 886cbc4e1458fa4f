"""The kinds of field that are particular to jobs."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django.db.models import Exists, F, OuterRef, Q, Subquery
from django.db.models.functions import Coalesce

from jobs.models import Job, WorkItem, text
from jobs.models.job import is_running, live_fields
from jobs_lucene.columns import Id
from jobs_lucene.conditions import EVERYTHING, Condition, Where, all_of, any_of
from jobs_lucene.entries import DOCUMENT_MARKERS, END
from jobs_lucene.fields import Context, Field, Range
from jobs_lucene.ordered import Date, Ordered, Point
from jobs_lucene.patterns import Pattern
from jobs_lucene.sql import Compiled, Sql, among, between, text_order, uuid_text
from jobs_lucene.text_index import Entry, Inside
from jobs_lucene.values import Value


class Words(Inside):
    """A term with no field: inside the label, a tag or the query, or else the job's whole id."""

    pasted = True

    def __init__(self, job_id: Id) -> None:
        super().__init__("", text.NAMES_START, text.LABEL + text.TAG + DOCUMENT_MARKERS)
        self.job_id = job_id

    def fits(self, pattern: Pattern, value: Value) -> Condition:
        inside = super().fits(pattern, value)
        return any_of([inside, self.job_id.fits(pattern, value)]) if pattern.is_literal else inside


class JobName(Entry):
    """A job with no name of its own goes by its id."""

    def __init__(self, job: str, job_id: Id) -> None:
        marker = text.NAMES["job_name"]
        self.own = between(f"{job}search_text__text", marker, END)
        sort = text_order(Coalesce(self.own, uuid_text(job_id.column)))
        super().__init__(marker, "the job's name, or else its id", sort=sort)
        self.job_id = job_id

    def is_set(self) -> Condition:
        return EVERYTHING

    def fits(self, pattern: Pattern, value: Value) -> Condition:
        by_id = all_of([self.job_id.fits(pattern, value), ~super().is_set()])
        return any_of([super().fits(pattern, value), by_id])


class AnyWorkItem(Field):
    kind = "id"

    def __init__(self) -> None:
        self.items = WorkItem.objects.filter(job_id=OuterRef("id"))
        super().__init__(
            "any of the job's work items", sort=Subquery(self.items.order_by("id").values("id")[:1])
        )

    def is_set(self) -> Condition:
        return Where(Q(Exists(self.items)))

    def fits(self, pattern: Pattern, value: Value) -> Condition:
        item = Id("id").fits(pattern, value)
        if not isinstance(item, Where):
            return item
        if item.few:
            return Where(Q(id__in=WorkItem.objects.filter(item.q).values("job_id")), few=True)
        return Where(Q(Exists(self.items.filter(item.q))))


class StartTime(Date):
    """When a job was due. Only the delayed jobs have an index of it; for the rest it is `created`."""

    UNDELAYED = Q(preferred_start_time=F("created"))

    def within(self, low: datetime | None, high: datetime | None, **ends: bool) -> Condition:
        due, created = super().within(low, high, **ends), Date("created").within(low, high, **ends)
        assert isinstance(due, Where) and isinstance(created, Where)
        return Where((~self.UNDELAYED & due.q) | (self.UNDELAYED & created.q))


class Live(Ordered[Point]):
    """A number or date as it is at this moment, which is the stored one unless the job is running."""

    def __init__(self, kind: type[Ordered[Point]], name: str, job: str, help: str) -> None:
        column: Any = Job._meta.get_field(f"stored_{name}")
        running = Job.objects.filter(is_running())
        job_id, running_ids = "job_id" if job else "id", Compiled(running.values("id"))
        live = Sql(
            "CASE WHEN {0} IN {1} THEN (SELECT value FROM {2} live WHERE live.job = {0}) ELSE {3} END",
            job_id,
            running_ids,
            Compiled(running.values(job=F("id"), value=live_fields()[name])),
            job + column.name,
            output=column,
        )
        super().__init__(live, help, nullable=column.null)
        self.kind = kind.kind
        self.stored: Ordered[Point] = kind(job + column.name, nullable=column.null)
        self.is_running = Q(among(job_id, running_ids))

    def span(self, text: str, now: datetime) -> tuple[Point, Point]:
        return self.stored.span(text, now)

    def whole(self, text: str, now: datetime) -> Range:
        return self.stored.whole(text, now)

    def read(self, asked: Range, low: Point | None, high: Point | None, now: datetime) -> str | None:
        return self.stored.read(asked, low, high, now)

    def within(self, low: Point | None, high: Point | None, **ends: bool) -> Condition:
        stored = self.stored.within(low, high, **ends)
        assert isinstance(stored, Where)
        # The first part adds nothing to the meaning, but indexes can answer it.
        return all_of([Where(stored.q | self.is_running), Ordered.within(self, low, high, **ends)])

    def suggestions(self, context: Context) -> Iterable[str]:
        return self.stored.suggestions(context)
