"""Which jobs the list shows: the queue, the status and the search in its address."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self
from urllib.parse import urlencode

from django.http import QueryDict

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

    @classmethod
    def of(cls, parameters: QueryDict) -> Self:
        status = parameters.get("status", "").strip().lower() or "all"
        return cls(parameters.get("queue", "").strip(), status, parameters.get("q", "").strip())

    @property
    def states(self) -> tuple[str, ...] | None:
        """None if any will do: only a search finds cancelled and deleted jobs."""
        if self.status not in STATUSES:
            known = ", ".join(STATUSES)
            raise InvalidInput(f"{values.shown(self.status)} is not a status. Use one of: {known}.")
        return None if self.q and self.status == "all" else STATUSES[self.status]

    def query(self, now: datetime | None = None) -> searching.Query:
        queue = values.queue_name("The queue", self.queue) if self.queue else None
        return searching.parse_jobs(self.q, now=now).narrow(queue=queue, states=self.states)

    def encoded(self, **changes: str) -> str:
        """As a query string. The queue is always there, since leaving it out picks the first."""
        changed = replace(self, **changes)
        optional = {"status": "" if changed.status == "all" else changed.status, "q": changed.q}
        return urlencode({"queue": changed.queue} | {name: text for name, text in optional.items() if text})
