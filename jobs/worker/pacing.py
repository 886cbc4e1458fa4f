from collections.abc import Sequence

from jobs.engine.settle import Report

# A batch is sized to take about this long, well inside the time in which its items must start.
BATCH_SECONDS = 0.04
GROWTH = 4


class Pacing:
    """Learns how quick each handler is. One that is slow, or not yet known, is claimed alone."""

    def __init__(self) -> None:
        self._shares: dict[str, float] = {}

    def share_of(self, handler: str) -> float:
        """The part of a batch that one item of this handler fills."""
        return self._shares.get(handler, 1)

    def learn(self, reports: Sequence[Report]) -> None:
        durations: dict[str, list[float]] = {}
        previous_end = None
        for work, outcome in reports:
            if outcome:
                # From the previous item's end, so that the cost of logging a failure counts too.
                durations.setdefault(work.handler, []).append(
                    outcome.finished - (previous_end or outcome.started)
                )
                previous_end = outcome.finished
        for handler, seconds in durations.items():
            share = sum(seconds) / len(seconds) / BATCH_SECONDS
            self._shares[handler] = min(1, max(share, self.share_of(handler) / GROWTH))
