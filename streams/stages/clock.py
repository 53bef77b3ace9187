"""The live join's clock: event time that does not pass an input with a backlog."""

import math
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from infra.store.offsets import Partition, Progress
from schemas.log import Marks

# Events that belong together reach their topics this far apart at most. In history played fast, that is days.
PRODUCER_SKEW = 0.4


class _Survey(NamedTuple):
    limit: float  # the time that every input had reached, or that holds the clock
    ends: Mapping[Partition, int]


class JoinClock:
    """It learns of backlogs from surveys: where the topics end, beside how far they had been read just before."""

    def __init__(self, requests: str, decisions: str) -> None:
        self._requests, self._decisions = requests, decisions
        self._fronts: deque[tuple[float, float]] = deque()  # wall times, with the front then
        self._survey = _Survey(-math.inf, {})
        self._unmet: deque[_Survey] = deque()  # those whose decisions have not all been read
        self._decided = -math.inf

    def survey(
        self,
        wall: float,
        front: float,
        requests_read: Mapping[Partition, Progress],
        ends: Mapping[Partition, int],
    ) -> None:
        """`front` is the latest event's time, and the wall time since. `ends` were asked for after `wall`."""
        self._fronts.append((wall, front))
        while len(self._fronts) > 1 and self._fronts[1][0] <= wall - PRODUCER_SKEW:
            self._fronts.popleft()
        then, old_front = self._fronts[0]
        limit = old_front if then <= wall - PRODUCER_SKEW else -math.inf
        # A request that is not yet decided is a decision that is not yet read.
        requests = {at: end for at, end in ends.items() if at[0] == self._requests}
        limit = min(limit, _backlog_time(requests, requests_read))
        self._survey = _Survey(limit, {at: end for at, end in ends.items() if at not in requests})
        if len(self._unmet) < 100:
            self._unmet.append(
                _Survey(limit, {at: end for at, end in ends.items() if at[0] == self._decisions})
            )

    def marks(self, front: float, read: Mapping[Partition, Progress]) -> Marks:
        """`front` and `read` are as they will be once the batch at hand is in."""
        while self._unmet and _backlog_time(self._unmet[0].ends, read) == math.inf:
            self._decided = self._unmet.popleft().limit
        clock = min(front, self._survey.limit, _backlog_time(self._survey.ends, read))
        return Marks(clock=clock, decided=min(front, self._decided))


def _backlog_time(ends: Mapping[Partition, int], read: Mapping[Partition, Progress]) -> float:
    """The earliest time that a partition with unread records has come to."""
    behind = (
        read.get(at, Progress(0)) for at, end in ends.items() if read.get(at, Progress(0)).next_offset < end
    )
    return min(
        (-math.inf if each.event_time is None else each.event_time for each in behind), default=math.inf
    )
