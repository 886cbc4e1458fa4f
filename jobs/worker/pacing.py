"""Sizes the batches of handlers that run one after another."""

from collections import Counter
from collections.abc import Sequence
from time import monotonic

from jobs.core.work import Report, Work

# A batch is sized to take about this long, well inside the time in which its items must start.
BATCH_SECONDS = 0.04
GROWTH = 4
SMALLEST_SHARE = 1e-4
# After a lull, what comes next may be slow, and idle workers should share it from the first item.
FORGET_SECONDS = 0.25


class Pacing:
    """Learns how quick each handler is. One that is slow, or not yet known, is claimed alone."""

    def __init__(self) -> None:
        self._shares: dict[str, float] = {}
        self._learned_at = 0.0

    def share_of(self, handler: str) -> float:
        """The part of a batch that one item of this handler fills."""
        if monotonic() > self._learned_at + FORGET_SECONDS:
            self._shares.clear()
        return self._shares.get(handler, 1)

    def share_of_all(self, batch: Sequence[Work]) -> float:
        counts = Counter([work.handler for work in batch])
        return sum(self.share_of(handler) * count for handler, count in counts.items())

    def learn(self, reports: Sequence[Report]) -> None:
        durations: dict[str, list[float]] = {}
        batch, previous_end = None, 0.0
        for report in reports:
            if outcome := report.outcome:
                # From the previous item's end, so that the cost of logging a failure counts too.
                began = previous_end if report.batch is batch else outcome.started
                durations.setdefault(report.work.handler, []).append(outcome.finished - began)
                batch, previous_end = report.batch, outcome.finished
        shares = {handler: self.share_of(handler) for handler in durations}
        for handler, seconds in durations.items():
            share = sum(seconds) / len(seconds) / BATCH_SECONDS
            self._shares[handler] = min(1, max(share, shares[handler] / GROWTH, SMALLEST_SHARE))
        self._learned_at = monotonic()
