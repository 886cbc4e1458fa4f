"""`Job.objects`."""

import copy
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

from django.db.models import Q
from django.db.models.query import ModelIterable

from jobs.core import values
from jobs.core.states import ALIASES, JOB_STATES
from jobs.db.primary import PrimaryQuerySet
from jobs.errors import InvalidInput
from jobs.models.live import live_fields, reported_progress, state_q

if TYPE_CHECKING:
    from jobs.models.job import Job

LIVE = ("state", "started", "attempts")


class Snapshots(ModelIterable):
    """Reads each job's live fields in the statement that reads the rest, so that they all agree."""

    def __iter__(self) -> Iterator[Any]:
        query = self.queryset.query
        if not query.combinator:
            fields = live_fields() | {"reported_progress": reported_progress()}
            selected = query.annotation_select
            self.queryset = self.queryset.annotate(
                **{name: fields[name] for name in fields if name not in selected}
            )
        return super().__iter__()


class JobQuerySet(PrimaryQuerySet["Job"]):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._iterable_class = Snapshots

    def live(self, *names: str) -> Any:
        """Annotate `state`, `started` and `attempts`, or those named, as they are at this moment."""
        fields = live_fields()
        return self.annotate(**{name: fields[name] for name in names or fields})

    def search(self, lucene: str) -> Self:
        """The jobs that match a query, as in the explorer. A bad one raises InvalidInput."""
        from jobs.searching import parse_jobs

        return self.filter(parse_jobs(lucene).q)

    def _filter(self, *args: Any, **kwargs: Any) -> Self:
        test = _with_states(Q(*args, **kwargs))
        return super(JobQuerySet, self._knowing(*_names(test))).filter(*test.children and [test])

    def _exclude(self, *args: Any, **kwargs: Any) -> Self:
        test = _with_states(Q(*args, **kwargs))
        return super(JobQuerySet, self._knowing(*_names(test))).exclude(*test.children and [test])

    if TYPE_CHECKING:
        # django-stubs checks the lookups in **kwargs against the model's columns, and `state` is not one.
        def filter(self, *args: Any, state: Any = ..., state__in: Any = ..., **kwargs: Any) -> Self: ...
        def exclude(self, *args: Any, state: Any = ..., state__in: Any = ..., **kwargs: Any) -> Self: ...
        def get(self, *args: Any, state: Any = ..., state__in: Any = ..., **kwargs: Any) -> "Job": ...
    else:
        filter, exclude = _filter, _exclude

    def order_by(self, *names: Any) -> Self:
        return super(JobQuerySet, self._knowing(*names)).order_by(*names)

    def values(self, *names: Any, **expressions: Any) -> Any:
        return super(JobQuerySet, self._knowing(*names)).values(*names, **expressions)

    def values_list(self, *names: Any, **options: Any) -> Any:
        return super(JobQuerySet, self._knowing(*names)).values_list(*names, **options)

    def delete(self) -> tuple[int, dict[str, int]]:
        """Remove these jobs whole: their work items, attempts, steps and history too."""
        from jobs.engine import removal

        return removal.delete(list(self.values_list("id", flat=True)))

    delete.alters_data = True  # type: ignore[attr-defined]
    delete.queryset_only = True  # type: ignore[attr-defined]

    def _knowing(self, *names: object) -> Self:
        """With the live fields that these lookups or orderings name."""
        named = {name.lstrip("-").partition("__")[0] for name in names if isinstance(name, str)}
        missing = [name for name in LIVE if name in named and name not in self.query.annotations]
        return self.live(*missing) if missing else self


def _names(test: Q) -> Iterator[str]:
    for child in test.children:
        if isinstance(child, Q):
            yield from _names(child)
        elif isinstance(child, tuple):
            yield child[0]


def _with_states(test: Q) -> Q:
    """The same test, with `state` and `state__in` in the form that the indexes can answer."""
    changed = copy.copy(test)
    changed.children = []
    for child in test.children:
        if isinstance(child, Q):
            child = _with_states(child)
        elif isinstance(child, tuple) and child[0] in ("state", "state__exact", "state__in"):
            words = child[1] if child[0] == "state__in" else [child[1]]
            child = state_q({state for word in words for state in _states(word)})
        changed.children.append(child)
    return changed


def _states(word: str) -> tuple[str, ...]:
    if word not in JOB_STATES and word not in ALIASES:
        raise InvalidInput(f"{values.shown(word)} is not a state. Use one of: {', '.join(JOB_STATES)}.")
    return ALIASES.get(word, (word,))
