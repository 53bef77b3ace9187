"""Lag in seconds: how long the first unread record of a partition has waited."""

from collections.abc import Callable, Mapping

import numpy as np

from infra.kafka.cluster import Partition

_MOST_POINTS = 2000

# Given the offset of a record in each of some partitions, their timestamps.
Timestamps = Callable[[Mapping[Partition, int]], Mapping[Partition, float]]


class Arrivals:
    """Remembers when each partition's end passed which offset, and interpolates.

    That needs no fetch, and no trust in producers' clocks. Only a backlog from before its first look is dated by the
    timestamp of its first record.
    """

    def __init__(self, timestamps: Timestamps) -> None:
        self._timestamps = timestamps
        self._points: dict[Partition, list[tuple[int, float]]] = {}  # an end, and when it was seen

    def see(self, now: float, ends: Mapping[Partition, int], unread: Mapping[Partition, int]) -> None:
        """`unread` is the lowest offset that some stage has yet to read."""
        for at, end in ends.items():
            if at in self._points and end < self._points[at][-1][0]:
                del self._points[at]  # the topic was made anew
        unknown = {
            at: offset
            for at, offset in unread.items()
            if offset < ends[at] and (at not in self._points or offset + 1 < self._points[at][0][0])
        }
        stamps = self._timestamps(unknown) if unknown else {}
        for at, end in ends.items():
            points = self._points.setdefault(at, [])
            # Of a run of equal ends, the first and the last say it all.
            if len(points) > 1 and points[-2][0] == points[-1][0] == end:
                points.pop()
            points.append((end, now))
            if at in unknown:
                points.insert(0, (unknown[at] + 1, min(stamps.get(at, now), points[0][1])))
            while len(points) > 1 and points[1][0] <= unread[at]:
                del points[0]
            if len(points) > _MOST_POINTS:
                del points[1:-1:2]

    def waited(self, at: Partition, offset: int, now: float) -> float:
        ends, times = zip(*self._points[at], strict=True)
        if offset >= ends[-1]:
            return 0.0
        # The record came as the end went from `offset` to the next. The half keeps clear of equal ends.
        return max(0.0, now - float(np.interp(offset + 0.5, ends, times)))
