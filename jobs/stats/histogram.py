"""Durations counted in fixed buckets, so that any number of them can be added up in constant space."""

import math
import operator
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, repeat

import msgspec

_HUNDREDTHS = (*range(100, 200, 10), 200, 225, 250, 275, 300, 330, 360, *range(400, 800, 50), 800, 900)
# Each bucket's upper bound in seconds, from 0.1 ms to 100 days. Stored rows refer to buckets by position.
BOUNDS = [float(f"{digits}e{power}") for power in range(-6, 5) for digits in _HUNDREDTHS]
# A bucket stands for its middle, which is within 7% of every duration in it.
_MIDDLES = [(low + high) / 2 for low, high in zip([0, *BOUNDS], [*BOUNDS, BOUNDS[-1]], strict=True)]


class Histogram(msgspec.Struct, array_like=True, gc=False):
    seconds: float = 0
    # The position in BOUNDS of the first bucket that is not empty. One past its end holds longer durations.
    first: int = 0
    # From that bucket to the last that is not empty.
    counts: list[int] = []

    @classmethod
    def of(cls, durations: Sequence[float]) -> "Histogram":
        if not durations:
            return cls()
        found = Counter(map(bisect_left, repeat(BOUNDS), durations))
        positions = range(min(found), max(found) + 1)
        return cls(sum(durations), positions[0], list(map(found.get, positions, repeat(0))))

    @property
    def count(self) -> int:
        return sum(self.counts)

    def add(self, other: "Histogram") -> None:
        if not other.counts:
            return
        if not self.counts:
            self.first = other.first
        elif other.first < self.first:
            self.counts[:0] = repeat(0, self.first - other.first)
            self.first = other.first
        start = other.first - self.first
        end = start + len(other.counts)
        self.counts += repeat(0, end - len(self.counts))
        self.counts[start:end] = map(operator.add, self.counts[start:end], other.counts)
        self.seconds += other.seconds

    def percentiles(self, *percents: int) -> list[float]:
        """In seconds, by nearest rank. The histogram must not be empty."""
        ranks = list(accumulate(self.counts))
        wanted = (math.ceil(ranks[-1] * percent / 100) for percent in percents)
        return [_MIDDLES[self.first + bisect_left(ranks, rank)] for rank in wanted]

    def counts_up_to(self, bounds: Sequence[float]) -> list[int]:
        """Exact for bounds that are in BOUNDS, and for infinity."""
        ends = (bisect_left(BOUNDS, bound) + 1 - self.first for bound in bounds)
        return [sum(self.counts[: max(0, end)]) for end in ends]


decode = msgspec.json.Decoder(Histogram).decode
