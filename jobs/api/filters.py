"""The query strings of the lists. Each filter narrows a search as a term of the query language would."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, Self

from django import forms
from django.http import QueryDict
from django_filters import Filter, FilterSet

from jobs.core import states, values
from jobs.core.states import JOB_TYPES
from jobs.errors import InvalidInput
from jobs.models import Job
from jobs.records import parsing
from jobs.searching import Query

Narrow = Callable[[Query, Any], Query]

MAX_SIZE, MAX_FROM = 1_000, 100_000
state_word = parsing.one_of(dict.fromkeys([*states.JOB_STATES, *states.ALIASES, "all"]))
order_word = parsing.one_of(["ASC", "DESC"])
_boolean_word = parsing.one_of(["true", "false"], **{"1": "true", "0": "false"})


class Parameter(Filter):
    """`check` reads the value, and `narrow` applies it to a search."""

    field_class = forms.CharField

    def __init__(
        self,
        help: str,
        check: parsing.Check = values.text,
        narrow: Narrow | None = None,
        default: Any = None,
        **schema: Any,
    ) -> None:
        super().__init__(label=help, strip=False)
        self.check, self.narrow, self.default = check, narrow, default
        self.schema = {"type": "string"} | schema | ({} if default is None else {"default": default})

    def filter(self, query: Query, value: Any) -> Query:
        return self.narrow(query, value) if self.narrow and value else query


def _number(help: str, default: int, high: int) -> Parameter:
    return Parameter(
        help, parsing.whole_number(0, high), None, default, type="integer", minimum=0, maximum=high
    )


def _equal(field: str, help: str = "", check: parsing.Check = values.text, **schema: Any) -> Parameter:
    help = help or f"The whole {field}, in any letter case."
    return Parameter(help, check, lambda query, value: query.having(field, str(value)), **schema)


def _id(field: str, help: str) -> Parameter:
    return _equal(field, help, lambda name, value: values.job_id(value), format="uuid")


def _key(field: str) -> Parameter:
    return _equal(field, f"The whole {field}, letter case included.")


def _time(field: str, help: str, *, before: bool = False) -> Parameter:
    def narrow(query: Query, at: datetime) -> Query:
        return query.during(field, end=at) if before else query.during(field, start=at)

    return Parameter(help, parsing.moment, narrow, format="date-time")


def _any_text(name: str, value: str) -> str:
    return value


def _states(name: str, value: str) -> list[str] | None:
    words = [state_word(name, word) for word in value.split(",") if word.strip()]
    return None if "all" in words else words or None


class Filters(FilterSet):
    base_filters: dict[str, Parameter]

    def __init__(self, data: dict[str, str]) -> None:
        # A filter set copies each of its filters and builds a form field for it: only for those in use.
        self.base_filters = {name: self.base_filters[name] for name in data}
        super().__init__(data, Job.objects.none())

    @classmethod
    def checked(cls, given: QueryDict) -> Self:
        """A mistyped name is refused: ignoring it would list what the caller meant to leave out."""
        data = {}
        for name, repeats in given.lists():
            if name not in cls.base_filters:
                hint = values.suggestion(name, cls.base_filters, f"Use: {', '.join(cls.base_filters)}.")
                raise InvalidInput(f"{values.shown(name)} is not a parameter. {hint}")
            if len(repeats) > 1 and cls.base_filters[name].check is not _states:
                raise InvalidInput(f"{name} is given {len(repeats)} times; give it once.")
            data[name] = ",".join(repeats)
        filters = cls(data)
        for name, problems in filters.errors.items():
            raise InvalidInput(f"{name}: {problems[0]}")
        return filters

    def __getitem__(self, name: str) -> Any:
        parameter = type(self).base_filters[name]
        value = self.form.cleaned_data.get(name)
        return parameter.check(name, value) if value else parameter.default


class QueueFilters(Filters):
    states = Parameter("States, separated by commas. By default, all but cancelled and deleted.", _states)
    limit = _number("How many jobs to return.", 25, MAX_SIZE)
    offset = _number("How many jobs to skip.", 0, MAX_FROM)


class ListFilters(Filters):
    q = Parameter("A Lucene query.", _any_text, default="")
    state = Parameter(
        "States, separated by commas.", _states, lambda query, words: query.narrow(states=words)
    )
    queue = _equal("queue")
    handler = _equal("handler")
    label = _equal("label")
    tag = _equal("tags", "One whole tag.")
    job_id = _id("job_id", "The job's id.")
    job_name = _equal("job_name")
    job_type = _equal("job_type", "oneTime or periodic.", parsing.job_type, enum=list(JOB_TYPES))
    data_source = _equal("data_source")
    organization_id = _equal("organization_id")
    pipeline_id = _equal("pipeline_id")
    step_id = _equal("step_id")
    workflow_id = _id("workflow_id", "The workflow's id.")
    concurrency_key = _key("concurrency_key")
    unique_key = _key("unique_key")
    rq_job_id = _key("rq_job_id")
    created_after = _time("created", "Created at or after this time.")
    created_before = _time("created", "Created before this time.", before=True)
    updated_after = _time("updated", "Updated at or after this time.")
    updated_before = _time("updated", "Updated before this time.", before=True)
    sort = Parameter("The field to sort by.", default="updated")
    order = Parameter("The direction of the sort.", order_word, default="DESC", enum=["ASC", "DESC"])
    size = _number("How many records to return.", 100, MAX_SIZE)
    cursor = Parameter("The `next` of the page before.", _any_text)
    track_total_hits = Parameter(
        "Whether to count all matches.",
        lambda *given: _boolean_word(*given) == "true",
        None,
        False,
        type="boolean",
    )

    def query(self, parse: Callable[[str], Query]) -> Query:
        query = parse(self["q"])
        for name, parameter in self.filters.items():
            query = parameter.filter(query, self[name])
        return query


ListFilters.declared_filters["from"] = ListFilters.base_filters["from"] = _number(
    "How many records to skip.", 0, MAX_FROM
)


class JobFilters(ListFilters):
    priority = _equal("priority", "high, normal, low or a number.")


class WorkItemFilters(ListFilters):
    parent_work_item_id = _id("parent_work_item_id", "The id of the item that spawned them.")
    provider_task_id = _equal("provider_task_id")
