"""Durations counted in fixed buckets, so that any number of them can be added up in constant space."""

import math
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
    # By position in BOUNDS, with one more for longer durations.
    buckets: dict[int, int] = {}

    @classmethod
    def of(cls, durations: Sequence[float]) -> "Histogram":
        return cls(sum(durations), Counter(map(bisect_left, repeat(BOUNDS), durations)))

    @property
    def count(self) -> int:
        return sum(self.buckets.values())

    def add(self, other: "Histogram") -> None:
        self.seconds += other.seconds
        buckets = self.buckets
        for position, count in other.buckets.items():
            buckets[position] = buckets.get(position, 0) + count

    def percentiles(self, *percents: int) -> list[float]:
        """In seconds, by nearest rank. The histogram must not be empty."""
        positions = sorted(self.buckets)
        ranks = list(accumulate(self.buckets[position] for position in positions))
        wanted = (math.ceil(ranks[-1] * percent / 100) for percent in percents)
        return [_MIDDLES[positions[bisect_left(ranks, rank)]] for rank in wanted]

    def counts_up_to(self, bounds: Sequence[float]) -> list[int]:
        """Exact for bounds that are in BOUNDS, and for infinity."""
        counts = [0] * (len(BOUNDS) + 1)
        for position, count in self.buckets.items():
            counts[position] = count
        running = list(accumulate(counts))
        return [running[bisect_left(BOUNDS, bound)] for bound in bounds]


decode = msgspec.json.Decoder(Histogram).decode
