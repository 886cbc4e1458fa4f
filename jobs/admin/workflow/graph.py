"""A workflow of any size as a small graph, in four queries. Many jobs of one handler make one node."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple
from uuid import UUID

from django.db.models import Case, Count, F, Max, Min, OuterRef, Q, Subquery, Sum, TextField, Value, When
from django.db.models.functions import Cast

from jobs.models import Dependency, Job

MOST_NODES = 30
# A handler with more jobs than this is one node, unless the whole workflow is small.
FEW_JOBS, SMALL_WORKFLOW = 4, 12
# Any other node's key is a job's id, or a handler's name after GROUP.
GROUP, OTHER_HANDLERS, OTHER_WORKFLOWS = "handler ", "other handlers", "other workflows"


@dataclass
class Node:
    key: str
    # None if its jobs have several.
    handler: str | None = None
    job_name: str | None = None
    states: Counter[str] = field(default_factory=Counter)
    created: datetime | None = None
    started: datetime | None = None
    finished: datetime | None = None
    # The total of the jobs that have both started and finished, and their number.
    run_time: timedelta = timedelta()
    timed: int = 0

    @property
    def job_id(self) -> UUID | None:
        is_group = self.key.startswith(GROUP) or self.key in (OTHER_HANDLERS, OTHER_WORKFLOWS)
        return None if is_group else UUID(self.key)


class Edge(NamedTuple):
    source: str
    target: str
    # The target's `when`, or None if the source spawned it.
    when: str | None


class Graph(NamedTuple):
    # The oldest first.
    nodes: dict[str, Node]
    edges: list[Edge]


class _Grouping(NamedTuple):
    workflow_id: UUID
    separate: list[str]
    grouped: list[str]

    def key(self, job: str = "") -> Case:
        """The node of a job. `job` leads to it from the model that is queried."""
        return Case(
            When(~Q((f"{job}workflow_id", self.workflow_id)), then=Value(OTHER_WORKFLOWS)),
            When(Q((f"{job}handler__in", self.separate)), then=Cast(f"{job}id", TextField())),
            *(When(Q((f"{job}handler", name)), then=Value(GROUP + name)) for name in self.grouped),
            default=Value(OTHER_HANDLERS),
            output_field=TextField(),
        )


def read(workflow_id: UUID) -> Graph:
    grouping = _grouping(workflow_id)
    nodes, edges = _nodes(grouping), _edges(grouping)
    if any(edge.source == OTHER_WORKFLOWS for edge in edges):
        nodes[OTHER_WORKFLOWS] = Node(OTHER_WORKFLOWS)
    # A job may have been enqueued or pruned between two of the queries.
    return Graph(nodes, [edge for edge in edges if edge.source in nodes and edge.target in nodes])


def _grouping(workflow_id: UUID) -> _Grouping:
    sizes = Job.objects.filter(workflow_id=workflow_id).values_list("handler")
    oldest = sizes.annotate(jobs=Count("*"), first=Min("created")).order_by("first", "handler")
    handlers = {handler: jobs for handler, jobs, _ in oldest[:MOST_NODES]}
    few = SMALL_WORKFLOW if sum(handlers.values()) <= SMALL_WORKFLOW else FEW_JOBS
    separate, room = [], MOST_NODES - len(handlers)
    for handler, jobs in sorted(handlers.items(), key=lambda each: each[1]):
        if jobs <= few and jobs - 1 <= room:
            separate.append(handler)
            room -= jobs - 1
    return _Grouping(workflow_id, separate, [handler for handler in handlers if handler not in separate])


def _nodes(grouping: _Grouping) -> dict[str, Node]:
    jobs = Job.objects.filter(workflow_id=grouping.workflow_id).live("state", "started")
    run_time = F("finished") - F("stored_started")
    parts = jobs.values("state", key=grouping.key()).annotate(
        jobs=Count("*"),
        name=Max("job_name"),
        any_handler=Max("handler"),
        first_created=Min("created"),
        first_started=Min("started"),
        last_finished=Max("finished"),
        run_time=Sum(run_time),
        timed=Count("finished", filter=Q(stored_started__isnull=False)),
    )
    nodes: dict[str, Node] = {}
    for part in sorted(parts, key=lambda part: (part["first_created"], part["key"])):
        node = nodes.setdefault(part["key"], Node(part["key"], created=part["first_created"]))
        node.handler = None if node.key == OTHER_HANDLERS else part["any_handler"]
        node.job_name = part["name"] if node.job_id else None
        node.states[part["state"]] += part["jobs"]
        node.started = min(filter(None, (node.started, part["first_started"])), default=None)
        node.finished = max(filter(None, (node.finished, part["last_finished"])), default=None)
        node.run_time += part["run_time"] or timedelta()
        node.timed += part["timed"]
    return nodes


def _edges(grouping: _Grouping) -> list[Edge]:
    dependencies = Dependency.objects.filter(job__workflow_id=grouping.workflow_id, position__gte=0)
    waits = dependencies.values_list(grouping.key("depends_on__"), grouping.key("job__"), "job__when")
    edges = sorted(Edge(*edge) for edge in waits.distinct())
    spawner = Job.objects.filter(id=OuterRef("spawned_by")).values(key=grouping.key())
    spawned = Job.objects.filter(workflow_id=grouping.workflow_id, spawned_by__isnull=False)
    spawns = spawned.values_list(Subquery(spawner), grouping.key()).distinct()
    # What a node waits for says more than what spawned it, and both would be a tangle.
    waiting = {edge.target for edge in edges if edge.source != edge.target}
    return edges + sorted(
        Edge(source, target, None) for source, target in spawns if source and target not in waiting
    )
