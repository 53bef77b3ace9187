"""Exponential forgetting, by the log's time."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from policy.base import Parameters
from policy.state import UNSEEN, Table
from schemas.fields import Duration

# Time passes in steps, so that what is derived from an idle row stays valid between them.
STEPS_PER_HALF_LIFE = 8


class Forgetful(Parameters):
    """The parameters of a policy whose evidence may fade with time."""

    half_life: Annotated[Duration, Field(ge=1)] | None = None


class Forgetting:
    """Rows fade when they are next written, and readers fade what they read of an idle one."""

    def __init__(self, half_life: float | None) -> None:
        self._step = half_life / STEPS_PER_HALF_LIFE if half_life else None

    def step(self, time: float) -> float:
        return time // self._step if self._step else 0.0

    def kept(self, since: Any, now: float) -> Any:
        """The weight that is left of evidence from the time, or times, `since`."""
        if not self._step:
            return 1.0
        return np.exp2(np.minimum(since // self._step - now // self._step, 0) / STEPS_PER_HALF_LIFE)

    def touch(self, table: Table, key: str = "") -> int:
        """`Table.touch` for a row of sums, which it fades up to now."""
        if not self._step or (row := table.find(key)) == UNSEEN:
            return table.touch(key)
        since = table["touched"][row]
        table.touch(key)
        if (kept := self.kept(since, table["touched"][row])) < 1:
            for column in (table.data.dtype.names or ())[1:]:
                table[column][row] *= kept
        return row


def last_learned(shared: Table) -> float:
    """The present as far as scoring goes. A follower has no `State.now`, only rows."""
    return float(shared["touched"][shared.read()])
