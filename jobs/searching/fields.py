"""The fields that jobs and work items can be searched and sorted by."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.db.models import (
    Case,
    DateTimeField,
    Exists,
    F,
    IntegerField,
    OuterRef,
    Q,
    Subquery,
    TextField,
    Value,
    When,
)
from django.db.models.functions import Coalesce

from jobs import states
from jobs.engine import counts
from jobs.models import Job, JobText, WorkItem, text
from jobs.models.job import is_running, live_fields
from jobs.models.work_item import UNDER_LEASE
from search import patterns
from search.columns import Choice, Exact, Id, Name, Text
from search.conditions import EVERYTHING, Condition, Where, all_of, any_of
from search.entries import DOCUMENT_MARKERS, END
from search.fields import Field, Fields
from search.filters import Filters
from search.ordered import Date, Number
from search.packed import Document, Entry, Inside, Tags
from search.sql import Compiled, Sql, between, text_order, uuid_text

PRIORITIES = {"high": (1, 100), "normal": (0, 0), "medium": (0, 0), "low": (-100, -1)}
ONE_TIME, PERIODIC = "oneTime", "periodic"


@dataclass(frozen=True, slots=True)
class Table:
    fields: Fields
    filters: Filters
    # The sort fields whose order an index holds.
    indexed: frozenset[str]


class Words(Inside):
    """A term with no field: inside the label, a tag or the query, or else the job's whole id."""

    def __init__(self, job_id: Id) -> None:
        super().__init__("", text.NAMES_START, text.LABEL + text.TAG + DOCUMENT_MARKERS)
        self.job_id = job_id

    def match(self, value: patterns.Value) -> Condition:
        inside = super().match(value)
        return any_of([inside, self.job_id.match(value)]) if value.pattern.is_literal else inside


class JobName(Entry):
    """A job with no name of its own goes by its id."""

    def __init__(self, job: str, job_id: Id) -> None:
        marker = text.NAMES["job_name"]
        own = between(f"{job}search_text__text", marker, END)
        sort = text_order(Coalesce(own, uuid_text(job_id.column)))
        super().__init__(marker, "the job's name, or else its id", sort=sort)
        self.job_id = job_id

    def is_set(self) -> Condition:
        return EVERYTHING

    def match(self, value: patterns.Value) -> Condition:
        return any_of([super().match(value), all_of([self.job_id.match(value), ~super().is_set()])])


class AnyWorkItem(Field):
    kind = "id"

    def __init__(self) -> None:
        self.items = WorkItem.objects.filter(job_id=OuterRef("id"))
        super().__init__(
            "any of the job's work items", sort=Subquery(self.items.order_by("id").values("id")[:1])
        )

    def is_set(self) -> Condition:
        return Where(Q(Exists(self.items)))

    def match(self, value: patterns.Value) -> Condition:
        item = Id("id").match(value)
        if not isinstance(item, Where):
            return item
        if item.few:
            return Where(Q(id__in=WorkItem.objects.filter(item.q).values("job_id")), few=True)
        return Where(Q(Exists(self.items.filter(item.q))))


def _state(model: Any, succeeded: str, sort: Any) -> Choice:
    words = {state: (state,) for state in states.JOB_STATES} | states.ALIASES
    own = {
        word: [succeeded if state == states.SUCCEEDED else state for state in meant]
        for word, meant in words.items()
    }
    return Choice("state", own, model.state_q, "where it stands now, such as failed or waiting", sort=sort)


def _job_type(job: str) -> Choice:
    one_time = Q((f"{job}schedule__isnull", True))
    return Choice(
        "job_type",
        {ONE_TIME: [ONE_TIME], PERIODIC: [PERIODIC]},
        lambda types: one_time if ONE_TIME in types else Q((f"{job}schedule__isnull", False)),
        "oneTime or periodic",
        sort=Case(When(one_time, then=Value(ONE_TIME)), default=Value(PERIODIC)),
    )


