"""Position bias: how much each position of a slate is looked at, learned for each placement.

In the position-based model, the chance of a click is the position's examination times the item's appeal.
Positions are compared only on items that have stood in both (Agarwal et al., 2019, "Estimating position bias
without intrusive interventions"), so a ranker that puts the best items first is not taken for bias.
"""

from typing import Any

import numpy as np
from xxhash import xxh32_intdigest

from policy.arrays import Floats, Rows
from policy.compiled import kernel
from policy.state import State
from schemas.log import SlateFeedback

# The last position of each band but the last. The positions in a band share one examination.
_BAND_ENDS = np.array([1, 2, 3, 4, 5, 6, 8, 10, 14, 20, 40])
_BANDS = len(_BAND_ENDS) + 1
_STRATA = 8  # that one item is counted in at a time
_LEVEL = 0.4  # the width of a stratum, in the logarithm of the expected reward
# A stratum's counts start over at this age, once they hold this many clicks: an item's appeal changes with age.
_STRATUM_AGE, _STRATUM_CLICKS = 86_400.0, 10.0
_MEMORY = 50_000.0  # clicks, so that a new layout is learned
_REFIT = 0.02  # the share of new outcomes after which the estimate is made again
_STEP = 0.3  # the prior's standard deviation of log examination from one band to the next
_EVIDENCE = 4.0  # the log Bayes factor against equal examination, below which nothing is changed
_SLIGHT = 0.85  # nor is it for less bias than this, which is within the method's own error
_COMPARED = 5.0  # clicks. A band with fewer that compare it with another is left as it is
_LEAST = 0.1  # bounds the weight of one click


class PositionBias:
    """Estimates examination by Mantel-Haenszel rate ratios between positions.

    A stratum is an item, in a placement, for visitors of whom the policy expected much the same. Without that
    last part, an item would seem to gain from standing first, when it stands first for those who want it.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        item = {
            "names": np.zeros(_STRATA, np.uint32),
            "since": np.zeros(_STRATA),
            "counts": np.zeros((_STRATA, 2, _BANDS), np.uint16),  # clicks, and impressions
        }
        # pairs[j, k] sums, over strata, their clicks in band j times their share of impressions in band k.
        placement = {"pairs": np.zeros((_BANDS, _BANDS)), "outcomes": 0, "refit_at": 0, "biased": False}
        self._items = state.table("positions.items", "item", item, served=False)
        self._placements = state.table(
            "positions.placements", "shared", placement | {"examination": np.ones(_BANDS)}
        )

    def examination(self, placement: str | None, positions: list[int]) -> Floats | None:
        """Of each position, as a share of the placement's first. None where the log shows no bias."""
        row = self._placements.find(placement or "")
        if not self._placements["biased"][row]:
            return None
        return np.asarray(self._placements["examination"][row, _BAND_ENDS.searchsorted(positions)])

    def learn(self, seen: SlateFeedback, expected: Floats | None) -> None:
        """`expected` is in proportion to each impression's reward if examined, where the policy can say."""
        items, placements, key = self._items, self._placements, seen.placement or ""
        if not placements.find(key) and max(seen.positions, default=1) == 1:
            return
        row = placements.touch(key)
        rows = np.array([items.touch(item_id) for item_id in seen.item_ids], np.intp)
        _count(
            (items["names"], items["since"], items["counts"]),
            rows,
            xxh32_intdigest(key.encode()),
            float(self._state.now),
            (
                _BAND_ENDS.searchsorted(seen.positions),
                np.array(seen.rewards, float),
                np.ones(len(rows)) if expected is None else np.array(expected, float).reshape(len(rows)),
            ),
            seen.kind != "correction",
            placements["pairs"][row],
        )
        placements["outcomes"][row] += 1
        if (outcomes := int(placements["outcomes"][row])) >= placements["refit_at"][row]:
            placements["refit_at"][row] = outcomes + min(20 + int(_REFIT * outcomes), 2_000)
            placements["examination"][row] = fitted = _fit(placements["pairs"][row])
            placements["biased"][row] = fitted.min() < 1


@kernel
def _count(
    items: Any, rows: Rows, placement: int, now: float, seen: Any, is_new: bool, pairs: Floats
) -> None:
    (names, since, counts), (bands, rewards, expected) = items, seen
    for n, row in enumerate(rows):
        level = int(np.log(min(expected[n], 1e9)) // _LEVEL) if expected[n] > 1e-9 else -100
        name, slot = (placement + level) % 2**31 + 1, 0
        for other in range(_STRATA):
            if names[row, other] == name:
                slot = other
                break
            if since[row, other] < since[row, slot] or not names[row, other]:
                slot = other
        clicks, shown = counts[row, slot, 0], counts[row, slot, 1]
        is_old = now - since[row, slot] > _STRATUM_AGE and clicks.sum() >= _STRATUM_CLICKS
        if names[row, slot] != name or is_old or max(clicks.max(), shown.max()) == 2**16 - 1:
            names[row, slot], since[row, slot] = name, now
            for k in range(_BANDS):
                clicks[k] = shown[k] = 0
        _add_pairs(pairs, clicks, shown, -1.0, 1.0)
        clicks[bands[n]] += rewards[n] > 0
        shown[bands[n]] += is_new
        _add_pairs(pairs, clicks, shown, 1.0, 1 - 1 / _MEMORY if rewards[n] > 0 else 1.0)


@kernel
def _add_pairs(pairs: Floats, clicks: Any, shown: Any, sign: float, kept: float) -> None:
    weight = sign / max(shown.sum(), 1)
    for j in range(_BANDS):
        for k in range(_BANDS):
            pairs[j, k] = kept * (pairs[j, k] + weight * clicks[j] * shown[k])


def _fit(pairs: Floats) -> Floats:
    """A Bradley-Terry fit, since pairs[j, k] : pairs[k, j] is as examination j : k. All ones without evidence."""
    # A click is shared out among its stratum's bands, so these sums vary half as much as counts would, or less.
    wins = 2 * np.maximum(pairs, 0) * (1 - np.eye(_BANDS))
    games = wins + wins.T
    compared = games.sum(axis=1) >= _COMPARED
    if compared.sum() < 2:
        return np.ones(_BANDS)
    paths = np.tril(np.ones((_BANDS, _BANDS)), -1)[:, :-1] * _STEP  # from standard normal steps to logs
    steps = np.zeros(_BANDS - 1)
    for _ in range(8):  # Newton's method
        logs = paths @ steps
        chances = 1 / (1 + np.exp(logs - logs[:, None]))
        weights = games * chances * chances.T
        curvature = paths.T @ (np.diag(weights.sum(axis=1)) - weights) @ paths + np.eye(_BANDS - 1)
        move = np.linalg.solve(curvature, paths.T @ (wins - games * chances).sum(axis=1) - steps)
        if np.abs(move).max() < 0.01:
            break
        steps += move / max(1, np.abs(paths @ move).max() / 2)
    evidence = (wins * np.log(2 * chances)).sum() - (steps @ steps + np.linalg.slogdet(curvature)[1]) / 2
    examination = np.where(compared, np.exp(logs - logs[compared][0]).clip(_LEAST, 1), 1.0)
    return examination if evidence >= _EVIDENCE and examination.min() < _SLIGHT else np.ones(_BANDS)
