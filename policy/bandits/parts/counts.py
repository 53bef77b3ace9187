"""Each item's impressions and summed reward."""

from collections.abc import Iterable
from itertools import repeat

from policy.arrays import Floats
from policy.bandits.parts.forgetting import Forgetting, last_learned
from policy.candidates import Candidates
from policy.state import State


class Counts:
    """Keeps them, with forgetting. An impression may count for less than one."""

    def __init__(self, state: State, half_life: float | None) -> None:
        self._items = state.table("counts", "item", {"impressions": 0.0, "reward": 0.0})
        self._all = state.table("counted", "shared", {"impressions": 0.0})
        self._forgetting = Forgetting(half_life)

    @property
    def total(self) -> float:
        return float(self._all["impressions"][self._all.read()])

    def add(
        self, rewards: Iterable[tuple[str, float]], correction: bool, examination: Floats | None = None
    ) -> None:
        items, shown = self._items, 0.0
        weights = repeat(1.0) if examination is None else examination.tolist()
        for (item_id, reward), weight in zip(rewards, weights, strict=False):
            if correction and item_id not in items.index:
                continue  # its impression was evicted
            row = self._forgetting.touch(items, item_id)
            items["reward"][row] += reward
            if not correction:
                items["impressions"][row] += weight
                shown += weight
        row = self._forgetting.touch(self._all)
        self._all["impressions"][row] += shown

    def of(self, candidates: Candidates) -> tuple[Floats, Floats]:
        """The impressions, and the summed reward."""
        items = self._items
        rows = items.lookup(candidates)
        kept = self._forgetting.kept(items["touched"][rows], last_learned(self._all))
        return items["impressions"][rows] * kept, items["reward"][rows] * kept
