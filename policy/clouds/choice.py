"""Which tags make each cloud and what they weigh, compiled.

Each tag has a claim to a place, and the highest claims win. Tags are named by id on the way in, and by their
row in the vocabulary on the way out.
"""

from typing import Any

import numpy as np

from policy.compiled import compiled
from policy.state import UNSEEN

SUGGESTED = 0.1  # an item's own tags weigh more than this, and suggestions no more

_FLATTEN = 0.2  # the power that counts are raised to, since the first use says the most
_PER_OWN_USE = 3.0  # what each use by this visitor adds to a tag of the item, which has 1 by itself
_HABIT = 120.0  # a visitor's tag, divided by their uses of all tags: a few tags say more than hundreds
_COMMON = 1e-3  # the site's commonest tags only fill places that would stay empty


@compiled()
def _find(ordered: Any, tag: Any) -> int:
    """Its place, or -1."""
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] < tag else (low, middle)
    return low if low < len(ordered) and ordered[low] == tag else -1


@compiled()
def choose(items: Any, rows: Any, user: Any, vocabulary: Any, rules: Any, size: int) -> Any:
    """Tags, their claims, and which are the item's own, each (items, size). An empty place has no claim."""
    item_ids, item_uses, spellings, described = items
    user_ids, user_uses, total = user
    known, known_rows, taggers, common = vocabulary
    blocked, min_taggers, suggestions = rules
    tags, claims = np.zeros((len(rows), size), np.intp), np.zeros((len(rows), size))
    own = np.zeros((len(rows), size), np.bool_)
    slots, habits = item_ids.shape[1], len(user_ids)
    for n in range(len(rows)):
        row = rows[n]
        # An item that the catalogue describes is not guessed at.
        offered = slots + habits + len(common) if suggestions and not described[row] else slots
        for k in range(offered):
            if k < slots:
                tag = item_ids[row, k]
            else:
                tag = user_ids[k - slots] if k < slots + habits else common[k - slots - habits]
            if not tag:
                continue
            uses, met = 0, False
            for j in range(habits if total else 0):
                if user_ids[j] == tag:
                    uses, met = user_uses[j], k >= slots + habits
            claim, listed = _HABIT / (1 + total) * uses**_FLATTEN if uses else 0.0, False
            if k < slots:
                listed = spellings[row, k] > 0
                count = item_uses[row, k] + listed
                claim += (count**_FLATTEN if count > 1 else 1.0) * (1 + _PER_OWN_USE * uses)
                met = count == 0  # withdrawn
            else:
                for j in range(slots):
                    met |= item_ids[row, j] == tag
                for j in range(len(common)):
                    claim += _COMMON / (1 + j) if common[j] == tag else 0.0
            if met or claim <= claims[n, size - 1] or _find(blocked, tag) >= 0:
                continue
            found = _find(known, tag)
            tag_row = known_rows[found] if found >= 0 else UNSEEN
            # A tag in use has one tagger at least, even if eviction has lost the count.
            if tag_row == UNSEEN or (not listed and max(taggers[tag_row], 1) < min_taggers):
                continue
            j = size - 1
            while j and claims[n, j - 1] < claim:
                tags[n, j], claims[n, j], own[n, j] = tags[n, j - 1], claims[n, j - 1], own[n, j - 1]
                j -= 1
            tags[n, j], claims[n, j], own[n, j] = tag_row, claim, k < slots
    return tags, claims, own


@compiled()
def weigh(tags: Any, claims: Any, own: Any, fit: Any) -> Any:
    """The tags and weights, in thousandths, of all clouds, one after another, each with its heaviest first.

    Then comes where each cloud begins, and the last one ends. `fit` is the policy's opinion of each chosen tag,
    in the same layout. Weights follow the claims, within the bands of own and suggested tags.
    """
    ordered, weights = np.zeros(len(fit), np.intp), np.zeros(len(fit), np.intp)
    first, ends = 0, np.zeros(len(tags) + 1, np.intp)
    for n in range(len(tags)):
        count, top_own, top_suggested = 0, 0.0, 0.0
        while count < tags.shape[1] and claims[n, count] > 0:
            claims[n, count] *= 1 + (min(fit[first + count], 1.0) if fit[first + count] > -0.5 else -0.5)
            if own[n, count]:
                top_own = max(top_own, claims[n, count])
            else:
                top_suggested = max(top_suggested, claims[n, count])
            count += 1
        for k in range(count):
            if own[n, k]:
                weight = 2 * SUGGESTED + (1 - 2 * SUGGESTED) * claims[n, k] / top_own
            else:
                weight = SUGGESTED * (0.1 + 0.9 * claims[n, k] / top_suggested)
            rounded, j = int(1000 * weight + 0.5), first + k
            while j > first and weights[j - 1] < rounded:
                ordered[j], weights[j] = ordered[j - 1], weights[j - 1]
                j -= 1
            ordered[j], weights[j] = tags[n, k], rounded
        first = ends[n + 1] = first + count
    return ordered, weights, ends
