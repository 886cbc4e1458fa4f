"""The fields that jobs and work items can be searched and sorted by."""

from collections.abc import Mapping
from dataclasses import dataclass

from django.db.models import Case, Q, Value, When
from django.db.models.functions import Coalesce

from jobs.core import states
from jobs.core.states import ONE_TIME, PERIODIC
from jobs.models import Job, JobText, WorkItem, text
from jobs.models.job import live_fields
from jobs.models.work_item import UNDER_LEASE, live_state
from jobs.searching import groups
from jobs.searching.kinds import AnyWorkItem, JobName, Live, StartTime, Words
from jobs_lucene.columns import Choice, Exact, Id, Name, Text, Unfolded
from jobs_lucene.conditions import Condition
from jobs_lucene.entries import END
from jobs_lucene.fields import Field, Fields
from jobs_lucene.filters import Filters
from jobs_lucene.ordered import Date, Duration, Number
from jobs_lucene.sql import Operand, between, milliseconds, text_order
from jobs_lucene.text_index import Document, Entry, IndexedEntry, Tags

PRIORITIES = {"high": (1, 100), "normal": (0, 0), "medium": (0, 0), "low": (-100, -1)}


@dataclass(frozen=True, slots=True)
class Table:
    fields: Fields
    filters: Filters
    # The sort fields whose order an index holds.
    indexed: frozenset[str]

    def every_match(self, condition: Condition) -> Q:
        """The filter that suits reading all of them."""
        hint = groups.Groups(condition).index_hint() if self is JOBS else groups.work_item_hint(condition)
        return Q(self.filters.as_a_set(condition), hint)


def _state(model: type[Job | WorkItem], succeeded: str, sort: Operand) -> Choice:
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


def _table(model: type[Job | WorkItem], job: str, own: Mapping[str, Field], indexed: set[str]) -> Table:
    """The fields that both have, most used first. `job` leads from the model to its job."""
    job_id = Id("job_id" if job else "id", "the job's id")
    entries = f"{job}search_text__text"

    def entry(marker: str, help: str, kind: type[Entry] = Entry) -> Entry:
        return kind(marker, help, sort=text_order(between(entries, marker, END)))

    tags_order = text_order(between(entries, text.TAGS_START, text.QUERY_START))
    named: dict[str, Field] = {
        "state": own["state"],
        "queue": Name("queue", groups.queues, "the queue"),
        "handler": Name("handler", groups.handlers, "the function that runs"),
        "error": own["error"],
        "label": entry(text.LABEL, "the whole label", IndexedEntry),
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
            # Not the column, whose secrets a cursor would carry.
            sort=text_order(between(entries, text.QUERY_START, text.NAMES_START)),
        ),
        **own,
        "duration": Duration(
            milliseconds(f"{job}stored_started", f"{job}finished"),
            "from the job's start to its end, such as >5s",
            nullable=True,
        ),
        "error_kind": Exact(f"{job}error_kind", "a group of failures, exactly as listed"),
        "job_type": _job_type(job),
        "workflow_id": Id(f"{job}workflow_id", "the workflow that it is part of", nullable=True),
        "concurrency_key": Exact(f"{job}concurrency_key", "the key that limits how many run at once"),
        "unique_key": Exact(f"{job}unique_key", "the key that prevents duplicates"),
        "rq_job_id": Exact(f"{job}rq_job_id", "its id in RQ"),
        "data_source": entry(text.NAMES["data_source"], "the data source"),
        "pipeline_id": entry(text.NAMES["pipeline_id"], "the pipeline"),
        "step_id": entry(text.NAMES["step_id"], "the step of the pipeline"),
        "organization_id": entry(text.NAMES["organization_id"], "the organization"),
        "document_count": Number("document_count", "documents found"),
        "max_documents": Number(f"{job}max_documents", "the limit on documents per execution", nullable=True),
        "status": own["state"],
    }
    fields = Fields(named, default=Words(job_id), range_on="created")
    return Table(fields, Filters(model.objects, job_id.column, JobText, "text"), frozenset(indexed))


def _timing(job: str, start: Date, query_from: Operand, query_to: Operand) -> dict[str, Field]:
    return {
        "started": Live(Date, "started", job, "when the job started"),
        "preferred_start_time": start,
        "query_from": Date(query_from, "the start of the query's window", nullable=True),
        "query_to": Date(query_to, "the end of the query's window", nullable=True),
    }


JOBS = _table(
    Job,
    "",
    {
        "state": _state(Job, states.SUCCEEDED, live_fields()["state"]),
        "error": Text("error_text", "anywhere in the latest error", anywhere=True),
        "attempts": Live(Number, "attempts", "", "attempts made at the job"),
        "finished": Date("finished", "when the job ended", nullable=True),
        **_timing("", StartTime("preferred_start_time", "when it was due"), "query_from", "query_to"),
        "work_item_id": AnyWorkItem(),
    },
    indexed={"created", "updated", "job_id"},
)
WORK_ITEMS = _table(
    WorkItem,
    "job__",
    {
        "state": _state(WorkItem, states.COMPLETED, live_state()),
        "error": Unfolded(Coalesce("masked_error", "error"), Q(error__isnull=False), "anywhere in its error"),
        "attempts": Number("attempts", "attempts made at it"),
        "finished": Date("finished", "when it ended", nullable=True),
        **_timing(
            "job__",
            Date("due", "when it was due"),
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
