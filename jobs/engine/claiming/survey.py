"""What one worker knows of the lanes that it serves.

While an old snapshot is open, PostgreSQL keeps the index entries of every item that has been claimed, and
a scan from the head of a lane rereads them all. So each lane is searched from where the last claim stopped,
and scans from the head get a small share of the worker's time.
"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from time import monotonic
from uuid import UUID

from jobs.stats.lanes import Lane, lanes_changed_since, ready_lanes

# A query that takes less than this is made whenever it is wanted.
CHEAP_SECONDS = 0.003
# A dearer one waits for this many times what it took.
REST = 200
# How long a transaction may take to commit, and still have its jobs seen before the next scan from the head.
LATE_COMMIT = timedelta(seconds=1)


class Ration:
    """Holds a query that has become slow to half a percent of the time."""

    def __init__(self) -> None:
        # One slow run may be only a busy machine.
        self._costs = deque([0.0], maxlen=3)
        self._last = 0.0

    @property
    def allows(self) -> bool:
        return monotonic() >= self._last + (min(self._costs) - CHEAP_SECONDS) * REST

    @contextmanager
    def spending(self, round_trip: float) -> Iterator[None]:
        """The way to a distant database is no part of the cost."""
        began = monotonic()
        yield
        self._last = monotonic()
        self._costs.append(self._last - began - round_trip)


@dataclass(slots=True)
class Cursor:
    """A place in a lane, and what the claims from it have been like."""

    queue: str
    handler: str
    rank: int
    due: datetime
    id: UUID
    # False once a search has reached the lane's end.
    has_work: bool = True
    # The part of the next batch that it is expected to give; 0 if it has given none lately.
    part: float = 0


class Survey:
    def __init__(self, serves: Callable[[Lane], bool]) -> None:
        self._serves = serves
        self._cursors: dict[tuple[str, str, int], Cursor] = {}
        self._from_head, self._changes = Ration(), Ration()
        self._looked = datetime.now(UTC)
        # Whether the cursors come from a scan of the heads, or are only worth a try.
        self.is_exact = True

    def with_work(self) -> list[Cursor]:
        return [cursor for cursor in self._cursors.values() if cursor.has_work]

    def refresh(self, round_trip: float) -> None:
        self.is_exact = self._from_head.allows
        for cursor in self._cursors.values():
            cursor.has_work = not self.is_exact
        began = datetime.now(UTC)
        if self.is_exact:
            with self._from_head.spending(round_trip):
                lanes = ready_lanes(paused_too=False)
        elif self._changes.allows:
            with self._changes.spending(round_trip):
                lanes = lanes_changed_since(self._looked - LATE_COMMIT)
        else:
            return
        self._looked = began
        for lane in filter(self._serves, lanes):
            found = Cursor(lane.queue, lane.handler, lane.rank, lane.due, lane.id)
            cursor = self._cursors.setdefault((lane.queue, lane.handler, lane.rank), found)
            if self.is_exact or (lane.due, lane.id) < (cursor.due, cursor.id):
                cursor.due, cursor.id, cursor.has_work = lane.due, lane.id, True
