"""The query strings of the lists. Each filter is a term of the search language, so both mean the same."""

from collections.abc import Callable
from typing import Any, Self

from django import forms
from django.http import QueryDict
from django_filters import Filter, FilterSet

from jobs import searching
from jobs.core import states, values
from jobs.core.states import JOB_TYPES
from jobs.errors import InvalidInput
from jobs.models import Job
from jobs.records import written
from jobs.searching import Query

MAX_SIZE, MAX_FROM = 1_000, 100_000
state_word = written.one_of(dict.fromkeys([*states.JOB_STATES, *states.ALIASES, "all"]))
order_word = written.one_of(["ASC", "DESC"])
_boolean_word = written.one_of(["true", "false"], **{"1": "true", "0": "false"})


class Parameter(Filter):
    """`check` reads the value, and `term` writes it as Lucene."""

    field_class = forms.CharField

    def __init__(
        self,
        help: str,
        check: written.Check = values.text,
        term: Callable[[Any], str] | None = None,
        default: Any = None,
        **schema: Any,
    ) -> None:
        super().__init__(label=help, strip=False)
        self.check, self.term, self.default = check, term, default
        self.schema = {"type": "string"} | schema | ({} if default is None else {"default": default})


def _number(help: str, default: int, high: int) -> Parameter:
    return Parameter(
        help, written.whole_number(0, high), None, default, type="integer", minimum=0, maximum=high
    )


def _equal(field: str, help: str = "", check: written.Check = values.text, **schema: Any) -> Parameter:
    help = help or f"The whole {field}, in any letter case."
    return Parameter(help, check, lambda value: f"{field}:{searching.quote(str(value))}", **schema)


def _id(field: str, help: str) -> Parameter:
    return _equal(field, help, lambda name, value: values.job_id(value), format="uuid")


def _time(field: str, operator: str, help: str) -> Parameter:
    def term(at: Any) -> str:
        return f"{field}:{operator}{at.isoformat(timespec='microseconds')}"

    return Parameter(help, written.moment, term, format="date-time")


def _any_text(name: str, value: str) -> str:
    return value


def _states(name: str, value: str) -> list[str] | None:
    words = [state_word(name, word) for word in value.split(",") if word.strip()]
    return None if "all" in words else words or None


class Filters(FilterSet):
    base_filters: dict[str, Any]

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
    state = Parameter("States, separated by commas.", _states)
    queue = _equal("queue")
    handler = _equal("handler")
    label = _equal("label")
    tag = _equal("tags", "One whole tag.")
    job_id = _id("job_id", "The job's id.")
    job_name = _equal("job_name")
    job_type = _equal("job_type", "oneTime or periodic.", written.job_type, enum=list(JOB_TYPES))
    data_source = _equal("data_source")
    organization_id = _equal("organization_id")
    pipeline_id = _equal("pipeline_id")
    step_id = _equal("step_id")
    created_after = _time("created", ">=", "Created at or after this time.")
    created_before = _time("created", "<", "Created before this time.")
    updated_after = _time("updated", ">=", "Updated at or after this time.")
    updated_before = _time("updated", "<", "Updated before this time.")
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
        query = parse(self["q"])  # By itself first, so that an error's position is the caller's.
        given = ((parameter.term, self[name]) for name, parameter in self.filters.items() if parameter.term)
        if terms := [term(value) for term, value in given if value]:
            query = parse(" AND ".join([f"({self['q']})", *terms] if self["q"].strip() else terms))
        return query.narrow(states=self["state"])


ListFilters.declared_filters["from"] = ListFilters.base_filters["from"] = _number(
    "How many records to skip.", 0, MAX_FROM
)


class JobFilters(ListFilters):
    priority = _equal("priority", "high, normal, low or a number.")


class WorkItemFilters(ListFilters):
    parent_work_item_id = _id("parent_work_item_id", "The id of the item that spawned them.")
    provider_task_id = _equal("provider_task_id")
