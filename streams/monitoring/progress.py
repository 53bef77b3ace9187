"""How far all shards of the join have come in closing windows, as the log tells it.

A shard closes its own windows in order, but one with a backlog of them is behind both the clock and the other
shards. Counted ahead of it, its clicks would flatter the rate, and its zeros would then look like a silence.
"""

import math
from collections import deque
from collections.abc import Iterable

from schemas.log import LogRecord, Observation, Settlement, Step

# A shard with nothing to do writes nothing. This outlasts a long transaction, and the takeover of a killed worker.
IDLE_AFTER = 15.0
_ROUNDING = 2e-6  # the join rounds a window's end to microseconds


class JoinProgress:
    """Gives the decision time up to which every shard's windows have closed."""

    def __init__(self, shards: Iterable[int]) -> None:
        # Each of these pairs is a wall time, and the decision time that had been reached by then.
        self._shards = dict.fromkeys(shards, (-math.inf, -math.inf))
        self._clocks: deque[tuple[float, float]] = deque()
        self._step: Step | None = None
        self._records_left = 0
        self._latest_closed = -math.inf  # in that step
        self.wall = -math.inf  # of the latest step

    def see(self, record: LogRecord, window: float) -> None:
        if record.step:
            self._step, self._records_left, self._latest_closed = record.step, record.step.records, -math.inf
            self.wall = record.step.wall
        for entry in record.entries:
            if isinstance(entry, Settlement) or (isinstance(entry, Observation) and entry.kind == "timeout"):
                self._latest_closed = max(self._latest_closed, entry.decided_at)
        self._records_left -= 1
        if self._records_left or not (step := self._step) or not step.watermarks:
            return
        # A step that closed some windows may have left more for the next. One that closed none had none due.
        reached = self._latest_closed
        if reached == -math.inf:
            held_from = step.scope.held_from if step.scope else math.inf
            reached = _closed_by(min(step.watermarks.clock, held_from), window)
        self._shards |= dict.fromkeys(step.scope.shards if step.scope else self._shards, (step.wall, reached))

    def closed(self, wall: float, clock: float, window: float) -> float:
        """`clock` is the join's at `wall`. A shard that has long been idle had nothing due by the clock of then."""
        clocks, idle_since = self._clocks, wall - IDLE_AFTER
        clocks.append((wall, _closed_by(clock, window)))
        while len(clocks) > 1 and clocks[1][0] <= idle_since:
            clocks.popleft()
        by_clock = clocks[0][1] if clocks[0][0] <= idle_since else -math.inf
        return min(
            reached if heard_at > idle_since else max(reached, by_clock)
            for heard_at, reached in self._shards.values()
        )


def _closed_by(clock: float, window: float) -> float:
    return clock - window + _ROUNDING
