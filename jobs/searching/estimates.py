"""What the kept counts tell about a search of jobs, before any job is read."""

from collections import Counter
from collections.abc import Collection

from django.db.models import Q

from jobs.core.states import READY, RUNNING, SCHEDULED, SUCCEEDED
from jobs.models.job import UNUSUAL
from jobs.stats import counts
from jobs_lucene.conditions import Condition, OneOf, conjuncts

Stored = Counter[tuple[str, str, str]]
COUNTED = ("queue", "handler", "state")
# The states that a job may be in while one of these is stored.
_MAY_BE = {READY: {READY, RUNNING}, SCHEDULED: {SCHEDULED, READY}}


def is_counted(condition: Condition) -> bool:
    return isinstance(condition, OneOf) and condition.name in COUNTED


class Kept:
    """The groups of jobs, by queue, handler and stored state, in which a condition may find a match."""

    def __init__(self, condition: Condition, stored: Stored) -> None:
        parts = conjuncts(condition)
        self.asked = {part.name: part for part in parts if isinstance(part, OneOf) and is_counted(part)}
        self.asks_nothing_else = len(self.asked) == len(parts)
        self.groups = Counter(
            {
                (queue, handler, state): jobs
                for (queue, handler, state), jobs in stored.items()
                if self._admits("queue", [queue])
                and self._admits("handler", [handler])
                and self._admits("state", _MAY_BE.get(state, [state]))
            }
        )
        self.states = sorted({state for _, _, state in self.groups})

    def _admits(self, name: str, values: Collection[str]) -> bool:
        return name not in self.asked or any(map(self.asked[name].admits, values))

    @property
    def only_running(self) -> bool:
        return "state" in self.asked and self.asked["state"].values == {RUNNING}

    def total(self) -> int | None:
        """The number of matches, if the counts settle it."""
        if not self.groups:
            return 0
        if not self.asks_nothing_else:
            return None
        states = self.asked["state"].values if "state" in self.asked else None
        if states is None or all(states >= _MAY_BE.get(state, set()) for state in self.states):
            return self.groups.total()
        if "handler" in self.asked:
            return None
        queues = counts.by_queue()
        return sum(
            queues[queue][state] for queue in queues if self._admits("queue", [queue]) for state in states
        )

    def index_hint(self) -> Q:
        """Adds nothing to the meaning, but names the leading columns of the indexes."""
        queues = sorted({queue for queue, _, _ in self.groups})
        return Q(queue__in=queues, stored_state__in=self.states)

    def runs(self, sort: str) -> list[Q]:
        """Parts of the table that cover the groups, each of which an index holds in this order."""
        if "queue" not in self.asked or sort == "updated":
            unusual = {READY, SUCCEEDED}.isdisjoint(self.states)
            if unusual and sort in ("created", "updated"):
                return [Q(stored_state=state) & UNUSUAL for state in self.states]
        if sort == "created":
            pairs = sorted({(queue, state) for queue, _, state in self.groups})
            return [Q(queue=queue, stored_state=state) for queue, state in pairs]
        return []
