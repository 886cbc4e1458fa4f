"""Finds which of many jobs crashed the process that they shared, without running each of them alone."""

from time import monotonic
from uuid import UUID

from jobs.core.work import Report, Work

# Up to this many suspects each get a process of their own straight away.
FEW = 32
GROUPS = 8
MOST_CRASHES = 4
REMEMBER_SECONDS = 600


class Suspects:
    """A crowded process's jobs next run in groups, and those of a group that crashes in smaller ones."""

    def __init__(self) -> None:
        self.crashes: dict[UUID, int] = {}
        self._forget_at = 0.0

    def narrow_down(self, reports: list[Report]) -> None:
        """Takes the reports on a process that has exited."""
        suspects = [(each.work, each.outcome) for each in reports if each.outcome and each.outcome.suspect]
        if len(suspects) > FEW:
            self._forget_at = monotonic() + REMEMBER_SECONDS
            for work, outcome in suspects:
                self.crashes[work.id] = self.crashes.get(work.id, 0) + 1
                outcome.suspect = self.crashes[work.id] >= MOST_CRASHES

    def group_of(self, work: Work) -> int:
        """0 for work that is under no suspicion."""
        crashes = self.crashes.get(work.id)
        return 1 + hash((work.id.bytes, crashes)) % GROUPS if crashes else 0

    def forget_old(self) -> None:
        if monotonic() > self._forget_at:
            self.crashes.clear()
