"""An action on all the jobs that someone confirmed, in steps that each take one short request."""

from collections import Counter
from datetime import datetime
from time import monotonic
from typing import Self
from uuid import UUID

import msgspec
from django.core import signing
from django.db.models import Count, Q
from django.utils import timezone

from jobs import searching
from jobs.admin import buttons
from jobs.admin.filters import Filters
from jobs.admin.refusals import Refusals
from jobs.core.states import READY, RUNNING
from jobs.db import sql
from jobs.engine.actions import Action
from jobs.engine.operate import Actor, act_on_ids
from jobs.errors import InvalidInput
from jobs.models import Job, WorkItem
from jobs.models.fields import DatabaseNow
from jobs.models.job import JobQuerySet
from jobs.models.work_item import UNDER_LEASE
from jobs.stats import counts

JOBS_PER_ROUND = 2_000
STEP_SECONDS = 0.5
SALT = "jobs.admin.matches"


def by_state(filters: Filters, now: datetime) -> Counter[tuple[str, bool]]:
    """The matches by state, and by whether they are periodic."""
    query = filters.query(now)
    jobs = Job.objects.filter(query.q)
    if filters.q:
        query.require_unambiguous()
        return _counted(jobs)
    if not filters.queue and filters.status == "all":
        raise InvalidInput("Choose a queue or a status, or search, before acting on all matches.")
    # With no search the stored counts know the answer, except which jobs are periodic.
    found, totals = _counted(jobs.filter(schedule__isnull=False)), counts.totals(filters.queue or None)
    return found + Counter(
        {(state, False): totals[state] - found[state, True] for state in filters.states or ()}
    )


def _counted(jobs: JobQuerySet) -> Counter[tuple[str, bool]]:
    groups = jobs.live("state").annotate(periodic=Q(schedule__isnull=False)).values_list("state", "periodic")
    with searching.time_limit():
        return Counter({(state, periodic): n for state, periodic, n in groups.annotate(Count("id"))})


def action_for(name: str, filters: Filters) -> Action:
    return buttons.action_of(name, RUNNING if filters.status == "active" else None)


def eligible(action: Action, matches: Counter[tuple[str, bool]]) -> int:
    return sum(jobs for (state, periodic), jobs in matches.items() if action.allows(state, periodic))


def unchanged_since(moment: datetime) -> Q:
    """Leaves out the jobs that came to match after the confirmation."""
    # A job's row does not record a claim, or its time coming.
    claimed = WorkItem.stored.filter(UNDER_LEASE, claimed__gt=moment).values("job_id")
    came_due = Q(preferred_start_time__gt=moment, preferred_start_time__lte=DatabaseNow())
    # Each child that starts or ends touches a job that is under way, without changing its state.
    under_way = Q(fanned_out=True, stored_state=READY, stored_started__lte=moment)
    return (Q(updated__lte=moment) & ~Q(id__in=claimed) & ~came_due) | under_way


class BulkAction(msgspec.Struct):
    """What was confirmed, and how far it has got. The browser carries it, signed, from step to step."""

    name: str
    filters: Filters
    confirmed: datetime
    matching: int
    eligible: int
    periodic: int
    unticked: list[UUID]
    # The search's dates are read in it.
    zone: str
    refusals: Refusals
    done: int = 0
    cursor: str | None = None
    finished: bool = False

    @classmethod
    def propose(cls, name: str, filters: Filters, unticked: list[UUID]) -> Self:
        with sql.atomic() as now:
            pass
        matches = by_state(filters, now)
        if unticked:
            matches -= _counted(Job.objects.filter(filters.query(now).q, id__in=unticked))
        action, refusals = action_for(name, filters), Refusals()
        for (state, is_periodic), jobs in matches.items():
            if not action.allows(state, is_periodic):
                refusals.count(action.refusal(state, is_periodic), jobs)
        periodic = Counter({kind: jobs for kind, jobs in matches.items() if kind[1]})
        totals = matches.total(), eligible(action, matches), eligible(action, periodic)
        return cls(name, filters, now, *totals, unticked, timezone.get_current_timezone_name(), refusals)

    @classmethod
    def unsign(cls, token: str) -> Self:
        try:
            return msgspec.convert(signing.loads(token, salt=SALT), cls)
        except signing.BadSignature:
            raise InvalidInput("That confirmation is not valid. Select the jobs again.") from None

    def signed(self) -> str:
        return signing.dumps(msgspec.to_builtins(self), salt=SALT, compress=True)

    @property
    def action(self) -> Action:
        return action_for(self.name, self.filters)

    def step(self, actor: Actor) -> None:
        if self.zone != timezone.get_current_timezone_name():
            raise InvalidInput("Your time zone has changed since the confirmation. Select the jobs again.")
        query = self.filters.query(self.confirmed).narrow(states=self.action.sources)
        query = query.filter(unchanged_since(self.confirmed) & ~Q(id__in=self.unticked))
        if self.action.periodic is not None:
            query = query.filter(Q(schedule__isnull=not self.action.periodic))
        deadline = monotonic() + STEP_SECONDS
        while not self.finished:
            page = query.page(sort="created", descending=False, size=JOBS_PER_ROUND, cursor=self.cursor)
            report = act_on_ids(self.action, page.ids, actor)
            self.done += report.done
            self.refusals.add(report.reasons)
            self.cursor, self.finished = page.next, page.next is None
            if monotonic() >= deadline:
                break
            sql.let_others_write()
        if self.finished and (missed := self.matching - self.done - self.refusals.total) > 0:
            self.refusals.count("changed or removed after the confirmation", missed)
