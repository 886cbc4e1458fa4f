"""Jobs by queue, stored state and handler, which is how the index `jobs_job_in_queue` holds them.

The names come from that index and not from the tallies, which can drift.
"""

from django.db.models import Q

from jobs.core.states import JOB_STATES, NOT_READY, READY, RUNNING, SCHEDULED, SUCCEEDED
from jobs.db import scans
from jobs.models import Job
from jobs.models.job import UNUSUAL
from jobs_lucene.conditions import Condition, OneOf, conjuncts

COLUMNS = ("queue", "stored_state", "handler")
_TABLE = Job._meta.db_table
# A claim, or a time that comes, changes a job's state but not its row.
_ALSO_STORED_AS = {RUNNING: READY, READY: SCHEDULED}
_PENDING = {NOT_READY, SCHEDULED, READY, RUNNING}


def queues() -> list[str]:
    return [queue for (queue,) in scans.distinct(_TABLE, COLUMNS[:1])]


def handlers() -> list[str]:
    return sorted({handler for _, _, handler in scans.distinct(_TABLE, COLUMNS)})


def names_a_group(condition: Condition) -> bool:
    return isinstance(condition, OneOf) and condition.name in ("queue", "state", "handler")


def work_item_hint(condition: Condition) -> Q:
    """As `Groups.index_hint`, for single items. An item that has yet to end is in its job's queue."""
    state = Groups(condition).asked.get("state")
    if state is None or not state.values <= _PENDING:
        return Q()
    return Q(queue__in=queues(), stored_state__in=sorted(_PENDING))


class Groups:
    """The groups in which a condition may find a match."""

    def __init__(self, condition: Condition) -> None:
        choices = filter(names_a_group, conjuncts(condition))
        self.asked = {choice.name: choice for choice in choices if isinstance(choice, OneOf)}
        states = self.asked["state"].values if "state" in self.asked else JOB_STATES
        self.only_running = set(states) == {RUNNING}
        self.states = sorted({*states, *(_ALSO_STORED_AS.get(state, state) for state in states)})

    def index_hint(self) -> Q:
        """Adds nothing to the meaning, but names the leading columns of the index."""
        if not self.asked or (self._are_unusual and self.asked.keys() == {"state"}):
            return Q()
        return Q(queue__in=self._listed("queue") or queues(), stored_state__in=self.states)

    def by_state(self, sort: str) -> list[Q]:
        """Parts of the table that cover the groups, each of which a partial index holds in this order."""
        if not self._are_unusual or sort not in ("created", "updated"):
            return []
        return [Q(stored_state=state) & UNUSUAL for state in self.states]

    def each(self) -> list[tuple[str, str, str]]:
        """Empty states are included, since a job may move into one at any moment."""
        found = scans.distinct(_TABLE, COLUMNS, self._listed("queue"))
        pairs = {(queue, handler) for queue, _, handler in found}
        return [
            (queue, state, handler)
            for queue, handler in sorted(pairs)
            if self._admits("queue", queue) and self._admits("handler", handler)
            for state in self.states
        ]

    @property
    def _are_unusual(self) -> bool:
        return {READY, SUCCEEDED}.isdisjoint(self.states)

    def _listed(self, name: str) -> list[str] | None:
        choice = self.asked.get(name)
        return sorted(choice.values) if choice and not choice.negated else None

    def _admits(self, name: str, value: str) -> bool:
        return name not in self.asked or self.asked[name].admits(value)
