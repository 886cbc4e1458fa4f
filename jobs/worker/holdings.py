"""The batches that a worker holds leases on, and the reports on them that are still to be stored."""

from collections import Counter
from collections.abc import Iterable

from jobs.core.work import Batch, Report, Work


class Held:
    """One batch, from its claim until its last report is stored."""

    def __init__(self, batch: Batch, lease_ends: float) -> None:
        self.batch = batch
        # Monotonic, and never later than the database's own expiry.
        self.lease_ends = lease_ends
        self.is_lost = False
        self.unstored = len(batch.work)
        self.unstarted = len(batch.work)
        # These two are kept only if starts count against a rate.
        self.started: dict[int, Work] = {}
        self.latest_start = batch.origin


class Holdings:
    def __init__(self) -> None:
        # By the `id` of the batch, which is quicker to look up than its lease.
        self.batches: dict[int, Held] = {}
        self.unconfirmed: list[Held] = []
        self.reports: list[Report] = []
        # For each handler, how many of its items are with a handler process.
        self.in_use: Counter[str] = Counter()
        self.items_run = 0

    def add(self, batch: Batch, lease_ends: float) -> Held:
        held = self.batches[id(batch)] = Held(batch, lease_ends)
        self.in_use.update([work.handler for work in batch.work])
        if batch.is_rated:
            self.unconfirmed.append(held)
        return held

    def report(self, reports: list[Report]) -> None:
        self.reports += reports
        for handler, count in Counter([report.work.handler for report in reports]).items():
            self.in_use[handler] -= count
        self.items_run += len([report for report in reports if report.outcome])

    def release(self, stored: Iterable[Report]) -> None:
        for key, count in Counter([id(report.batch) for report in stored]).items():
            self.batches[key].unstored -= count
            if not self.batches[key].unstored:
                del self.batches[key]
