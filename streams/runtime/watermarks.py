"""The live join's clock: event time that does not pass an input with a backlog."""

import math
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from infra.store.offsets import Partition, Progress
from schemas.log import Watermarks

# Events that belong together reach their topics this far apart at most. In history played fast, that is days.
PRODUCER_SKEW = 0.4


def clock_time(time: float, sent_at: float | None, wall: float, max_future: float) -> float:
    """How far an event dated `time` moves the clock: no further than when it was sent, or read.

    A record's timestamp from long before its event's time is some other time, and does not count.
    """
    if sent_at is not None and time - max_future <= sent_at < time:
        time = sent_at
    return min(time, wall)


class _Poll(NamedTuple):
    limit: float  # the time that every input had reached, or that holds the clock
    ends: Mapping[Partition, int]


class WatermarkTracker:
    """It learns of backlogs from surveys: where the topics end, beside how far they had been read just before."""

    def __init__(self, requests: str, decisions: str) -> None:
        self._requests, self._decisions = requests, decisions
        self._stream_times: deque[tuple[float, float]] = deque()  # wall times, with the front then
        self._poll = _Poll(-math.inf, {})
        self._unmet: deque[_Poll] = deque()  # those whose decisions have not all been read
        self._decided = -math.inf

    def poll(
        self,
        wall: float,
        stream_time: float,
        requests_read: Mapping[Partition, Progress],
        ends: Mapping[Partition, int],
    ) -> None:
        """`stream_time` is the latest event's time, and the wall time since. `ends` were asked for after `wall`."""
        self._stream_times.append((wall, stream_time))
        while len(self._stream_times) > 1 and self._stream_times[1][0] <= wall - PRODUCER_SKEW:
            self._stream_times.popleft()
        then, old_stream_time = self._stream_times[0]
        limit = old_stream_time if then <= wall - PRODUCER_SKEW else -math.inf
        # A request that is not yet decided is a decision that is not yet read.
        requests = {at: end for at, end in ends.items() if at[0] == self._requests}
        limit = min(limit, _backlog_time(requests, requests_read))
        self._poll = _Poll(limit, {at: end for at, end in ends.items() if at not in requests})
        if len(self._unmet) < 100:
            self._unmet.append(
                _Poll(limit, {at: end for at, end in ends.items() if at[0] == self._decisions})
            )

    def watermarks(self, stream_time: float, read: Mapping[Partition, Progress]) -> Watermarks:
        """`stream_time` and `read` are as they will be once the batch at hand is in."""
        while self._unmet and _backlog_time(self._unmet[0].ends, read) == math.inf:
            self._decided = self._unmet.popleft().limit
        clock = min(stream_time, self._poll.limit, _backlog_time(self._poll.ends, read))
        return Watermarks(clock=clock, decided=min(stream_time, self._decided))


def _backlog_time(ends: Mapping[Partition, int], read: Mapping[Partition, Progress]) -> float:
    """The earliest time that a partition with unread records has come to."""
    behind = (
        read.get(at, Progress(0)) for at, end in ends.items() if read.get(at, Progress(0)).next_offset < end
    )
    return min(
        (-math.inf if each.event_time is None else each.event_time for each in behind), default=math.inf
    )
