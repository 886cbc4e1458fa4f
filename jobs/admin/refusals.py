"""Why an action left some jobs alone, as the lines under "Why?"."""

from collections.abc import Mapping
from uuid import UUID

import msgspec

from jobs.admin import wording

MOST_REASONS, MOST_IDS = 20, 25
OTHER = "other reasons"


class Refusals(msgspec.Struct):
    """Its size is bounded, however many jobs were refused."""

    counts: dict[str, int] = {}
    ids: dict[str, list[str]] = {}

    def count(self, reason: str, jobs: int) -> str:
        """Count jobs without naming them. Returns the heading that they went under."""
        reason = wording.refusal(reason)
        if reason not in self.counts and len(self.counts) >= MOST_REASONS:
            reason = OTHER
        self.counts[reason] = self.counts.get(reason, 0) + jobs
        return reason

    def add(self, reasons: Mapping[UUID, str]) -> None:
        for id, reason in reasons.items():
            ids = self.ids.setdefault(self.count(reason, 1), [])
            if len(ids) < MOST_IDS:
                ids.append(wording.short_id(id))

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    def lines(self) -> list[str]:
        return [f"{self._jobs(reason)}: {reason}" for reason in self.counts]

    def _jobs(self, reason: str) -> str:
        jobs, ids = self.counts[reason], self.ids.get(reason, [])
        if not ids:
            return f"{jobs:,} {'job' if jobs == 1 else 'jobs'}"
        return ", ".join(ids) + (f" and {jobs - len(ids):,} more" if jobs > len(ids) else "")
