"""Bounds how far clicks run ahead of their slates' zeros, in what a policy learns.

A click comes at once, and the zeros of its slate a window later. On a busy site, whatever is being shown now
would have thousands of clicks and no zeros, look better than all else, and be shown to everybody.
"""

import numpy as np
from xxhash import xxh3_64_intdigest

from policy.state import State
from schemas.log import Settlement, SlateFeedback

MOST_EARLY = 32  # clicks. So few do no harm, and a quiet site has no more
_FREE = 0
# A click whose settlement is this far overdue came with an imported model, and will have none.
_OVERDUE = 86_400.0


class EarlyClicks:
    """The clicks of open windows that a policy has learned. Any more wait for their settlements."""

    def __init__(self, state: State) -> None:
        blank = {"codes": np.zeros(MOST_EARLY, np.uint64), "decided_at": np.zeros(MOST_EARLY)}
        self._table = state.table("early_clicks", "shared", blank, served=False)

    def admits(self, seen: SlateFeedback) -> bool:
        """Whether to learn this entry: of a click and its settlement, exactly one. Call it once for each."""
        if not (seen.provisional or isinstance(seen, Settlement)):
            return True
        row = self._table.touch()
        codes, times = self._table["codes"][row], self._table["decided_at"][row]
        code = xxh3_64_intdigest(f"{seen.request_id}:{seen.decided_at}:{seen.item_ids[0]}".encode()) or 1
        is_early = code in (taken := codes.tolist())
        if isinstance(seen, Settlement):
            codes[(codes == code) | (times < seen.decided_at - _OVERDUE)] = _FREE
            return not is_early
        if seen.kind == "click" and _FREE in taken:
            place = taken.index(_FREE)
            codes[place], times[place] = code, seen.decided_at
            return True
        return is_early
