"""A histogram of decisions' latency. It costs a request a fraction of a microsecond, and takes no lock."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping

# The bins' upper ends, in seconds. Stored counts refer to their places.
BOUNDS = (
    0.001,
    0.002,
    0.003,
    0.005,
    0.0075,
    0.01,
    0.015,
    0.025,
    0.05,
    0.1,
    0.25,
    0.5,
    1,
    2.5,
    5,
    10,
    30,
    120,
    600,
)


class Latencies:
    """Counts decisions by policy and latency. One thread observes, and any may read."""

    def __init__(self, policies: Iterable[str]) -> None:
        self.counts = {policy: [0] * (len(BOUNDS) + 1) for policy in policies}
        self.sums = dict.fromkeys(self.counts, 0.0)

    def observe(self, policy: str, seconds: float) -> None:
        self.counts[policy][bisect_left(BOUNDS, seconds)] += 1
        if seconds > 0:  # a producer's clock may be ahead of ours
            self.sums[policy] += seconds

    def merged(self) -> dict[int, int]:
        return dict(enumerate(map(sum, zip(*self.counts.values(), strict=True))))


def quantile(before: Mapping[int, int], after: Mapping[int, int], share: float) -> float | None:
    """Of the decisions between two readings, interpolated within its bin as Prometheus does."""
    counts = [max(0, after.get(place, 0) - before.get(place, 0)) for place in range(len(BOUNDS) + 1)]
    rank = share * sum(counts)
    if not rank:
        return None
    for low, high, count in zip((0, *BOUNDS), BOUNDS, counts, strict=False):
        if rank <= count:
            return low + (high - low) * rank / count
        rank -= count
    return BOUNDS[-1]
