"""One workflow: what waits for what, and where the time went."""

from collections import Counter
from datetime import datetime, timedelta
from operator import attrgetter
from typing import NamedTuple
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils import timezone

from jobs import searching
from jobs.admin import wording
from jobs.admin.filters import Filters
from jobs.admin.shell import show
from jobs.admin.workflow import graph, layout
from jobs.admin.workflow.graph import Edge, Graph, Node
from jobs.core import states
from jobs.core.states import UNFINISHED

# The state that most needs attention comes first, and gives a node its colour.
URGENCY = (
    *(states.FAILED, states.RUNNING, states.READY, states.SCHEDULED, states.NOT_READY, states.DISABLED),
    *(states.DISCARDED, states.SUCCEEDED, states.CANCELLED, states.DELETED),
)
CONDITIONS = {
    None: "spawned by {}",
    "succeeded": "after {}",
    "failed": "if {} fails",
    "ended": "after {} ends",
}
LONGEST_NAME = 24


class Share(NamedTuple):
    """The jobs of a node that are in one state."""

    word: str
    tone: str
    jobs: int
    address: str
    # Its part of the stripe along the box.
    x: str
    width: str


class Box(NamedTuple):
    x: int
    y: int
    title: str
    short_title: str
    caption: str
    address: str | None
    # None for a group.
    job_id: UUID | None
    jobs: int
    shares: list[Share]
    conditions: str
    # Where each starts and how wide it is, in hundredths of the workflow's time.
    waiting: tuple[str, str] | None
    running: tuple[str, str] | None
    took: str
    timing: str


class Period(NamedTuple):
    start: datetime
    end: datetime

    def part(self, start: datetime, end: datetime) -> tuple[str, str]:
        hundredth = max(self.end - self.start, timedelta(milliseconds=1)) / 100
        return (
            f"{min(99.5, (start - self.start) / hundredth):.2f}",
            f"{max(0.5, (end - start) / hundredth):.2f}",
        )


def workflow(request: HttpRequest, workflow_id: UUID) -> HttpResponse:
    with searching.time_limit():
        found = graph.read(workflow_id)
    if not found.nodes:
        problem = f"No job is in a workflow with the id {workflow_id}. It may have been pruned."
        return show(request, "lookup", "lookup", {"problem": problem}, status=404)
    whole, search = _whole(found), f"workflow_id:{workflow_id}"
    period = Period(whole.created or timezone.now(), _end(whole, timezone.now()))
    placed = layout.arrange(list(found.nodes), [(edge.source, edge.target) for edge in found.edges])
    context = {
        "title": f"Workflow of {_title(next(iter(found.nodes.values())))}",
        "workflow_id": workflow_id,
        "jobs": whole.states.total(),
        "all_jobs": _listing(search),
        "shares": _shares(whole, search),
        "period": period,
        "took": wording.span(period.end - period.start),
        "is_running": _is_unfinished(whole),
        "layout": placed,
        "box_size": (layout.WIDTH, layout.HEIGHT),
        "boxes": sorted(
            (_box(node, found, placed, period, search) for node in found.nodes.values()),
            key=attrgetter("x", "y"),
        ),
        "lines": [
            (edge.when or "spawned", _condition(edge, found), path)
            for edge in found.edges
            if (path := placed.paths.get((edge.source, edge.target)))
        ],
    }
    return show(request, "workflow", "lookup", context)


def _whole(found: Graph) -> Node:
    nodes = found.nodes.values()
    return Node(
        graph.OTHER_HANDLERS,
        states=sum((node.states for node in nodes), Counter()),
        created=min(node.created for node in nodes if node.created),
        finished=max((node.finished for node in nodes if node.finished), default=None),
    )


def _is_unfinished(node: Node) -> bool:
    return any(state in UNFINISHED for state in node.states)


def _end(node: Node, now: datetime) -> datetime:
    return now if _is_unfinished(node) else node.finished or node.created or now


def _title(node: Node) -> str:
    return node.job_name or (wording.split_name(node.handler)[1] if node.handler else node.key.capitalize())


def _listing(search: str) -> str:
    return f"{reverse('jobs:list')}?{Filters(q=search).encoded()}"


def _shares(node: Node, search: str) -> list[Share]:
    present = [state for state in URGENCY if node.states[state]]
    # So that one failure shows beside 100,000 completions.
    weights = [max(node.states[state], node.states.total() / 30) for state in present]
    edges = (
        [100 * sum(weights[:count]) / sum(weights) for count in range(len(weights) + 1)] if present else []
    )
    return [
        Share(
            wording.exact_status(state),
            wording.status(state),
            node.states[state],
            _listing(f"{search} AND state:{state}"),
            f"{edges[index]:.2f}%",
            f"{edges[index + 1] - edges[index]:.2f}%",
        )
        for index, state in enumerate(present)
    ]


def _condition(edge: Edge, found: Graph) -> str:
    source = "another of these" if edge.source == edge.target else _title(found.nodes[edge.source])
    return CONDITIONS[edge.when].format(source)


def _search(node: Node, found: Graph, search: str) -> str:
    if node.job_id:
        return f"job_id:{node.job_id}"
    if node.handler:
        return searching.refine(search, "handler", node.handler)
    drawn = sorted({searching.quote(other.handler) for other in found.nodes.values() if other.handler})
    return f"{search} AND NOT handler:({' OR '.join(drawn)})"


def _box(node: Node, found: Graph, placed: layout.Layout, period: Period, search: str) -> Box:
    title, jobs, end = _title(node), node.states.total(), _end(node, period.end)
    search = _search(node, found, search)
    shares = _shares(node, search)
    took = wording.span(end - node.started if node.started else None)
    address = reverse("jobs:job", args=[node.job_id]) if node.job_id else _listing(search)
    conditions = dict.fromkeys(_condition(edge, found) for edge in found.edges if edge.target == node.key)
    return Box(
        *placed.boxes[node.key],
        title=title,
        short_title=title if len(title) <= LONGEST_NAME else f"…{title[1 - LONGEST_NAME :]}",
        caption=_caption(node, shares, took),
        address=address if jobs else None,
        job_id=node.job_id,
        jobs=jobs,
        shares=shares,
        conditions=", ".join(conditions),
        waiting=period.part(node.created, node.started or end) if node.created else None,
        running=period.part(node.started, end) if node.started else None,
        took=took,
        timing=_timing(node, end),
    )


def _caption(node: Node, shares: list[Share], took: str) -> str:
    if not shares:
        return ""
    if node.job_id:
        return f"{shares[0].word} · {took}" if node.started else shares[0].word
    worst, jobs = shares[0], node.states.total()
    return f"{jobs:,} jobs · {'all' if worst.jobs == jobs else f'{worst.jobs:,}'} {worst.word}"


def _timing(node: Node, end: datetime) -> str:
    if node.timed > 1:
        return f"{wording.span(node.run_time / node.timed)} each"
    return f"waited {wording.span((node.started or end) - node.created)}" if node.created else ""
