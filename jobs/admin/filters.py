"""Which jobs the list shows: the queue, the status and the search in its address."""

from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Self
from urllib.parse import urlencode

from django.http import QueryDict
from django.utils import timezone

from jobs import searching
from jobs.core import values
from jobs.core.states import ALIASES, DISABLED, DISCARDED, FAILED, LISTED
from jobs.errors import InvalidInput

STATUSES: dict[str, tuple[str, ...]] = {
    "all": LISTED,
    "waiting": ALIASES["waiting"],
    "active": ALIASES["active"],
    "completed": ALIASES["completed"],
    "failed": (FAILED,),
    "discarded": (DISCARDED,),
    "disabled": (DISABLED,),
}


@dataclass(frozen=True)
class Filters:
    # Empty for all queues.
    queue: str = ""
    status: str = "all"
    q: str = ""
    # The largest comes first.
    sort: str = "created"

    @classmethod
    def of(cls, parameters: QueryDict) -> Self:
        status = parameters.get("status", "").strip().lower() or "all"
        sort = "duration" if parameters.get("sort") == "duration" else "created"
        return cls(parameters.get("queue", "").strip(), status, parameters.get("q", "").strip(), sort)

    @property
    def states(self) -> tuple[str, ...] | None:
        """None if any will do: only a search finds cancelled and deleted jobs."""
        if self.status not in STATUSES:
            known = ", ".join(STATUSES)
            raise InvalidInput(f"{values.shown(self.status)} is not a status. Use one of: {known}.")
        return None if self.q and self.status == "all" else STATUSES[self.status]

    def query(self, now: datetime | None = None) -> searching.Query:
        queue = values.queue_name("The queue", self.queue) if self.queue else None
        query = searching.parse_jobs(self.q, now=now, zone=timezone.get_current_timezone())
        return query.narrow(queue=queue, states=self.states)

    def refined(self, parameters: QueryDict) -> Self:
        """With the condition that a click adds: `field` and `value`, or `from` and `to`."""
        text = self.q
        if field := parameters.get("field"):
            text = searching.refine(text, field, parameters.get("value") or None)
        if "from" in parameters:
            start, end = (_moment(parameters.get(name, "")) for name in ("from", "to"))
            text = searching.refine_span(text, "created", start, end, timezone.get_current_timezone())
        return replace(self, q=text)

    def encoded(self, **changes: str) -> str:
        """As a query string. The queue is always there, since leaving it out picks the first."""
        changed = replace(self, **changes)
        given = {name: text for name, text in asdict(changed).items() if text != getattr(Filters, name)}
        return urlencode({"queue": changed.queue} | given)


def _moment(text: str) -> datetime:
    try:
        return values.moment("The span", datetime.fromisoformat(text))
    except ValueError:
        raise InvalidInput(f"{values.shown(text)} is not a time with an offset.") from None
