"""Spaces out a poll by what it costs."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

POLL_SECONDS = 0.25
LONGEST_SECONDS = 10
# The part of the time that one poll may take.
BUDGET = 0.006
# Up to this much of the cheapest poll's time is taken to be the network's.
NETWORK_SECONDS = 0.005


class Poll:
    """While an old snapshot is open (`pg_dump`, an export), every poll reads again what has ended since."""

    def __init__(self) -> None:
        self.due = 0.0
        self._costs: deque[float] = deque([0], maxlen=3)
        self._cheapest = math.inf

    def found_work(self) -> None:
        """Then the time was not spent on looking."""
        self._costs.append(0)
        self.due = monotonic() + POLL_SECONDS

    @contextmanager
    def timed(self) -> Iterator[None]:
        began = monotonic()
        try:
            yield
        finally:
            self._costs.append(monotonic() - began)
            self._cheapest = min(self._cheapest, self._costs[-1], NETWORK_SECONDS)
            # The least of a few, so that one slow moment does not count.
            interval = (min(self._costs) - self._cheapest) / BUDGET
            self.due = monotonic() + min(LONGEST_SECONDS, max(POLL_SECONDS, interval))