def _table(model: Any, job: str, own: Mapping[str, Field], indexed: set[str]) -> Table:
    """The fields that both have, most used first. `job` leads from the model to its job."""
    job_id = Id("job_id" if job else "id", "the job's id")
    packed = f"{job}search_text__text"

    def entry(marker: str, help: str) -> Entry:
        return Entry(marker, help, sort=text_order(between(packed, marker, END)))

    tags_order = text_order(between(packed, text.TAGS_START, text.QUERY_START))
    named: dict[str, Field] = {
        "state": own["state"],
        "queue": Name("queue", lambda context: {key[0] for key in context.once(counts.stored)}, "the queue"),
        "handler": Name(
            "handler",
            lambda context: {key[1] for key in context.once(counts.stored)},
            "the function that runs",
        ),
        "error": Text(f"{job}error_text", "anywhere in the latest error", anywhere=True),
        "label": entry(text.LABEL, "the whole label"),
        "tags": Tags(
            text.TAGS_START,
            text.QUERY_START,
            text.TAG,
            "inside a tag; in quotes, a whole tag",
            sort=tags_order,
        ),
        "created": Date("created", "when it was created"),
        "updated": Date("updated", "when it last changed"),
        "job_name": JobName(job, job_id),
        "job_id": job_id,
        "priority": Number(f"{job}priority", "high, normal, low or a number", words=PRIORITIES),
        "query": Document(
            text.QUERY_START,
            text.NAMES_START,
            "inside a key or value of the query; query.PATH for a whole value",
            sort=text_order(f"{job}query"),
        ),
        **own,
        "finished": Date(f"{job}finished", "when the job ended", nullable=True),
        "error_kind": Exact(f"{job}error_kind", "a group of failures, exactly as listed"),
        "job_type": _job_type(job),
        "data_source": entry(text.NAMES["data_source"], "the data source"),
        "pipeline_id": entry(text.NAMES["pipeline_id"], "the pipeline"),
        "step_id": entry(text.NAMES["step_id"], "the step of the pipeline"),
        "organization_id": entry(text.NAMES["organization_id"], "the organization"),
        "document_count": Number("document_count", "documents found"),
        "max_documents": Number(f"{job}max_documents", "the limit on documents per execution", nullable=True),
        "status": own["state"],
    }
    fields = Fields(named, default=Words(job_id), range_on="created")
    return Table(fields, Filters(model, job_id.column, JobText, "text"), frozenset(indexed))


def _timing(job: str, start: str, query_from: Any, query_to: Any) -> dict[str, Field]:
    return {
        "attempts": Number(_live("attempts", job, IntegerField()), "attempts made at the job"),
        "started": Date(_live("started", job, DateTimeField()), "when the job started", nullable=True),
        "preferred_start_time": Date(start, "when it was due"),
        "query_from": Date(query_from, "the start of the query's window", nullable=True),
        "query_to": Date(query_to, "the end of the query's window", nullable=True),
    }


def _live(name: str, job: str, output: Any) -> Sql:
    """A value of the job as it is at this moment, which is the stored one unless the job is running."""
    running = Job.objects.filter(is_running())
    return Sql(
        "CASE WHEN {0} IN {1} THEN (SELECT value FROM {2} live WHERE live.job = {0}) ELSE {3} END",
        "job_id" if job else "id",
        Compiled(running.values("id")),
        Compiled(running.values(job=F("id"), value=live_fields()[name])),
        f"{job}stored_{name}",
        output=output,
    )


JOBS = _table(
    Job,
    "",
    {
        "state": _state(Job, states.SUCCEEDED, live_fields()["state"]),
        **_timing("", "preferred_start_time", "query_from", "query_to"),
        "work_item_id": AnyWorkItem(),
    },
    indexed={"created", "updated", "job_id"},
)
WORK_ITEMS = _table(
    WorkItem,
    "job__",
    {
        "state": _state(
            WorkItem,
            states.COMPLETED,
            Case(
                When(WorkItem.state_q([states.READY]), then=Value(states.READY)),
                default="stored_state",
                output_field=TextField(),
            ),
        ),
        **_timing(
            "job__",
            "due",
            Coalesce("query_from", "job__query_from"),
            Coalesce("query_to", "job__query_to"),
        ),
        "work_item_id": Id("id", "the work item's id"),
        "parent_work_item_id": Id("parent_id", "the work item that spawned it", nullable=True),
        "provider_task_id": Text("provider_text", "the id that its handler reported"),
        "failure_count": Number("failure_count", "failed attempts"),
        "actioned": Date(
            Case(When(UNDER_LEASE, then="claimed"), default="actioned"),
            "when its latest attempt started",
            nullable=True,
        ),
    },
    indexed={"updated", "work_item_id"},
)
JOB_SORTS = tuple(JOBS.fields.named)
WORK_ITEM_SORTS = tuple(WORK_ITEMS.fields.named)


def job_fields() -> Mapping[str, Field]:
    return JOBS.fields.named
